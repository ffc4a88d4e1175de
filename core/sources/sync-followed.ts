import { basename, relative } from "node:path";
import { Failure } from "../lib/errors";
import { objectLabel } from "../manifests/kinds";
import type { Declaration, Source } from "../model/manifest";
import type { SyncRequest } from "../model/sync";
import type { Catalog } from "./catalog";
import { isUnder } from "./manifest-files";
import { type Contents, type Entry, keepDeclarations, overlapFinder, placeOf } from "./precedence";
import { keptHooks } from "./skipped-hooks";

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
      if (!isSame(followed, declaration)) throw followedFailure(declaration, followed, "Edit it there.");
      staying.add(followed.source.origin);
      return false;
    }),
  );
  return { additions, remainderOf: (contents) => [contents], notes: [...staying].map(stayNote) };
}

/** A dry run tells what the agent would do if the followed files held the same. */
export function previewFollowed(catalog: Catalog, given: Contents[], request: SyncRequest): FollowedPlan {
  const declarations = given.flatMap((contents) => contents.declarations);
  const overlapOf = overlapFinder(declarations);
  const replaced = new Set(replacedSources(catalog, request));
  const skippedHooks = request.files.flatMap((file) => file.skippedHooks ?? []);
  const remainderOf = (contents: Contents): Contents[] => {
    const staying = replaced.has(contents.source)
      ? keptHooks(skippedHooks, contents.declarations)
      : contents.declarations;
    return keepDeclarations({ ...contents, declarations: staying }, (declaration) => !overlapOf(declaration));
  };
  const notes = catalog.contents
    .filter(({ source }) => catalog.follows(source))
    .flatMap((contents) => {
      const { origin } = contents.source;
      const remainder = new Set(remainderOf(contents).flatMap((one) => one.declarations));
      const touched = contents.declarations.filter((declaration) => !remainder.has(declaration));
      if (touched.length === 0) return [];
      return touched.every((declaration) => isSame({ declaration }, overlapOf(declaration)))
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

/** Where a followed source defines the same thing. A claim only counts when it is what was declared. */
function followedEntry(catalog: Catalog, declaration: Declaration): Entry | undefined {
  const overlapOf = overlapFinder([declaration]);
  return [...catalog.entries.values()].find((entry) => overlapOf(entry.declaration) && catalog.follows(entry.source));
}

function isSame({ declaration }: Pick<Entry, "declaration">, other: Declaration | undefined): boolean {
  return Bun.deepEquals(declaration.objects, other?.objects);
}

function followedFailure(declaration: Declaration, followed: Entry, wayOut: string): Failure {
  const subject = objectLabel(declaration.kind, declaration);
  return new Failure("failed", `${subject} comes from ${placeOf(followed)}, which the agent follows. ${wayOut}`);
}

function stayNote(origin: string): string {
  return `what is in ${origin} stays with it, since the agent follows it`;
}

/**
 * The followed files that those of a dry run are another version of, as another checkout is. A file stands for the one
 * with its name and an object of its own, and its folder for that one's folder.
 */
function replacedSources(catalog: Catalog, { files, folders = [] }: SyncRequest): Source[] {
  const followed = catalog.contents.filter(({ source }) => source.kind === "file" && catalog.follows(source));
  const byName = Map.groupBy(followed, ({ source }) => basename(source.origin));
  const twins = files.flatMap(({ origin, declarations }) => {
    const overlapOf = overlapFinder(declarations);
    const isTwin = (one: Contents): boolean => one.source.origin === origin || one.declarations.some(overlapOf);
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
