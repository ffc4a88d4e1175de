import { checkPolicy } from "../admission/admit";
import type { ClaimLookup } from "../admission/one-writer";
import { Failure } from "../lib/errors";
import { plural } from "../lib/text";
import { podsIn } from "../manifests/workload-pods";
import { type Declaration, formatDiagnostic, type NodeObject } from "../model/manifest";
import { fullName, type Pod } from "../model/pod";
import type { Policy } from "../model/policy";
import type { SyncChange, SyncRequest, SyncResult } from "../model/sync";
import { isWorkload } from "../model/workload";
import { missingReference } from "../podspec/references";
import { Catalog, desiredPod } from "./catalog";
import type { ClaimBinder } from "./claim-binder";
import { claimSizeNote } from "./claim-size";
import { describeDifferences } from "./differences";
import { refuseRemovalsBehindLinks } from "./linked-folders";
import {
  type Contents,
  describeObject,
  type Entry,
  entriesOf,
  isExclusive,
  keepDeclarations,
  keyOf,
  objectKey,
  overlapFinder,
  placeOf,
  sourceKey,
} from "./precedence";
import { leaveFollowed, previewFollowed, refuseToRemoveFollowed } from "./sync-followed";

export interface SyncPlan extends SyncResult {
  /** The catalog's contents after the sync. */
  contents: Contents[];
  /** And the definitions in force then. */
  entries: Map<string, Entry>;
  claims: ClaimLookup;
}

/** What a sync would do to the catalog. It changes nothing, and refuses the request whole or not at all. */
export function planSync(catalog: Catalog, claims: ClaimBinder, request: SyncRequest, policy: Policy): SyncPlan {
  refuseLostManifests(catalog, request);
  const isDeletion = request.mode === "delete";
  // A hook that is skipped may have been applied by an earlier podwright.
  const given: Contents[] = request.files.map(({ origin, declarations, skippedHooks = [] }) => ({
    source: { kind: "sync", origin },
    declarations: [
      ...declarations,
      ...skippedHooks.filter((hook) => isDeletion && catalog.entries.has(objectKey(hook.kind, hook))),
    ],
  }));
  if (isDeletion) return planDelete(catalog, claims, given);
  refuseBadEntries(given, policy);
  return planApply(catalog, claims, given, request);
}

function planApply(catalog: Catalog, claims: ClaimBinder, given: Contents[], request: SyncRequest): SyncPlan {
  const followed = request.dryRun ? previewFollowed(catalog, given, request) : leaveFollowed(catalog, given);
  const overlapOf = overlapFinder(declarationsIn(given));
  const kept = catalog.contents.flatMap((contents) => {
    if (catalog.follows(contents.source)) return followed.remainderOf(contents);
    const pruned = (declaration: Declaration): boolean =>
      request.mode === "prune" && contents.source.kind === "sync" && makesPods(declaration);
    return keepDeclarations(contents, (declaration) => !overlapOf(declaration) && !pruned(declaration));
  });
  const parts = Map.groupBy([...kept, ...followed.additions], ({ source }) => sourceKey(source));
  const contents = [...parts.values()].flatMap((same) =>
    same[0] ? [{ source: same[0].source, declarations: declarationsIn(same) }] : [],
  );

  const after = preview(catalog, contents);
  const lostFrom = removedEntries(catalog, after).map(({ source }) => source.origin);
  refuseRemovalsBehindLinks(request, lostFrom);
  const claimsAfter = claims.preview(after);
  const notes = [...followed.notes, ...bindingNotes(claims, claimsAfter)];
  const sizeNote = claimSizeNote(declarationsIn(given), declarationsIn(catalog.contents));
  if (sizeNote) notes.push(sizeNote);
  const named = new Map(given.flatMap(entriesOf).map((entry) => [keyOf(entry.object), entry]));
  const applied = [...named].map(([key, entry]) => {
    const lacks = lackOf(entry.object, claimsAfter);
    if (lacks) notes.push(`${describeObject(entry.object)} will wait: ${lacks}`);
    return { ...applyChange(catalog.entries.get(key), entry), lacks };
  });
  const removed = removedEntries(catalog, after).map((entry) => {
    const { declaration, source } = entry;
    const absence = catalog.follows(source) ? `no longer in ${source.origin}` : "not named in this sync";
    const reason = overlapOf(declaration) ? `no longer part of ${declaration.kind} ${declaration.name}` : absence;
    return change(entry, "delete", reason);
  });
  const origins = new Set(given.map(({ source }) => source.origin));
  const warnings = claimsAfter.warnings().filter(({ origin }) => origins.has(origin));
  return {
    contents,
    entries: after.entries,
    claims: after,
    changes: [...applied, ...removed],
    notes,
    warnings: warnings.map(formatDiagnostic),
    previewsFollowed: followed.isPreview,
  };
}

function declarationsIn(contents: Contents[]): Declaration[] {
  return contents.flatMap(({ declarations }) => declarations);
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

/** Skipping a file that was a manifest would hide a slip, and with --prune remove its pods. */
function refuseLostManifests(catalog: Catalog, { skippedFiles = [] }: SyncRequest): void {
  for (const { source, declarations } of catalog.contents) {
    const [first] = declarations;
    if (!first || !skippedFiles.includes(source.origin)) continue;
    const remove = `podwright sync --delete -n ${first.namespace || "default"} ${first.kind.toLowerCase()}/${first.name}`;
    throw new Failure(
      "usage",
      `${source.origin}: was a manifest, and is none now. Fix it, or remove what it had: ${remove}`,
    );
  }
}

function planDelete(catalog: Catalog, claims: ClaimBinder, given: Contents[]): SyncPlan {
  const declarations = declarationsIn(given);
  refuseToRemoveFollowed(catalog, declarations);
  const overlapOf = overlapFinder(declarations);
  const stays = (declaration: Declaration): boolean => {
    const named = overlapOf(declaration);
    if (!named || named.kind === declaration.kind) return !named;
    const whole = `${declaration.kind.toLowerCase()}/${declaration.name}`;
    throw new Failure(
      "failed",
      `${named.kind} ${fullName(named)} is part of ${whole} here. Delete that, or edit its manifest.`,
    );
  };
  const contents = catalog.contents.flatMap((one) =>
    catalog.follows(one.source) ? [one] : keepDeclarations(one, stays),
  );
  const changes = new Map<string, SyncChange>();
  for (const declaration of declarations) {
    const { kind, namespace, name, objects } = declaration;
    if (objects.length === 0)
      changes.set(objectKey(kind, { namespace, name }), { kind, namespace, name, action: "absent" });
    for (const object of objects)
      changes.set(keyOf(object), { ...change({ object, declaration }, "absent"), uid: undefined });
  }
  const after = preview(catalog, contents);
  for (const entry of removedEntries(catalog, after)) changes.set(keyOf(entry.object), change(entry, "delete"));
  const claimsAfter = claims.preview(after);
  const notes = [...after.entries.values()].flatMap(({ object }) => {
    const missing = !lackOf(object, claims) && lackOf(object, claimsAfter);
    return missing ? [`${describeObject(object)} stays, and lacks this when it next starts: ${missing}`] : [];
  });
  const withPath = (one: SyncChange): SyncChange => {
    const volumePath = one.kind === "PersistentVolumeClaim" ? claims.volumePathOf(one) : undefined;
    return volumePath ? { ...one, volumePath } : one;
  };
  return { contents, entries: after.entries, claims: after, changes: [...changes.values()].map(withPath), notes };
}

function refuseBadEntries(given: Contents[], policy: Policy): void {
  const refusals = given.flatMap(({ declarations }) => declarations.flatMap(({ refusal }) => refusal ?? []));
  const problems = new Set(refusals.map(formatDiagnostic));
  const firsts = new Map<string, Entry>();
  for (const entry of given.flatMap(entriesOf).filter(({ object }) => isExclusive(object))) {
    const first = firsts.get(keyOf(entry.object));
    if (first)
      problems.add(
        `${placeOf(entry)}: ${describeObject(entry.object)} is also defined in ${placeOf(first)}. Remove or rename one.`,
      );
    else firsts.set(keyOf(entry.object), entry);
    const pod = desiredPod(entry);
    const refusal = pod && checkPolicy(pod, policy);
    if (refusal) problems.add(pod.unsupported ?? `${placeOf(entry)}: ${refusal.message}`);
  }
  if (problems.size > 0) throw new Failure("usage", [...problems].join("\n"));
}

function makesPods({ objects }: Declaration): boolean {
  return objects.length === 0 || objects.some((object) => object.kind === "Pod" || isWorkload(object));
}

/** The catalog as it would be, stored nowhere. */
function preview(catalog: Catalog, contents: Contents[]): Catalog {
  const manifests = () => contents.map((one) => ({ ...one, owns: [] }));
  return new Catalog({ manifests, updateManifests() {} }, catalog.follows, catalog.entries);
}

function removedEntries(before: Catalog, after: Catalog): Entry[] {
  return [...before.entries].filter(([key]) => !after.entries.has(key)).map(([, entry]) => entry);
}

/** What a pod will say of the first object that it needs and that is not there. */
function lackOf(object: NodeObject, claims: ClaimBinder): string | undefined {
  const [pod] = podsIn(object);
  return pod && missingReference(pod, claims.lookupIn(pod.metadata.namespace))?.message;
}

function applyChange(before: Entry | undefined, after: Entry): SyncChange {
  if (!before) return change(after, "create", "it does not exist yet");
  const [was, is] = [before.object, after.object];
  const podEdit = isWorkload(is) ? describePodEdit(before, after) : undefined;
  if (podEdit) return change(after, "update", podEdit);
  if ((isWorkload(was) && was.recovered) || Bun.deepEquals(was, is)) return change(after, "unchanged");
  return change(after, is.kind === "Pod" ? "replace" : "update", describeDifferences(was, is));
}

/** A workload's pods are objects of their own, but an edit to them is an edit to it. */
function describePodEdit(before: Entry, after: Entry): string | undefined {
  const podsOf = ({ declaration }: Entry): Pod[] => declaration.objects.filter((object) => object.kind === "Pod");
  const [was, is] = [podsOf(before), podsOf(after)];
  const edits = [
    ...(was[0] && is[0] && was[0].metadata.uid !== is[0].metadata.uid ? [describeDifferences(was[0], is[0])] : []),
    ...(was.length !== is.length ? [`from ${was.length} to ${plural(is.length, "pod")}`] : []),
  ];
  return edits.join(", ") || undefined;
}

function change(
  { object, declaration }: Omit<Entry, "source">,
  action: SyncChange["action"],
  reason?: string,
): SyncChange {
  const { kind, metadata } = object;
  const { namespace, name } = metadata;
  const owner = kind === "Pod" ? declaration.objects.find(isWorkload) : undefined;
  const uid = kind === "Pod" ? metadata.uid : undefined;
  return {
    kind,
    namespace,
    name,
    action,
    reason,
    uid,
    workload: owner && { kind: owner.kind, name: owner.metadata.name },
  };
}
