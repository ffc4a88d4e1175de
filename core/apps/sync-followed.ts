import { basename, relative } from "node:path";
import { Failure } from "../lib/errors";
import type { Declaration, Source } from "../model/manifest";
import type { SyncRequest } from "../model/sync";
import type { Catalog } from "../sources/catalog";
import { isSameObject } from "../sources/differences";
import {
  type Contents,
  declarationsIn,
  describeObject,
  type Entry,
  finderOf,
  keepDeclarations,
  keyOf,
  placeOf,
} from "../sources/entry";
import { isUnder } from "../sources/manifest-files";
import { keptHooks } from "../sources/skipped-hooks";

/** How a sync meets the sources that the agent follows. */
export interface FollowedPlan {
  /** What the sync adds to the catalog. */
  additions: Contents[];
  remainderOf(followed: Contents): Contents[];
  notes: string[];
  isPreview?: boolean;
}

/** A sync changes nothing that is followed: the agent would put it back. */
export function leaveFollowed(catalog: Catalog, given: Contents[]): FollowedPlan {
  const staying = new Set<string>();
  const additions = given.flatMap((contents) =>
    keepDeclarations(contents, (declaration) => {
      const followed = followedEntry(catalog, declaration);
      if (!followed) return true;
      if (!isSameObject(followed.declaration, declaration))
        throw followedFailure(declaration, followed, "Edit it there.");
      staying.add(followed.source.origin);
      return false;
    }),
  );
  return { additions, remainderOf: (contents) => [contents], notes: [...staying].map(stayNote) };
}

/** A dry run tells what the agent would do if the followed files held the same. */
export function previewFollowed(catalog: Catalog, given: Contents[], request: SyncRequest): FollowedPlan {
  const findGiven = finderOf(declarationsIn(given));
  const replaced = new Set(replacedSources(catalog, request));
  const skippedHooks = request.files.flatMap((file) => file.skippedHooks ?? []);
  const remainderOf = (contents: Contents): Contents[] => {
    const staying = replaced.has(contents.source)
      ? keptHooks(skippedHooks, contents.declarations)
      : contents.declarations;
    return keepDeclarations({ ...contents, declarations: staying }, (declaration) => !findGiven(declaration));
  };
  const isUnchanged = (declaration: Declaration): boolean => {
    const next = findGiven(declaration);
    return next !== undefined && isSameObject(declaration, next);
  };
  const notes = catalog.contents
    .filter(({ source }) => catalog.follows(source))
    .flatMap((contents) => {
      const { origin } = contents.source;
      const remainder = new Set(remainderOf(contents).flatMap((one) => one.declarations));
      const touched = contents.declarations.filter((declaration) => !remainder.has(declaration));
      if (touched.length === 0) return [];
      return touched.every(isUnchanged)
        ? stayNote(origin)
        : `the agent follows ${origin}, so this is a preview: the change happens when you make it there`;
    });
  return { additions: given, remainderOf, notes, isPreview: notes.length > 0 };
}

export function refuseToRemoveFollowed(catalog: Catalog, declarations: Declaration[]): void {
  for (const declaration of declarations) {
    const followed = followedEntry(catalog, declaration);
    if (followed) throw followedFailure(declaration, followed, "Remove it there.");
  }
}

function followedEntry(catalog: Catalog, declaration: Declaration): Entry | undefined {
  const entry = catalog.entries.get(keyOf(declaration));
  return entry && catalog.follows(entry.source) ? entry : undefined;
}

function followedFailure(declaration: Declaration, followed: Entry, wayOut: string): Failure {
  const subject = describeObject(declaration);
  return new Failure("failed", `${subject} comes from ${placeOf(followed)}, which the agent follows. ${wayOut}`);
}

function stayNote(origin: string): string {
  return `what is in ${origin} stays with it, since the agent follows it`;
}

/**
 * Finds the followed files that a dry run's files would replace, as when they come from another checkout. A file replaces
 * the followed one that has the same name and an object in common. Its folder then replaces that file's folder.
 */
function replacedSources(catalog: Catalog, { files, folders = [] }: SyncRequest): Source[] {
  const followed = catalog.contents.filter(({ source }) => source.kind === "file" && catalog.follows(source));
  const byName = Map.groupBy(followed, ({ source }) => basename(source.origin));
  const twins = files.flatMap(({ origin, declarations }) => {
    const find = finderOf(declarations);
    const isTwin = (one: Contents): boolean => one.source.origin === origin || one.declarations.some(find);
    return (byName.get(basename(origin)) ?? []).filter(isTwin).map(({ source }) => ({ origin, twin: source.origin }));
  });
  const roots = folders.flatMap((folder) => [
    folder,
    ...twins.flatMap(({ origin, twin }) => {
      const tail = `/${relative(folder.path, origin)}`;
      if (!isUnder(folder, origin) || !twin.endsWith(tail)) return [];
      return { ...folder, path: twin.slice(0, -tail.length) || "/" };
    }),
  ]);
  return followed
    .map(({ source }) => source)
    .filter(({ origin }) => twins.some(({ twin }) => twin === origin) || roots.some((root) => isUnder(root, origin)));
}
