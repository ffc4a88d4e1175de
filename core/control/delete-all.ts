import type { PodManager } from "../pods/manager";
import type { Catalog } from "../sources/catalog";
import type { PodRecords } from "../store/pod-records";
import type { WorkloadManager } from "../workloads/manager";

interface DeleteAllDeps {
  catalog: Pick<Catalog, "entries" | "replace">;
  workloads: Pick<WorkloadManager, "adopt">;
  records: Pick<PodRecords, "all">;
  pods: Pick<PodManager, "orphans" | "delete" | "adopt">;
}

/** Forgets every manifest and deletes every pod, whatever its source. The workers do the rest. */
export function deleteAll({ catalog, workloads, records, pods }: DeleteAllDeps, graceSeconds?: number): void {
  const keys = [...catalog.entries.keys()];
  catalog.replace([]);
  for (const key of keys) workloads.adopt(key);
  for (const { pod } of [...records.all(), ...pods.orphans]) {
    pods.delete(pod.metadata, "all of the node is being removed", graceSeconds);
    pods.adopt(pod.metadata);
  }
}
