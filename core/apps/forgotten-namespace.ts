import { STDIN, type SyncRequest } from "../model/sync";
import type { Catalog } from "../sources/catalog";
import { declarationsIn, keyOf } from "../sources/entry";

/** forgottenNamespaceWarnings warns of a request with no -n whose objects exist only in one other namespace. */
export function forgottenNamespaceWarnings({ entries }: Catalog, request: SyncRequest): string[] {
  const { files, impliedNamespace: implied, mode } = request;
  const given = files.flatMap(({ origin, declarations }) =>
    declarations.filter(({ namespace }) => namespace === implied).map((declaration) => ({ origin, declaration })),
  );
  if (given.length === 0 || given.some(({ declaration }) => entries.has(keyOf(declaration)))) return [];
  const named = new Set(declarationsIn(files).map(keyOf));
  const others = Map.groupBy(
    entries.values().filter(({ key }) => !named.has(key)),
    ({ declaration: { kind, name } }) => `${kind}/${name}`,
  );
  const twins = given.flatMap(({ origin, declaration: { kind, name, app } }) =>
    (others.get(`${kind}/${name}`) ?? []).filter(
      ({ source, declaration }) => (app && declaration.app === app) || (source.origin === origin && origin !== STDIN),
    ),
  );
  const [only, ...more] = new Set(twins.map(({ declaration }) => declaration.namespace));
  if (!only || more.length > 0) return [];
  const effect = mode === "delete" ? "they stay" : `a second copy goes into ${implied}, with none of their data`;
  return [`these objects are in the namespace ${only}. Without -n, ${effect}. Did you mean -n ${only}?`];
}
