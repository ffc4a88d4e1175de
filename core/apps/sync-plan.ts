import { Failure } from "../lib/errors";
import { type Declaration, formatDiagnostic, isSystem } from "../model/manifest";
import type { ObjectName } from "../model/pod";
import type { SyncFile, SyncRequest } from "../model/sync";
import type { Catalog } from "../sources/catalog";
import { describeEdit } from "../sources/differences";
import {
  type Contents,
  declarationsIn,
  definitionsOf,
  describeObject,
  type Entry,
  keepDeclarations,
  keyOf,
  objectKey,
  sourceKey,
} from "../sources/entry";
import { refuseRemovalsBehindLinks } from "../sources/linked-folders";
import { type Applied, appUpdates } from "./app-updates";
import { forgottenNamespaceWarnings } from "./forgotten-namespace";
import { withOwnNamespaces } from "./namespaces";
import { refuseOtherApps, withApps } from "./ownership";
import type { ObjectChange, PlanContext, SyncPlan } from "./plan";
import { isPipedBeside, leftBehindNotes, refuseBlindPrune, unnamedObjects, userOf } from "./prune";
import {
  refuseImmutableEdits,
  refuseLostManifests,
  refuseToRemoveSystemObjects,
  refuseWhatCannotRun,
} from "./refusals";
import { abandonReleases } from "./release";
import { settleChoices } from "./rendered-files";
import { entriesOfApp } from "./revisions";
import { planRollback, refuseLostClaims } from "./rollback";
import { leaveFollowed, previewFollowed, refuseToRemoveFollowed } from "./sync-followed";
import { syncSteps } from "./sync-steps";

/** `sha256:` and the 12 digits by which the engine shows an image. */
const SHORT_ID = 19;

/** planSync works out what a sync or a rollback would do. It is pure, and refuses the request whole or not at all. */
export function planSync(context: PlanContext, written: SyncRequest): SyncPlan {
  const { catalog } = context;
  if (written.mode === "rollback") return planReturn(context, written);
  refuseLostManifests(catalog, written);
  const { request, warnings } = withOwnNamespaces(catalog, { ...written, files: settledFiles(catalog, written) });
  refuseOtherApps(context, request);
  warnings.push(...forgottenNamespaceWarnings(catalog, request));
  if (request.mode === "delete") return { ...planDelete(context, request), warnings };
  // All steps of a release are checked before the first hook runs.
  const whole = planApply(context, request, true);
  refuseWhatCannotRun(context, request, whole);
  refuseImmutableEdits(whole);
  const hasSteps = declarationsIn(request.files).some(({ hook }) => hook);
  const plan = request.dryRun || !hasSteps ? whole : { ...planApply(context, request, false), whole };
  return { ...plan, warnings: [...(plan.warnings ?? []), ...warnings] };
}

function settledFiles(catalog: Catalog, request: SyncRequest): SyncFile[] {
  const files = withApps(catalog, request);
  const settled = settleChoices(catalog, files, { event: request.hooks, wantsNew: () => false });
  const errors = settled.flatMap((one) => one.errors.map(formatDiagnostic));
  if (errors.length > 0 && request.mode !== "delete") throw new Failure("usage", errors.join("\n"));
  return files.map((file, index) => (errors.length > 0 ? file : { ...file, ...settled[index] }));
}

function planApply(context: PlanContext, request: SyncRequest, allSteps: boolean): SyncPlan {
  const { catalog } = context;
  const { files, awaited, mayPrune, rankOf, releases, ...told } = syncSteps(context, request, allSteps);
  const unnamed = unnamedObjects(catalog, request);
  const prunable = request.mode === "prune" ? unnamed.prunable.filter(mayPrune) : [];
  const piped = prunable.filter((entry) => isPipedBeside(request, entry));
  const pruned = prunable.filter((entry) => !piped.includes(entry));
  refuseBlindPrune(catalog, request, pruned);

  const { after, notes, ...plan } = replaceObjects(context, { ...request, files }, pruned, "not named in this sync");
  const inOrder = plan.changes.toSorted((a, b) => rankOf(a.declaration) - rankOf(b.declaration));
  const changes = inOrder.map((change): ObjectChange => {
    const hook = awaited.get(keyOf(change.declaration));
    const runsAnew = hook && change.before && change.before.declaration.run !== change.declaration.run;
    return runsAnew
      ? { ...change, hook, action: "update", reason: change.reason ?? "it runs again" }
      : { ...change, hook };
  });
  refuseRemovalsBehindLinks(
    request,
    changes.flatMap(({ before, after }) => (before && !after ? before.source.origin : [])),
  );
  const pipedNotes = piped.map(
    ({ declaration }) => `${describeObject(declaration)} is not pruned, since it came from stdin`,
  );
  return {
    ...plan,
    ...told,
    after,
    changes,
    notes: [...told.notes, ...notes, ...pipedNotes, ...leftBehindNotes(request, unnamed)],
    apps: appUpdates(context, request, { after, changes, releases, command: "sync" }),
  };
}

function planReturn(context: PlanContext, request: SyncRequest): SyncPlan {
  const rollback = planRollback(context, request, context.engineImages);
  const { revision, files, removed, notes } = rollback;
  const plan = replaceObjects(context, { ...request, files }, removed, `not in revision ${revision.number}`);
  refuseLostClaims(rollback, plan.changes);
  const changes = plan.changes.map((change): ObjectChange => {
    const { declaration, action, before, after } = change;
    if (!after) return change;
    const { pinnedImages = {} } = declaration;
    const offImages = context.podsOffImages(after, pinnedImages);
    // An image that is pinned already is no change, though an earlier rollback may still have pods to replace.
    const moved = Object.entries(pinnedImages).filter(
      ([name, image]) =>
        image.id !== before?.declaration.pinnedImages?.[name]?.id &&
        context.podsOffImages(after, { [name]: image }).length > 0,
    );
    if (action !== "unchanged" || moved.length === 0) return { ...change, offImages };
    const reason = moved.map(([name, { id }]) => `${name} goes back to ${id.slice(0, SHORT_ID)}`).join(", ");
    return { ...change, offImages, action: "update", reason };
  });
  const command = `rollback to ${revision.number}`;
  const releases = releasesAbandoned(context.catalog, (app) => app === request.app);
  const apps = appUpdates(context, request, {
    after: plan.after,
    changes,
    releases,
    command,
    restores: revision.number,
  });
  const result = { ...plan, changes, apps, notes: [...plan.notes, ...notes], rolledBackTo: revision.number };
  refuseWhatCannotRun(context, { ...request, files }, result);
  return result;
}

/** Stores the request's objects in place of their earlier definitions, and removes the `unwanted` that nothing needs. */
function replaceObjects(
  { catalog, outcomeOf }: PlanContext,
  request: SyncRequest,
  unwanted: Entry[],
  whyUnwanted: string,
): Omit<SyncPlan, "apps"> {
  const given = request.files.map(asContents);
  const followed = request.dryRun ? previewFollowed(catalog, given, request) : leaveFollowed(catalog, given);
  const named = new Map(given.flatMap(definitionsOf).map(({ key, declaration }) => [key, declaration]));
  const without = (keys: Set<string>): Catalog => {
    const kept = catalog.contents.flatMap((contents) =>
      catalog.follows(contents.source)
        ? followed.remainderOf(contents)
        : keepDeclarations(contents, (one) => !named.has(keyOf(one)) && !keys.has(keyOf(one))),
    );
    return catalog.preview(mergeBySource([...kept, ...followed.additions]));
  };

  const leaving = new Set(unwanted.map(({ key }) => key));
  let after = without(leaving);
  const hasEnded = ({ key, declaration }: Entry): boolean =>
    !named.has(key) && (outcomeOf(declaration) ?? "running") !== "running";
  const staying =
    unwanted.length > 0 ? [...after.entries.values()].filter((entry) => entry.template && !hasEnded(entry)) : [];
  const withAll = unwanted.length > 0 ? without(new Set()) : after;
  const notes = [...followed.notes];
  for (const entry of unwanted) {
    const user = userOf(entry, staying, withAll);
    if (!user) continue;
    leaving.delete(entry.key);
    notes.push(
      `${describeObject(entry.declaration)} is ${whyUnwanted}, but stays while ${describeObject(user.declaration)} needs it`,
    );
  }
  if (leaving.size < unwanted.length) after = without(leaving);

  const applied = [...named].map(([key, one]) => changeOf(one, catalog.entries.get(key), after.entries.get(key)));
  const removed = [...catalog.entries.values()]
    .filter((entry) => !isSystem(entry) && !isDeclared(after, entry.key))
    .map((before): ObjectChange => {
      const reason = catalog.follows(before.source) ? `no longer in ${before.source.origin}` : whyUnwanted;
      return { action: "delete", reason, declaration: before.declaration, before };
    });
  return { after, changes: [...applied, ...removed], notes, previewsFollowed: followed.isPreview };
}

function planDelete(context: PlanContext, request: SyncRequest): SyncPlan {
  const { catalog } = context;
  // A hook that is skipped may have been applied by an earlier podwright.
  const apps = new Set([undefined, ...declarationsIn(request.files).map(({ app }) => app)]);
  const skipped = request.files
    .flatMap(({ skippedHooks = [] }) => skippedHooks)
    .filter((hook) => {
      const stored = catalog.entries.get(keyOf(hook));
      return stored && apps.has(stored.declaration.app);
    });
  const declarations =
    request.files.length > 0 ? [...declarationsIn(request.files), ...skipped] : objectsOfApp(catalog, request);
  refuseToRemoveFollowed(catalog, declarations);
  refuseToRemoveSystemObjects(catalog, declarations);
  const named = new Map(declarations.map((declaration) => [keyOf(declaration), declaration]));
  const after = catalog.preview(
    catalog.contents.flatMap((one) =>
      catalog.follows(one.source) ? [one] : keepDeclarations(one, (declaration) => !named.has(keyOf(declaration))),
    ),
  );
  const changes = [...named].map(([key, declaration]): ObjectChange => {
    const before = catalog.entries.get(key);
    return before && !isDeclared(after, key)
      ? { action: "delete", declaration, before }
      : { action: "absent", declaration };
  });
  const losesData = (claim: ObjectName): boolean =>
    !!request.volumes && named.has(objectKey("PersistentVolumeClaim", claim));
  const history = { ...context, hasData: (claim: ObjectName) => !losesData(claim) && context.hasData(claim) };
  const releases = releasesAbandoned(catalog, (app, namespace) =>
    entriesOfApp(after, app).every(({ declaration }) => declaration.namespace !== namespace),
  );
  return {
    after,
    changes,
    notes: [],
    apps: appUpdates(history, request, { after, changes, releases, command: "sync --delete" }),
  };
}

/** A sync may still be waiting for a hook. Its next step must not undo a rollback or a deletion that has come meanwhile. */
function releasesAbandoned(
  catalog: Catalog,
  isChosen: (app: string, namespace: string) => boolean,
): Applied["releases"] {
  return new Map(
    [...catalog.apps].map(([name, app]) => [name, abandonReleases(app, (namespace) => isChosen(name, namespace))]),
  );
}

/** Lists an app's objects for `--delete --app`, and the claims that it has removed earlier, whose data `--volumes` takes too. */
function objectsOfApp(catalog: Catalog, { app = "", namespace: only }: SyncRequest): Declaration[] {
  const claims = (catalog.apps.get(app)?.keptClaims ?? []).map((claim) => {
    const [namespace = "", name = ""] = claim.split("/");
    return { kind: "PersistentVolumeClaim", namespace, name, line: 1 };
  });
  const own = declarationsIn(catalog.contents).filter(
    (one) => one.app === app && (catalog.entries.get(keyOf(one))?.declaration ?? one).app === app,
  );
  return [...own, ...claims].filter(({ namespace }) => only === undefined || namespace === only);
}

/** A system part may take the name of an object that the user removes. */
function isDeclared({ entries }: Catalog, key: string): boolean {
  const entry = entries.get(key);
  return entry !== undefined && !isSystem(entry);
}

function changeOf(declaration: Declaration, before: Entry | undefined, after: Entry | undefined): ObjectChange {
  if (!before || isSystem(before)) return { action: "create", reason: "it does not exist yet", declaration, after };
  const reason = describeEdit(before.declaration, declaration) || undefined;
  return { action: reason ? "update" : "unchanged", reason, declaration, before, after };
}

function asContents({ origin, declarations }: SyncFile): Contents {
  return { source: { kind: "sync", origin }, declarations };
}

function mergeBySource(parts: Contents[]): Contents[] {
  return [...Map.groupBy(parts, ({ source }) => sourceKey(source)).values()].flatMap((same) =>
    same[0] ? { source: same[0].source, declarations: declarationsIn(same) } : [],
  );
}
