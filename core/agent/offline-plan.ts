import { systemClock } from "../lib/clock";
import { fullName, type ObjectName } from "../model/pod";
import type { Policy } from "../model/policy";
import type { PodRecord } from "../model/record";
import type { Store } from "../model/store";
import type { SyncRequest } from "../model/sync";
import { asRunning } from "../pods/sync-changes";
import { Catalog } from "../sources/catalog";
import { DesiredPods } from "../sources/desired-pods";
import { planSync, type SyncPlan } from "../sources/sync-plan";
import { offlineWorkloads } from "../workloads/offline";
import { withStrategies } from "../workloads/plan";

/** What a sync would change on a node that has no agent, by its stored records. */
export function offlinePlan(store: Store, request: SyncRequest, policy: Policy): SyncPlan {
  const catalog = new Catalog(store, () => false);
  const plan = planSync(catalog, request, policy);
  const records = store.records();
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
  const planned = withStrategies(plan.changes, catalog.entries, given);
  return { ...plan, changes: asRunning({ records: { named }, desired, workloads, pods }, planned) };
}
