import { objectLabel } from "../manifests/kinds";
import type { Declaration, Diagnostic, NodeObject, Source } from "../model/manifest";
import { fullName, type ObjectName } from "../model/pod";
import { isWorkload } from "../model/workload";

/** What one file, URL or sync declares. */
export interface Contents {
  source: Source;
  declarations: Declaration[];
}

/** An object, and where it was declared. */
export interface Entry {
  object: NodeObject;
  source: Source;
  declaration: Declaration;
}

export interface Resolution {
  /** By `objectKey`: the definition in force. */
  entries: Map<string, Entry>;
  clashes: Diagnostic[];
}

export function sourceKey({ kind, origin }: Source): string {
  return `${kind}:${origin}`;
}

export function objectKey(kind: string, name: ObjectName): string {
  return `${kind}/${fullName(name)}`;
}

export function keyOf({ kind, metadata }: NodeObject): string {
  return objectKey(kind, metadata);
}

export function entriesOf({ source, declarations }: Contents): Entry[] {
  return declarations.flatMap((declaration) => declaration.objects.map((object) => ({ object, source, declaration })));
}

/** A claim is only a name for its data, so any number of manifests may declare it. */
export function isExclusive({ kind }: NodeObject): boolean {
  return kind !== "PersistentVolumeClaim";
}

export function describeObject({ kind, metadata }: NodeObject): string {
  return objectLabel(kind, metadata);
}

export function placeOf({ source, declaration }: Entry): string {
  return `${source.origin}:${declaration.line}`;
}

/** Picks one definition of each object. The one in force stays, also when its file was renamed. */
export function resolve(contents: Contents[], before: Map<string, Entry>): Resolution {
  const entries = new Map<string, Entry>();
  const clashes = new Map<Declaration, Diagnostic>();
  const sorted = contents.toSorted((a, b) => (sourceKey(a.source) < sourceKey(b.source) ? -1 : 1));
  for (const [key, candidates] of Map.groupBy(sorted.flatMap(entriesOf), ({ object }) => keyOf(object))) {
    const last = before.get(key);
    const winner =
      candidates.find(({ source }) => last && sourceKey(source) === sourceKey(last.source)) ??
      candidates.find(({ object }) => Bun.deepEquals(object, last?.object)) ??
      candidates[0];
    if (!winner) continue;
    entries.set(key, winner);
    const wayOut =
      winner.source.kind === "sync" ? "Remove that one with `podwright sync --delete`" : "Remove or rename one";
    for (const loser of candidates.filter((entry) => entry !== winner && isExclusive(entry.object))) {
      const message = `${describeObject(loser.object)} is also defined in ${placeOf(winner)}, which stays in force. ${wayOut}.`;
      // The first stands for the declaration: a workload comes before its pods.
      if (!clashes.has(loser.declaration))
        clashes.set(loser.declaration, { origin: loser.source.origin, line: loser.declaration.line, message });
    }
  }
  return { entries, clashes: [...clashes.values()] };
}

/** Finds which of some declarations another one stands in the way of: by its own name, or by a pod's. */
export function overlapFinder(declarations: Declaration[]): (other: Declaration) => Declaration | undefined {
  const keysOf = (declaration: Declaration): string[] => [
    objectKey(declaration.kind, declaration),
    ...declaration.objects.filter(isExclusive).map(keyOf),
  ];
  const byKey = new Map(
    declarations.flatMap((declaration) => keysOf(declaration).map((key) => [key, declaration] as const)),
  );
  return (other) =>
    keysOf(other)
      .map((key) => byKey.get(key))
      .find(Boolean);
}

/** Keeps the declarations that pass. Contents left with none are dropped. */
export function keepDeclarations(contents: Contents, keep: (declaration: Declaration) => boolean): Contents[] {
  const declarations = contents.declarations.filter(keep);
  return declarations.length > 0 ? [{ source: contents.source, declarations }] : [];
}

/**
 * A followed file takes over what no agent follows any more, and what was synced from the same file or with the same
 * content. So `sync` and then `run` on one folder is a handover and not a clash.
 */
export function handOver(contents: Contents[], follows: (source: Source) => boolean): Contents[] {
  const followed = contents.filter(({ source }) => follows(source));
  const origins = new Map(
    followed.flatMap(({ source, declarations }) => declarations.map((one) => [one, source.origin] as const)),
  );
  const overlapOf = overlapFinder([...origins.keys()]);
  return contents.flatMap((one) => {
    if (follows(one.source)) return [one];
    return keepDeclarations(one, (declaration) => {
      const rival = overlapOf(declaration);
      if (!rival) return true;
      const same = origins.get(rival) === one.source.origin || Bun.deepEquals(contentOf(rival), contentOf(declaration));
      return one.source.kind === "sync" && !same;
    });
  });
}

/** What it runs. How that is rolled out does not count: a workload that was synced under format 1 does not know. */
function contentOf({ objects }: Declaration): NodeObject[] {
  return objects.filter((object) => !isWorkload(object) || object.kind === "CronJob");
}
