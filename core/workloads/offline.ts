import type { Clock } from "../lib/clock";
import { Notifier } from "../lib/notifier";
import type { PodRecord } from "../model/record";
import type { WorkloadState } from "../model/workload";
import type { Catalog } from "../sources/catalog";
import { WorkloadManager } from "./manager";

/** What the controllers would say of a node that has no agent. Nothing is stored, and nothing follows from it. */
export function offlineWorkloads(
  catalog: Catalog,
  states: Map<string, WorkloadState>,
  records: PodRecord[],
  clock: Clock,
): WorkloadManager {
  return new WorkloadManager({
    catalog,
    records: { all: () => records, isObserved: () => true, changes: new Notifier(), firstObservations: new Notifier() },
    store: { workloadStates: () => states, putWorkloadStates() {} },
    clock,
    logger: { debug() {}, info() {}, warn() {}, error() {} },
    orphans: [],
    resident: false,
  });
}
