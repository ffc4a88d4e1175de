import type { App, AppUpdate } from "../model/app";
import type { SyncRequest } from "../model/sync";
import type { Catalog } from "../sources/catalog";
import { isForPart, namedApps, projectOfApp } from "./ownership";
import type { ObjectChange } from "./plan";
import { describeCause, entriesOfApp, type History, isInRevisions, keptClaimsAfter, recordChange } from "./revisions";

const PAST_TENSE = { create: "created", update: "updated", delete: "deleted", unchanged: "moved away", absent: "" };

export interface Applied {
  after: Catalog;
  changes: ObjectChange[];
  /** By app: the state of its releases after this step. */
  releases?: Map<string, App["releases"]>;
  /** This begins the cause of each new revision. */
  command: string;
  /** The command is a rollback to the revision with this number. */
  restores?: number;
}

/** appUpdates returns what a sync stores of each app that it touches: a revision, a release's step, the data that it leaves. */
export function appUpdates(history: History, request: SyncRequest, applied: Applied): AppUpdate[] {
  const { catalog } = history;
  const { after, releases, command, restores } = applied;
  const changes = applied.changes.filter(({ before }) => !before || !catalog.follows(before.source));
  const [firstApp] = namedApps(request);
  // An object that formats 1 and 2 stored has no app. If it is removed, the app that removed it can bring it back.
  const appOf = ({ before, after }: ObjectChange): string | undefined =>
    after?.declaration.app ?? (before && (before.declaration.app ?? (request.mode === "prune" ? firstApp : undefined)));
  const touched = new Set(changes.flatMap((change) => [appOf(change), change.before?.declaration.app]));
  const names = new Set([...touched, ...(releases?.keys() ?? []), ...catalog.apps.keys()]);

  return [...names].flatMap((name) => {
    if (name === undefined) return [];
    const known = catalog.apps.get(name) ?? { name, revisions: [] };
    const app: App = {
      ...known,
      project: projectAfter(request, known),
      folders: foldersAfter(request, known),
      keptClaims: keptClaimsAfter(history, after, known),
    };
    app.releases = releasesLeft(releases?.get(name) ?? known.releases, [catalog, known], [after, app]);
    if (!touched.has(name) && Bun.deepEquals(app, known)) return [];
    const own = changes.filter((change) => appOf(change) === name);
    const lost = changes.filter((change) => change.before?.declaration.app === name && appOf(change) !== name);
    const joined = own.flatMap(({ before }) => (before && before.declaration.app !== name ? before : []));
    const edits = [
      ...own.filter(({ action, declaration }) => action !== "unchanged" && !declaration.hook),
      ...lost.map((change) => ({ ...change, action: "unchanged" as const })),
    ];
    const summary = edits.map(({ declaration, action }) => ({ declaration, action: PAST_TENSE[action] }));
    const cause = edits.length > 0 ? describeCause(command, summary) : undefined;
    const onlyJobs = edits.every(({ declaration }) => !isInRevisions(declaration)) || undefined;
    const update = recordChange(history, { app, after, joined, cause, onlyJobs, restores });
    return update.revisions.length === 0 && Bun.deepEquals(update.app, catalog.apps.get(name)) ? [] : update;
  });
}

/** releasesLeft drops a release whose last object or data in its namespace goes, so that it is next installed anew. */
function releasesLeft(releases: App["releases"], before: [Catalog, App], after: [Catalog, App]): App["releases"] {
  const isIn = (namespace: string, [catalog, { name, keptClaims = [] }]: [Catalog, App]): boolean =>
    keptClaims.some((claim) => claim.startsWith(`${namespace}/`)) ||
    entriesOfApp(catalog, name).some(({ declaration }) => declaration.namespace === namespace);
  const left = Object.entries(releases ?? {}).filter(
    ([namespace]) => isIn(namespace, after) || !isIn(namespace, before),
  );
  return left.length > 0 ? Object.fromEntries(left) : undefined;
}

function foldersAfter(request: SyncRequest, app: App): App["folders"] {
  const { mode, folders = [] } = request;
  const isForWhole = mode !== "delete" && folders.length > 0 && namedApps(request).has(app.name);
  return isForWhole && !isForPart(request, app) ? folders.map(({ path }) => path) : app.folders;
}

/** An app's project is the last one that named it outright. A folder counts for more than where stdin was typed. */
function projectAfter(request: SyncRequest, { name, project }: App): App["project"] {
  const given = request.mode === "delete" ? undefined : projectOfApp(request, name);
  if (!given || !project) return project ?? given;
  return namedApps(request).has(name) && (project.piped || !given.piped) ? given : project;
}
