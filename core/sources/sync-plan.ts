import { checkPolicy } from "../admission/admit";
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
import { describeDifferences } from "./differences";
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

export interface SyncPlan extends SyncResult {
  /** The catalog's contents after the sync. */
  contents: Contents[];
}

/** What a sync would do to the catalog. It changes nothing, and refuses the request whole or not at all. */
export function planSync(catalog: Catalog, request: SyncRequest, policy: Policy): SyncPlan {
  const given: Contents[] = request.files.map(({ origin, declarations }) => ({
    source: { kind: "sync", origin },
    declarations,
  }));
  return request.mode === "delete"
    ? planDelete(catalog, given)
    : planApply(catalog, given, request.mode === "prune", policy);
}

function planApply(catalog: Catalog, given: Contents[], prune: boolean, policy: Policy): SyncPlan {
  const named = given.flatMap(entriesOf);
  refuseBadEntries(given, policy);
  const staying = new Set<string>();
  const additions = given.flatMap((contents) =>
    keepDeclarations(contents, (declaration) => {
      const followed = followedEntry(catalog, declaration);
      if (!followed) return true;
      const subject = `${declaration.kind} ${fullName(declaration)}`;
      if (!Bun.deepEquals(followed.declaration.objects, declaration.objects)) {
        throw new Failure(
          "failed",
          `${subject} comes from ${placeOf(followed)}, which the agent follows. Edit it there.`,
        );
      }
      staying.add(followed.source.origin);
      return false;
    }),
  );
  const overlapOf = overlapFinder(given.flatMap(({ declarations }) => declarations));
  const kept = catalog.contents.flatMap((contents) => {
    if (catalog.follows(contents.source)) return [contents];
    const pruned = (declaration: Declaration): boolean =>
      prune && contents.source.kind === "sync" && makesPods(declaration);
    return keepDeclarations(contents, (declaration) => !overlapOf(declaration) && !pruned(declaration));
  });
  const contents = [...Map.groupBy([...kept, ...additions], ({ source }) => sourceKey(source)).values()].flatMap(
    (parts) =>
      parts[0] ? [{ source: parts[0].source, declarations: parts.flatMap(({ declarations }) => declarations) }] : [],
  );

  const after = preview(catalog, contents);
  const notes = [...staying].map((origin) => `what is in ${origin} stays with it, since the agent follows it`);
  const unique = [...new Map(named.map((entry) => [keyOf(entry.object), entry])).values()];
  const applied = unique.map((entry) => {
    const { object } = entry;
    const lacks = lackOf(object, after);
    if (lacks) notes.push(`${describeObject(object)} will wait: ${lacks}`);
    return { ...applyChange(catalog.entries.get(keyOf(object)), entry), lacks };
  });
  const removed = removedEntries(catalog, after).map((entry) => {
    const { declaration } = entry;
    const reason = overlapOf(declaration)
      ? `no longer part of ${declaration.kind} ${declaration.name}`
      : "not named in this sync";
    return change(entry, "delete", reason);
  });
  return { contents, changes: [...applied, ...removed], notes };
}

function planDelete(catalog: Catalog, given: Contents[]): SyncPlan {
  const declarations = given.flatMap((contents) => contents.declarations);
  for (const declaration of declarations) {
    const followed = followedEntry(catalog, declaration);
    if (!followed) continue;
    const subject = `${declaration.kind} ${fullName(declaration)}`;
    throw new Failure(
      "failed",
      `${subject} comes from ${placeOf(followed)}, which the agent follows. Remove it there.`,
    );
  }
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
  const notes = [...after.entries.values()].flatMap(({ object }) => {
    const missing = !lackOf(object, catalog) && lackOf(object, after);
    return missing ? [`${describeObject(object)} stays, and lacks this when it next starts: ${missing}`] : [];
  });
  return { contents, changes: [...changes.values()], notes };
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

/** Where a followed source defines the same thing. A claim only counts when it is what was declared. */
function followedEntry(catalog: Catalog, declaration: Declaration): Entry | undefined {
  const overlapOf = overlapFinder([declaration]);
  return [...catalog.entries.values()].find((entry) => overlapOf(entry.declaration) && catalog.follows(entry.source));
}

function makesPods({ objects }: Declaration): boolean {
  return objects.length === 0 || objects.some((object) => object.kind === "Pod" || isWorkload(object));
}

/** The catalog as it would be, stored nowhere. */
function preview(catalog: Catalog, contents: Contents[]): Catalog {
  const manifests = () => contents.map((one) => ({ ...one, owns: [] }));
  return new Catalog({ manifests, updateManifests() {} }, catalog.follows);
}

function removedEntries(before: Catalog, after: Catalog): Entry[] {
  return [...before.entries].filter(([key]) => !after.entries.has(key)).map(([, entry]) => entry);
}

/** What a pod will say of the first object that it needs and that is not there. */
function lackOf(object: NodeObject, catalog: Catalog): string | undefined {
  const [pod] = podsIn(object);
  return pod && missingReference(pod, catalog)?.message;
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
