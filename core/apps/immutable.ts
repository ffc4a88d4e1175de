import { matchesLabels } from "../admission/node-selector";
import { templateClaimsOf, templatePodOf } from "../manifests/workload-pods";
import type { ConfigMap, Declaration, Secret } from "../model/manifest";
import { isReplicated, type ReplicatedWorkload } from "../model/workload";
import { claimsOf } from "../podspec/references";

/** refusedEdit names the field of an edit that Kubernetes refuses as immutable, and says why that matters. */
export function refusedEdit(before: Declaration, after: Declaration): string | undefined {
  const [was, is] = [before.object, after.object];
  // Helm deletes a hook before it applies the next one.
  if (!was || !is || before.hook || after.hook) return undefined;
  if (isReplicated(was) && isReplicated(is)) {
    const recovered = before.recoveredFrom !== undefined;
    if (recovered && was.spec.replicas === 0) return undefined;
    if (changesSelector(was, is)) return "spec.selector cannot be edited: Services would lose the pods that run";
    if (changesClaimTemplates(was, is, recovered))
      return "spec.volumeClaimTemplates cannot be edited: a template with a new name begins with no data";
  }
  if ((was.kind === "ConfigMap" || was.kind === "Secret") && was.immutable && is.kind === was.kind)
    return Bun.deepEquals(frozenPart(was), frozenPart(is)) ? undefined : "it is immutable";
  return undefined;
}

/** Formats 1 and 2 did not store the selector. It has changed if the new one does not pick the stored pods. */
function changesSelector({ spec: was }: ReplicatedWorkload, { spec: is }: ReplicatedWorkload): boolean {
  if (!was.selector) return !matchesLabels(is.selector ?? {}, was.template.metadata?.labels ?? {});
  const [before, after] = [was, is].map(({ selector }) => [
    selector?.matchLabels ?? {},
    selector?.matchExpressions ?? [],
  ]);
  return !Bun.deepEquals(before, after);
}

/** Formats 1 and 2 did not store the templates. They have changed if the pods would leave a stored claim. */
function changesClaimTemplates(was: ReplicatedWorkload, is: ReplicatedWorkload, recovered: boolean): boolean {
  if (!recovered) return !Bun.deepEquals(was.spec.volumeClaimTemplates, is.spec.volumeClaimTemplates);
  const asBefore = { ...is, spec: { ...is.spec, ordinals: was.spec.ordinals } };
  const used = claimsOf(templatePodOf(asBefore));
  return templateClaimsOf({ ...was, spec: { ...was.spec, replicas: 1 } }).some(
    ({ metadata }) => !used.includes(metadata.name),
  );
}

function frozenPart(object: ConfigMap | Secret): unknown[] {
  return [
    object.immutable,
    object.data ?? {},
    object.kind === "Secret" ? (object.type ?? "Opaque") : (object.binaryData ?? {}),
  ];
}
