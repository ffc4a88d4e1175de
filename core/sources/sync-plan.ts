import { checkPolicy } from "../admission/admit";
import { Failure } from "../lib/errors";
import { type Declaration, formatDiagnostic } from "../model/manifest";
import type { Policy } from "../model/policy";
import type { SyncRequest } from "../model/sync";
import { isWorkloadKind } from "../model/workload";
import { type Catalog, desiredPodsOf } from "./catalog";
import { describeEdit } from "./differences";
import {
  type Contents,
  type Definition,
  declarationsIn,
  definitionsOf,
  describeObject,
  type Entry,
  finderOf,
  keepDeclarations,
  keyOf,
  placeOf,
  sourceKey,
} from "./entry";
import { refuseRemovalsBehindLinks } from "./linked-folders";
import { isExclusive } from "./precedence";
import { leaveFollowed, previewFollowed, refuseToRemoveFollowed } from "./sync-followed";

/** What a sync does to one object. */
export interface ObjectChange {
  action: "create" | "update" | "unchanged" | "delete" | "absent";
  reason?: string;
  /** As the request has it. For an object that the request does not name, it is the stored one. */
  declaration: Declaration;
  before?: Entry;
  after?: Entry;
}

export interface SyncPlan {
  /** The catalog as the sync would leave it. */
  after: Catalog;
  changes: ObjectChange[];
  notes: string[];
  previewsFollowed?: boolean;
}

/** Works out what a sync would do to the catalog. It changes nothing, and refuses the request whole or not at all. */
export function planSync(catalog: Catalog, request: SyncRequest, policy: Policy): SyncPlan {
  refuseLostManifests(catalog, request);
  const isDeletion = request.mode === "delete";
  // A hook that is skipped may have been applied by an earlier podwright.
  const given: Contents[] = request.files.map(({ origin, declarations, skippedHooks = [] }) => ({
    source: { kind: "sync", origin },
    declarations: [...declarations, ...skippedHooks.filter((hook) => isDeletion && catalog.entries.has(keyOf(hook)))],
  }));
  if (isDeletion) return planDelete(catalog, given);
  const plan = planApply(catalog, given, request);
  refuseWhatCannotRun(catalog, plan, given, policy);
  return plan;
}

function planApply(catalog: Catalog, given: Contents[], request: SyncRequest): SyncPlan {
  const followed = request.dryRun ? previewFollowed(catalog, given, request) : leaveFollowed(catalog, given);
  const findGiven = finderOf(declarationsIn(given));
  const kept = catalog.contents.flatMap((contents) => {
    if (catalog.follows(contents.source)) return followed.remainderOf(contents);
    const pruned = ({ kind }: Declaration): boolean =>
      request.mode === "prune" && contents.source.kind === "sync" && (kind === "Pod" || isWorkloadKind(kind));
    return keepDeclarations(contents, (declaration) => !findGiven(declaration) && !pruned(declaration));
  });
  const after = catalog.preview(mergeBySource([...kept, ...followed.additions]));

  const named = new Map(given.flatMap(definitionsOf).map(({ key, declaration }) => [key, declaration]));
  const applied = [...named].map(([key, declaration]) =>
    changeOf(declaration, catalog.entries.get(key), after.entries.get(key)),
  );
  const removed = [...catalog.entries.values()]
    .filter(({ key }) => !after.entries.has(key))
    .map((before): ObjectChange => {
      const { declaration, source } = before;
      const reason = catalog.follows(source) ? `no longer in ${source.origin}` : "not named in this sync";
      return { action: "delete", reason, declaration, before };
    });
  refuseRemovalsBehindLinks(
    request,
    removed.flatMap(({ before }) => before?.source.origin ?? []),
  );
  return { after, changes: [...applied, ...removed], notes: followed.notes, previewsFollowed: followed.isPreview };
}

function planDelete(catalog: Catalog, given: Contents[]): SyncPlan {
  const named = new Map(declarationsIn(given).map((declaration) => [keyOf(declaration), declaration]));
  refuseToRemoveFollowed(catalog, [...named.values()]);
  const after = catalog.preview(
    catalog.contents.flatMap((one) =>
      catalog.follows(one.source) ? [one] : keepDeclarations(one, (declaration) => !named.has(keyOf(declaration))),
    ),
  );
  const changes = [...named].map(([key, declaration]): ObjectChange => {
    const before = catalog.entries.get(key);
    return before && !after.entries.has(key)
      ? { action: "delete", declaration, before }
      : { action: "absent", declaration };
  });
  return { after, changes, notes: [] };
}

function changeOf(declaration: Declaration, before: Entry | undefined, after: Entry | undefined): ObjectChange {
  if (!before) return { action: "create", reason: "it does not exist yet", declaration, after };
  const reason = describeEdit(before.declaration, declaration) || undefined;
  return { action: reason ? "update" : "unchanged", reason, declaration, before, after };
}

function mergeBySource(parts: Contents[]): Contents[] {
  return [...Map.groupBy(parts, ({ source }) => sourceKey(source)).values()].flatMap((same) =>
    same[0] ? { source: same[0].source, declarations: declarationsIn(same) } : [],
  );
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

/** Refuses unsupported fields, an object that is given twice, a pod's name that is taken, and what the policy forbids. */
function refuseWhatCannotRun(catalog: Catalog, { after, changes }: SyncPlan, given: Contents[], policy: Policy): void {
  const problems = new Set(declarationsIn(given).flatMap(({ refusal }) => (refusal ? formatDiagnostic(refusal) : [])));
  const firsts = new Map<string, Definition>();
  for (const one of given.flatMap(definitionsOf).filter(({ object }) => isExclusive(object))) {
    const first = firsts.get(one.key);
    const subject = `${placeOf(one)}: ${describeObject(one.declaration)}`;
    if (first) problems.add(`${subject} is also defined in ${placeOf(first)}. Remove or rename one.`);
    else firsts.set(one.key, one);
  }
  for (const { after: entry } of changes) {
    const [pod] = entry ? desiredPodsOf(entry) : [];
    const refusal = pod && checkPolicy(pod, policy);
    if (entry && refusal) problems.add(pod.unsupported ?? `${placeOf(entry)}: ${refusal.message}`);
  }
  const known = new Set(catalog.podNameClashes.map(({ message }) => message));
  for (const clash of after.podNameClashes) if (!known.has(clash.message)) problems.add(formatDiagnostic(clash));
  if (problems.size > 0) throw new Failure("usage", [...problems].join("\n"));
}
