import type { Catalog } from "../sources/catalog";
import type { ClaimBinder } from "../sources/claim-binder";
import type { DesiredPods } from "../sources/desired-pods";
import type { PodRecords } from "../store/pod-records";
import type { WorkloadManager } from "../workloads/manager";

/** NodeObjects is what a node should run and what it has. `agent/objects.ts` loads it, with an agent or without. */
export interface NodeObjects {
  catalog: Catalog;
  claims: ClaimBinder;
  workloads: WorkloadManager;
  desired: DesiredPods;
  records: PodRecords;
}
