import type { ObjectChange, SyncPlan } from "../apps/plan";
import { templateClaimsOf } from "../manifests/workload-pods";
import { fullName } from "../model/pod";
import type { SyncChange, SyncRequest } from "../model/sync";
import { isReplicated, isWorkload } from "../model/workload";
import type { ClaimBinder } from "../sources/claim-binder";
import { keyOf } from "../sources/entry";
import { keyOfObject } from "../sources/retained";
import { sameContent } from "../workloads/generation";
import { isServing } from "../workloads/pod-health";
import { describeStrategy, heldBackCount } from "../workloads/strategy";
import { lackOf } from "./plan-notes";
import { pendingDeletions } from "./plan-services";
import { type PodChangeDeps, podChanges, reasonToGo } from "./pod-changes";

/** syncChanges lists each object of a plan, and after a workload the claims and pods that it stands for. */
export function syncChanges(
  node: PodChangeDeps,
  request: SyncRequest,
  plan: SyncPlan,
  claimsAfter: ClaimBinder,
): SyncChange[] {
  const named = new Set(plan.changes.map(({ declaration }) => keyOf(declaration)));
  const podsOf = podChanges(node, plan.after);
  const retained = new Set(node.catalog.retained.map(keyOfObject));
  const changes = plan.changes
    .flatMap((change): SyncChange[] => {
      const { declaration, action, reason, after, hook } = change;
      const { kind, namespace, name } = declaration;
      const lacksObject = after && lackOf(after, claimsAfter) !== undefined;
      if (kind === "Pod") return podsOf(change).map((pod) => ({ ...pod, lacksObject, hook }));
      const revision = after?.template?.metadata.uid;
      const own = {
        kind,
        namespace,
        name,
        action: action === "absent" && retained.has(keyOf(declaration)) ? "delete" : action,
        reason,
        lacksObject,
        hook,
        revision,
        strategy: strategyNote(node, plan, change),
      };
      return [
        own,
        ...templateClaimChanges(node, plan, change).filter((one) => !named.has(keyOf(one))),
        ...podsOf(change),
      ];
    })
    .map((change) => {
      const isRemovedClaim = change.kind === "PersistentVolumeClaim" && !plan.after.claim(change);
      return isRemovedClaim ? { ...change, volumePath: node.claims.volumePathOf(change) } : change;
    });
  return [...changes, ...pendingDeletions(node, request, plan, changes)];
}

/** Lists the claims that a StatefulSet's templates stand for, before or after the change. */
function templateClaimChanges({ catalog }: PodChangeDeps, plan: SyncPlan, change: ObjectChange): SyncChange[] {
  const versions = [change.declaration.object, change.before?.object];
  const claims = new Map(
    versions
      .flatMap((object) => (object && isWorkload(object) ? templateClaimsOf(object) : []))
      .map((claim) => [fullName(claim.metadata), claim]),
  );
  const set = change.after?.object;
  const losesData =
    (set?.kind === "StatefulSet" && set.spec.persistentVolumeClaimRetentionPolicy?.whenScaled === "Delete") ||
    undefined;
  return [...claims.values()].flatMap(({ kind, metadata: { namespace, name } }): SyncChange | [] => {
    const ref = { kind, namespace, name };
    const [was, is] = [catalog.claim(ref), plan.after.claim(ref)];
    if (!change.after && is) return [];
    if (!change.after && !was) return { ...ref, action: "absent" };
    if (!is) return { ...ref, action: "delete", reason: reasonToGo(change), losesData };
    return was ? { ...ref, action: "unchanged" } : { ...ref, action: "create", reason: "it does not exist yet" };
  });
}

/** Says which way an edit will roll out, if it replaces pods. */
function strategyNote(
  { workloads }: PodChangeDeps,
  plan: SyncPlan,
  { before, after }: ObjectChange,
): string | undefined {
  if (!before || !after || !isReplicated(before.object) || !isReplicated(after.object)) return undefined;
  const [was, is] = [before.pods[0], after.pods[0]];
  const releasesPods = heldBackCount(after.object) < heldBackCount(before.object);
  if (!was || !is || (sameContent(was, is) && !releasesPods)) return undefined;
  if (before.object.kind === "Deployment" && !workloads.hasHadVersion(before.key)) return undefined;
  const declared = workloads.declared(after.key);
  const wanted = new Map(after.pods.map((pod) => [pod.metadata.name, pod]));
  const matches = (declared ? workloads.recordsOf(declared) : []).filter(isServing).flatMap(({ pod }) => {
    const next = wanted.get(pod.metadata.name);
    return next ? sameContent(pod, next) : [];
  });
  if (matches.length > 0 && matches.every(Boolean)) return "its ready pods have this version already, and stay";
  return describeStrategy(after.object, after.pods.length, [is, was], plan.after);
}
