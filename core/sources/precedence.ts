import { type Diagnostic, type NodeObject, type Source, whereIs } from "../model/manifest";
import { isSameObject } from "./differences";
import {
  type Contents,
  type Definition,
  definitionsOf,
  describeObject,
  type Entry,
  keepDeclarations,
  keyOf,
  placeOf,
  sourceKey,
} from "./entry";
import { namePods, type Previous } from "./pod-names";

export interface Resolution {
  /** By `objectKey`: the definition in force. */
  entries: Map<string, Entry>;
  /** Objects that are defined twice. */
  clashes: Diagnostic[];
  podNameClashes: Diagnostic[];
}

/** A claim is only a name for its data, and a Namespace only labels, so any number of manifests may declare them. */
export function isExclusive({ kind }: NodeObject): boolean {
  return kind !== "PersistentVolumeClaim" && kind !== "Namespace";
}

/** Picks one definition of each object. The one that was in force `before` stays, also when its file was renamed. */
export function resolve(contents: Contents[], before: Previous): Resolution {
  const winners: Definition[] = [];
  const clashes: Diagnostic[] = [];
  const sorted = contents.toSorted((a, b) => (sourceKey(a.source) < sourceKey(b.source) ? -1 : 1));
  for (const [key, candidates] of Map.groupBy(sorted.flatMap(definitionsOf), ({ key }) => key)) {
    const last = before.get(key);
    const winner =
      candidates.find(({ source }) => last && sourceKey(source) === sourceKey(last.source)) ??
      candidates.find(({ object }) => Bun.deepEquals(object, last?.object)) ??
      candidates[0];
    if (!winner) continue;
    winners.push(winner);
    const wayOut =
      winner.source.kind === "sync" ? "Remove that one with `podwright sync --delete`" : "Remove or rename one";
    for (const { source, declaration } of candidates.filter((one) => one !== winner && isExclusive(one.object))) {
      const message = `${describeObject(declaration)} is also defined in ${placeOf(winner)}, which stays in force. ${wayOut}.`;
      clashes.push({ ...whereIs(source.origin, declaration), message });
    }
  }
  const named = namePods(winners, before);
  return { entries: named.entries, clashes, podNameClashes: named.clashes };
}

/**
 * A followed file takes over what no agent follows any more, and what was synced from the same file or with the same
 * content. So `sync` and then `run` on one folder is a handover and not a clash.
 */
export function handOver(contents: Contents[], follows: (source: Source) => boolean): Contents[] {
  const followed = contents.filter(({ source }) => follows(source)).flatMap(definitionsOf);
  const rivals = new Map(followed.map((definition) => [definition.key, definition]));
  return contents.flatMap((one) => {
    if (follows(one.source)) return [one];
    return keepDeclarations(one, (declaration) => {
      const rival = rivals.get(keyOf(declaration));
      if (!rival) return true;
      const same = rival.source.origin === one.source.origin || isSameObject(declaration, rival.declaration);
      return one.source.kind === "sync" && !same;
    });
  });
}
