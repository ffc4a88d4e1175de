import type { SyncPlan } from "../apps/plan";
import { objectLabel } from "../manifests/kinds";
import { notFound } from "../podspec/object-data";
import { missingReference, referencesOf } from "../podspec/references";
import type { ClaimBinder } from "../sources/claim-binder";
import { newClaimNotes } from "../sources/claim-notes";
import { declarationsIn, describeObject, type Entry, objectKey } from "../sources/entry";
import type { NodeObjects } from "./node-objects";

export const ALSO_LACKS = ". It also lacks ";

/** planNotes tells of new claims and bindings, and of pods that will lack a ConfigMap, a Secret or a claim. */
export function planNotes({ catalog, claims }: NodeObjects, plan: SyncPlan, claimsAfter: ClaimBinder): string[] {
  const applied = plan.changes.flatMap(({ after }) => after ?? []);
  const claimNotes = newClaimNotes(
    applied.map(({ declaration }) => declaration),
    declarationsIn(catalog.contents),
  );
  const removes = plan.changes.some(({ action }) => action === "delete");
  const deprived = (removes ? [...plan.after.entries.values()] : []).flatMap((entry) => {
    const lacks = !applied.includes(entry) && !lackOf(entry, claims) && lackOf(entry, claimsAfter);
    return lacks ? `${describeObject(entry.declaration)} stays, and lacks this when it next starts: ${lacks}` : [];
  });
  return [...bindingNotes(claims, claimsAfter), ...claimNotes, ...waitNotes(plan, claimsAfter), ...deprived];
}

/** waitNotes tells of the plan's pods that will wait for a ConfigMap, a Secret or a claim. */
export function waitNotes(plan: SyncPlan, claimsAfter: ClaimBinder): string[] {
  return plan.changes.flatMap(({ after: entry }) => {
    const lacks = entry && lackOf(entry, claimsAfter);
    return lacks
      ? `${describeObject(entry.declaration)} will wait: ${lacks}${certificateAdvice(plan, entry, lacks)}${otherLacks(plan, entry, lacks)}`
      : [];
  });
}

/** Returns the message that an entry's pods will show for the first object that they need and that is not there. */
export function lackOf({ object, pods, template }: Entry, claims: ClaimBinder): string | undefined {
  const pod = object.kind === "CronJob" ? template : pods[0];
  return pod && missingReference(pod, claims.lookupIn(pod.metadata.namespace))?.message;
}

/** A pod's message names only the first object that it lacks. */
function otherLacks({ after }: SyncPlan, { declaration: { namespace }, template, pods }: Entry, first: string): string {
  const pod = pods[0] ?? template;
  const others = (pod ? referencesOf(pod) : []).filter(({ kind, name, use, optional }) => {
    const isThere =
      kind === "PersistentVolumeClaim"
        ? after.claim({ namespace, name })
        : after.entries.has(objectKey(kind, { namespace, name }));
    return !isThere && !optional && (use === "volume" || use === "environment") && !first.includes(`"${name}"`);
  });
  return others.length > 0
    ? `${ALSO_LACKS}${[...new Set(others.map(({ kind, name }) => `${kind} ${name}`))].join(", ")}`
    : "";
}

/** certificateAdvice explains a missing Secret that cert-manager would have made. */
function certificateAdvice({ after }: SyncPlan, { declaration }: Entry, lacks: string): string {
  const certificate = after
    .all("Certificate")
    .find(
      ({ metadata, spec }) =>
        metadata.namespace === declaration.namespace && lacks.includes(notFound("Secret", spec?.secretName ?? "")),
    );
  if (!certificate) return "";
  const label = objectLabel(certificate.kind, certificate.metadata);
  return `. ${label} makes no Secret here, and serves only the front door. Sync the Secret yourself`;
}

function bindingNotes(before: ClaimBinder, after: ClaimBinder): string[] {
  const earlier = before.bindings();
  return Object.entries(after.bindings()).flatMap(([claim, binding]) => {
    if (Bun.deepEquals(earlier[claim], binding)) return [];
    const was = earlier[claim]?.location.path ?? binding.location.path;
    const later = was === binding.location.path ? "" : `. Containers that run keep ${was} until they restart`;
    return `the claim ${claim} uses the PersistentVolume "${binding.volume}", at ${binding.location.path}${later}`;
  });
}
