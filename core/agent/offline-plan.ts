import { admissible, allocatableOf } from "../admission/admit";
import { admissionWarnings, listenersFor } from "../control/plan-admission";
import { asRunning } from "../control/sync-changes";
import { nodeFacts } from "../host/node-facts";
import { systemClock } from "../lib/clock";
import { ownLabels } from "../model/node";
import { fullName, type ObjectName } from "../model/pod";
import type { Policy } from "../model/policy";
import type { PodRecord } from "../model/record";
import { NO_SERVICES } from "../model/service";
import type { Store } from "../model/store";
import type { SyncRequest } from "../model/sync";
import { Catalog } from "../sources/catalog";
import { DesiredPods } from "../sources/desired-pods";
import { planSync, type SyncPlan } from "../sources/sync-plan";
import { offlineWorkloads } from "../workloads/offline";
import { withStrategies } from "../workloads/plan";
import { claimBinderOf } from "./node-claims";

export interface OfflineNode {
  stateDir: string;
  nodeName: string;
  policy: Policy;
  /** Those that the flags add. */
  labels: Record<string, string>;
  localEngine: boolean;
}

/** What a sync would change on a node that has no agent, by its stored records. */
export async function offlinePlan(store: Store, request: SyncRequest, node: OfflineNode): Promise<SyncPlan> {
  const { stateDir, nodeName, policy, localEngine } = node;
  const catalog = new Catalog(store, () => false);
  const records = store.records();
  const labels = { ...ownLabels(nodeName, process.arch === "x64" ? "amd64" : process.arch), ...node.labels };
  const claims = claimBinderOf(catalog, { stateDir, store, node: { name: nodeName, labels }, records: () => records });
  const plan = planSync(catalog, claims, request, policy);
  const byName = Map.groupBy(records, ({ pod }) => fullName(pod.metadata));
  const named = (name: ObjectName): PodRecord[] => byName.get(fullName(name)) ?? [];
  const workloads = offlineWorkloads(catalog, store.workloadStates(), records, systemClock);
  const desired = new DesiredPods({
    local: workloads,
    nameSuffix: store.setting("nameSuffix") ?? "",
    seen: () => true,
  });
  const pods = { named: (name: ObjectName) => named(name).map(({ pod }) => pod) };
  const given = request.files.flatMap(({ declarations }) => declarations);
  const planned = withStrategies(plan.changes, catalog.entries, given, workloads, plan.claims);
  // Only the engine knows the size of another machine.
  const size = localEngine ? {} : { cpuMillis: Number.POSITIVE_INFINITY, memoryBytes: Number.POSITIVE_INFINITY };
  const allocatable = admissible(
    allocatableOf({ ...nodeFacts(nodeName, stateDir), ...size }, policy),
    new Map(),
    false,
  );
  const refusals = admissionWarnings(planned, plan.entries, {
    capacity: { allocatable, labels },
    listeners: await listenersFor(request, localEngine),
    services: store.setting("services") ?? NO_SERVICES,
    records,
    claims: plan.claims,
    desired,
  });
  const warnings = [...(plan.warnings ?? []), ...refusals];
  return { ...plan, warnings, changes: asRunning({ records: { named }, desired, workloads, pods }, planned, given) };
}
