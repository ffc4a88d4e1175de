import type { Declaration } from "../model/manifest";
import { STDIN, type SyncRequest } from "../model/sync";
import type { Catalog } from "../sources/catalog";
import { declarationsIn, type Entry, keyOf, placeOf } from "../sources/entry";

/**
 * Apps that share a namespace often each declare it, and that is no conflict. withOwnNamespaces leaves a Namespace to the
 * app that has it, and makes one declaration of those that a request repeats.
 */
export function withOwnNamespaces(
  catalog: Catalog,
  request: SyncRequest,
): { request: SyncRequest; warnings: string[] } {
  const given = declarationsIn(request.files).filter(({ kind, object }) => kind === "Namespace" && object);
  if (given.length === 0) return { request, warnings: [] };
  const byName = Map.groupBy(given, ({ name }) => name);
  const warnings: string[] = [];
  const files = request.files.map((file) => {
    const declarations = file.declarations.flatMap((declaration) => {
      const same = given.includes(declaration) ? byName.get(declaration.name) : undefined;
      if (!same) return declaration;
      if (declaration !== same[0]) return [];
      const merged = withLabelsOf(same, declaration);
      const stored = catalog.entries.get(keyOf(declaration));
      const isSameFile = stored?.source.origin === file.origin && file.origin !== STDIN;
      if (!stored || stored.declaration.app === declaration.app || isSameFile || request.takeOver) return merged;
      if (request.mode !== "delete") warnings.push(...unappliedLabels(merged, stored));
      return [];
    });
    return { ...file, declarations };
  });
  return { request: { ...request, files }, warnings };
}

function withLabelsOf(all: Declaration[], declaration: Declaration): Declaration {
  const { object } = declaration;
  if (all.length === 1 || object?.kind !== "Namespace") return declaration;
  const labels = Object.assign({}, ...all.map((one) => one.object?.metadata.labels));
  return { ...declaration, object: { ...object, metadata: { ...object.metadata, labels } } };
}

function unappliedLabels({ name, object }: Declaration, stored: Entry): string[] {
  const lacking = Object.entries(object?.metadata.labels ?? {})
    .filter(([key, value]) => stored.object.metadata.labels?.[key] !== value)
    .map(([key, value]) => `${key}=${value}`);
  if (lacking.length === 0) return [];
  const owner = `belongs to the app ${stored.declaration.app}`;
  return [`Namespace ${name} ${owner}, so it does not get ${lacking.join(", ")}. Add that in ${placeOf(stored)}`];
}
