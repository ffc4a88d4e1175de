import { type Diagnostic, whereIs } from "../model/manifest";
import { ROUTE_KINDS, type RouteConflict } from "../model/route";
import type { Catalog } from "../sources/catalog";
import { type Contents, declarationsIn, describeObject, keyOf } from "../sources/entry";

/** RouteConflicts finds the routes that would have another app's host and path, if the catalog became `after`. */
export type RouteConflicts = (after: Catalog) => RouteConflict[];

/**
 * filesTakingRoutes finds the followed files that would take a host and path from another app. A file that is refused
 * keeps its stored routes, which may in turn stand in another file's way. So the search goes on until it finds no more.
 */
export function filesTakingRoutes(
  catalog: Catalog,
  files: Contents[],
  alreadyRefused: ReadonlySet<Contents>,
  conflictsIn: RouteConflicts,
): [Contents, Diagnostic][] {
  if (!declarationsIn(files).some(({ kind }) => ROUTE_KINDS.includes(kind))) return [];
  const others = catalog.contents.filter(({ source }) => !catalog.follows(source));
  const accepted = files.filter((file) => !alreadyRefused.has(file));
  const kept = [...alreadyRefused].flatMap(({ source }) => catalog.contentsOf(source) ?? []);
  const conflicts = conflictsIn(catalog.preview([...others, ...kept, ...accepted]));
  const found = accepted.flatMap((file) =>
    conflicts.flatMap(({ owner, message }): [Contents, Diagnostic][] => {
      const found = file.declarations.find((one) => keyOf(one) === keyOf(owner));
      if (!found) return [];
      return [[file, { ...whereIs(file.source.origin, found), message: `${describeObject(owner)}: ${message}` }]];
    }),
  );
  if (found.length === 0) return [];
  const refused = new Set([...alreadyRefused, ...found.map(([file]) => file)]);
  return [...found, ...filesTakingRoutes(catalog, files, refused, conflictsIn)];
}
