import { forgetApp } from "../apps/revisions";
import type { PodManager } from "../pods/manager";
import type { Catalog } from "../sources/catalog";
import type { PodRecords } from "../store/pod-records";

interface DeleteAllDeps {
  catalog: Pick<Catalog, "replace" | "apps">;
  records: Pick<PodRecords, "all">;
  pods: Pick<PodManager, "orphans" | "delete" | "addToScope">;
}

/** Forgets every manifest and deletes every pod, whatever its source. The workers do the rest. */
export function deleteAll({ catalog, records, pods }: DeleteAllDeps, graceSeconds?: number): void {
  catalog.replace([], [...catalog.apps.values()].map(forgetApp), () => true);
  for (const { pod } of [...records.all(), ...pods.orphans]) {
    pods.delete(pod.metadata, "all of the node is being removed", graceSeconds);
    pods.addToScope(pod.metadata);
  }
}
