import type { ObjectChange, SyncPlan } from "../apps/plan";
import type { Service } from "../model/manifest";
import { fullName } from "../model/pod";
import { selectorOf } from "../model/service";
import { traitsOf } from "../model/source-traits";
import type { SyncChange } from "../model/sync";
import { declaredProblems, selectedIn } from "../services/target-problems";
import { describeObject } from "../sources/entry";
import { abandonedPods } from "../workloads/lingering";
import type { NodeObjects } from "./node-objects";

/** serviceWarnings tells of Services that lead nowhere, among those that a sync names or whose pods it changes. */
export function serviceWarnings({ records }: NodeObjects, { after, changes }: SyncPlan): string[] {
  const effective = changes.filter(
    ({ action, declaration }) => action !== "unchanged" || declaration.kind === "Service",
  );
  const ofCluster = records.all().flatMap((record) => (traitsOf(record).local ? [] : record.pod));
  const entries = [...after.entries.values()];
  return concernedBy(effective, after.services()).flatMap((service) =>
    declaredProblems(service, entries, ofCluster).map(
      (problem) => `${describeObject({ kind: "Service", ...service.metadata })}: ${problem}`,
    ),
  );
}

/**
 * pendingDeletions lists the pods that an earlier change has left behind the Services of this sync. The sync sees them
 * out, which finishes a `--prune` that was cut short.
 */
export function pendingDeletions(node: NodeObjects, plan: SyncPlan, listed: SyncChange[]): SyncChange[] {
  const abandoned = abandonedPods({ ...node, catalog: plan.after });
  if (abandoned.length === 0) return [];
  const names = new Set(listed.filter(({ kind }) => kind === "Pod").map(fullName));
  const selectors = concernedBy(plan.changes, node.catalog.services()).map(selectorOf);
  return abandoned
    .filter(({ pod }) => !names.has(fullName(pod.metadata)) && selectors.some((selects) => selects(pod)))
    .map(({ pod: { metadata } }) => {
      const { namespace, name, uid } = metadata;
      return { kind: "Pod", namespace, name, uid, action: "delete", pending: "delete" };
    });
}

/** concernedBy returns the Services that are among the changes, or that select pods of one before or after it. */
function concernedBy(changes: ObjectChange[], services: Service[]): Service[] {
  const named = new Set(changes.flatMap(({ declaration: one }) => (one.kind === "Service" ? fullName(one) : [])));
  const entries = changes.flatMap(({ before, after }) => [before ?? [], after ?? []].flat());
  return services.filter(
    (service) => named.has(fullName(service.metadata)) || entries.some((one) => selectedIn(one, service).length > 0),
  );
}
