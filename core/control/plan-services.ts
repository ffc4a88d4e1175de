import type { ObjectChange, SyncPlan } from "../apps/plan";
import type { Service } from "../model/manifest";
import { fullName } from "../model/pod";
import type { PodRecord } from "../model/record";
import { selectorOf, usesOutsideEndpoints } from "../model/service";
import { traitsOf } from "../model/source-traits";
import type { SyncChange, SyncRequest } from "../model/sync";
import { declaredProblems, outsideProblems, selectedIn } from "../services/target-problems";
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
    (usesOutsideEndpoints(service)
      ? outsideProblems(service, after)
      : declaredProblems(service, entries, ofCluster)
    ).map((problem) => `${describeObject({ kind: "Service", ...service.metadata })}: ${problem}`),
  );
}

/**
 * pendingDeletions lists the pods that an earlier change has removed and that have not gone yet: those behind the Services
 * of this sync, and those of an app that it prunes, rolls back or deletes. The sync sees them out, which finishes a
 * command that was cut short or that got no answer.
 */
export function pendingDeletions(
  node: NodeObjects,
  request: SyncRequest,
  plan: SyncPlan,
  listed: SyncChange[],
): SyncChange[] {
  const abandoned = abandonedPods({ ...node, catalog: plan.after });
  if (abandoned.length === 0) return [];
  const names = new Set(listed.filter(({ kind }) => kind === "Pod").map(fullName));
  const selectors = concernedBy(plan.changes, node.catalog.services()).map(selectorOf);
  const isAwaited = (record: PodRecord): boolean => {
    if (selectors.some((selects) => selects(record.pod))) return true;
    // A pod behind some other Service may linger for it, which is no concern of this sync.
    return removesFromApp(request, plan, record) && !plan.after.services().some((one) => selectorOf(one)(record.pod));
  };
  return abandoned
    .filter((record) => !names.has(fullName(record.pod.metadata)) && isAwaited(record))
    .map(({ pod: { metadata } }) => {
      const { namespace, name, uid } = metadata;
      return { kind: "Pod", namespace, name, uid, action: "delete", pending: "delete" };
    });
}

/** removesFromApp tells whether the request removes whatever the pod's app no longer has in the pod's namespace. */
function removesFromApp(request: SyncRequest, { changes }: SyncPlan, { app, pod: { metadata } }: PodRecord): boolean {
  if (app === undefined) return false;
  if (request.files.length === 0)
    return app === request.app && (request.namespace ?? metadata.namespace) === metadata.namespace;
  const isThere = changes.some(({ declaration: one }) => one.app === app && one.namespace === metadata.namespace);
  return request.mode === "prune" && isThere;
}

/** concernedBy returns the Services that are among the changes, or that select pods of one before or after it. */
function concernedBy(changes: ObjectChange[], services: Service[]): Service[] {
  const named = new Set(changes.flatMap(({ declaration: one }) => (one.kind === "Service" ? fullName(one) : [])));
  const entries = changes.flatMap(({ before, after }) => [before ?? [], after ?? []].flat());
  return services.filter(
    (service) => named.has(fullName(service.metadata)) || entries.some((one) => selectedIn(one, service).length > 0),
  );
}
