import type { App, AppUpdate, Revision, RevisionContents } from "../model/app";
import type { ImagesByName } from "../model/exact-image";
import type { Declaration } from "../model/manifest";
import type { ObjectName } from "../model/pod";
import { workloadLabel } from "../model/workload";
import type { Catalog } from "../sources/catalog";
import { type Entry, keyOf } from "../sources/entry";
import { runsToEnd } from "./release";

const REVISIONS_KEPT = 10;
const MOST_NAMED = 3;

export interface History {
  catalog: Catalog;
  now: number;
  /** Returns the images that the pods of a workload or Pod run, as it is declared now. */
  imagesOf(entry: Entry): ImagesByName;
  hasData(claim: ObjectName): boolean;
}

export type DataFacts = Pick<History, "catalog" | "hasData">;

export interface AppChange extends Pick<Revision, "onlyJobs" | "restores"> {
  /** The app has this record apart from its revisions. */
  app: App;
  /** The catalog is left like this. */
  after: Catalog;
  /** These objects existed in no app or in another, and now count as this one's. */
  joined: Entry[];
  /** This is the new revision's cause. Without one, no revision is made. */
  cause?: string;
}

export function entriesOfApp(catalog: Catalog, app: string): Entry[] {
  return [...catalog.entries.values()].filter(({ declaration }) => declaration.app === app);
}

/** A revision leaves out Jobs and Pods that run to an end, since a rollback must not run them again. */
export function isInRevisions(declaration: Declaration): boolean {
  return !runsToEnd(declaration);
}

export function forgetApp({ name, revisions }: App): AppUpdate {
  return { name, revisions: revisions.map(({ number }) => [number, undefined]) };
}

/** recordChange returns what to store of an app after a change: its record, a new revision, and those that go. */
export function recordChange({ catalog, now, imagesOf }: History, change: AppChange): AppUpdate {
  const { app, after, cause, onlyJobs, restores } = change;
  // A file may edit the objects that came from it. So a rollback must not return an object to another app's file.
  const joined = change.joined.map((entry) => ({ ...entry, source: (after.entries.get(entry.key) ?? entry).source }));
  const { name } = app;
  if (entriesOfApp(after, name).length === 0 && !app.keptClaims) return forgetApp(app);
  const before = [...entriesOfApp(catalog, name), ...joined];
  const contents = new Map<number, RevisionContents | undefined>();
  let revisions = app.revisions;

  if (revisions.length === 0 && before.some(({ declaration }) => isInRevisions(declaration) && !declaration.hook)) {
    revisions = [{ number: 1, at: now, cause: "as it was found", images: {} }];
    contents.set(1, contentsOf(before, name));
  } else if (joined.length > 0) {
    // They ran all along, so a rollback must not take them for newer than its revision, and remove them.
    for (const { number } of revisions) contents.set(number, withMissing(catalog.revision(name, number), joined, name));
  }
  if (!cause) return { name, app: { ...app, revisions }, revisions: [...contents] };
  const ran = Object.fromEntries(before.flatMap((entry) => entryImages(entry, imagesOf)));
  revisions = revisions.map((one) => (one === revisions.at(-1) ? { ...one, images: { ...one.images, ...ran } } : one));
  const next = withRevision({ ...app, revisions }, { at: now, cause, onlyJobs, restores }, entriesOfApp(after, name));
  return { ...next, revisions: [...new Map([...contents, ...next.revisions])] };
}

/** withRevision adds a revision that has these objects to an app, and drops the oldest if there are too many. */
export function withRevision(app: App, made: Omit<Revision, "number" | "images">, entries: Entry[]): AppUpdate {
  const number = (app.revisions.at(-1)?.number ?? 0) + 1;
  const images = Object.fromEntries(entries.flatMap((entry) => entryImages(entry, () => ({}))));
  const revisions = [...app.revisions, { ...made, number, images }];
  const dropped = forgetApp({ ...app, revisions: revisions.slice(0, -REVISIONS_KEPT) }).revisions;
  return {
    name: app.name,
    app: { ...app, revisions: revisions.slice(-REVISIONS_KEPT) },
    revisions: [[number, contentsOf(entries, app.name)], ...dropped],
  };
}

/** A pinned image counts for more than one that runs, since the rollback that chose it may not have ended. */
function entryImages(entry: Entry, imagesOf: History["imagesOf"]): [string, ImagesByName][] {
  const images = isInRevisions(entry.declaration) ? { ...imagesOf(entry), ...entry.declaration.pinnedImages } : {};
  return Object.keys(images).length > 0 ? [[entry.key, images]] : [];
}

function contentsOf(entries: Entry[], app: string): RevisionContents {
  const kept = entries.filter(({ declaration }) => isInRevisions(declaration));
  return [...Map.groupBy(kept, ({ source }) => source.origin)].map(([origin, own]) => ({
    source: { kind: "sync", origin },
    declarations: own.map(({ declaration }) => ({ ...declaration, app, pinnedImages: undefined })),
  }));
}

function withMissing(stored: RevisionContents | undefined, joined: Entry[], app: string): RevisionContents | undefined {
  const known = new Set(stored?.flatMap(({ declarations }) => declarations.map(keyOf)));
  return (
    stored && [
      ...stored,
      ...contentsOf(
        joined.filter(({ key }) => !known.has(key)),
        app,
      ),
    ]
  );
}

/** describeCause sums up a change for the history: `sync: deployment/web updated, service/web created`. */
export function describeCause(command: string, changes: { declaration: Declaration; action: string }[]): string {
  const named = changes
    .slice(0, MOST_NAMED)
    .map(({ declaration, action }) => `${workloadLabel({ kind: declaration.kind, metadata: declaration })} ${action}`);
  const more = changes.length > MOST_NAMED ? ` and ${changes.length - MOST_NAMED} more` : "";
  return named.length > 0 ? `${command}: ${named.join(", ")}${more}` : command;
}

/** keptClaimsAfter lists the claims that an app has removed and whose data stays. That data is still the app's own. */
export function keptClaimsAfter({ catalog, hasData }: DataFacts, after: Catalog, app: App): string[] | undefined {
  const had = [...catalog.claims].filter(([, { entry }]) => entry.declaration.app === app.name).map(([name]) => name);
  const kept = [...new Set([...(app.keptClaims ?? []), ...had])].filter((claim) => {
    const [namespace = "", name = ""] = claim.split("/");
    return !after.claims.has(claim) && hasData({ namespace, name });
  });
  return kept.length > 0 ? kept : undefined;
}

/** Returns the IDs of the images that a rollback could ask for. */
export function imagesOfRevisions(catalog: Catalog): string[] {
  const ofRevisions = [...catalog.apps.values()].flatMap(({ revisions }) =>
    revisions.flatMap(({ images }) => Object.values(images)),
  );
  const pinned = [...catalog.entries.values()].map(({ declaration }) => declaration.pinnedImages ?? {});
  return [...ofRevisions, ...pinned].flatMap((images) => Object.values(images).map(({ id }) => id));
}
