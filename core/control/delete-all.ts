import { forgetApp } from "../apps/revisions";
import { isSystem } from "../model/manifest";
import type { PodManager } from "../pods/manager";
import type { Catalog } from "../sources/catalog";
import type { DesiredPods } from "../sources/desired-pods";
import type { PodRecords } from "../store/pod-records";

interface DeleteAllDeps {
  catalog: Pick<Catalog, "replace" | "apps">;
  desired: Pick<DesiredPods, "get">;
  records: Pick<PodRecords, "all">;
  pods: Pick<PodManager, "orphans" | "delete" | "addToScope">;
}

/** Forgets every manifest and deletes every pod, whatever its source. The workers do the rest. */
export function deleteAll({ catalog, desired, records, pods }: DeleteAllDeps, graceSeconds?: number): void {
  catalog.replace([], [...catalog.apps.values()].map(forgetApp), () => true);
  for (const { pod, source } of [...records.all(), ...pods.orphans]) {
    // A system pod that is still declared serves the others while they stop, and goes after them.
    if (!isSystem({ source }) || !desired.get(pod.metadata))
      pods.delete(pod.metadata, "all of the node is being removed", graceSeconds);
    pods.addToScope(pod.metadata);
  }
}
