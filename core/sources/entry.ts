import { objectLabel } from "../manifests/kinds";
import { type Declaration, type NodeObject, type ObjectRef, type Source, whereIs } from "../model/manifest";
import { fullName, type ObjectName, type Pod } from "../model/pod";

/** What one file, URL or sync declares. */
export interface Contents {
  source: Source;
  declarations: Declaration[];
}

/** An object, and where it was declared. */
export interface Definition {
  /** As `objectKey` gives it. */
  key: string;
  object: NodeObject;
  source: Source;
  declaration: Declaration;
}

/** The definition of an object that is in force, with the pods that it stands for. */
export interface Entry extends Definition {
  /** A Pod itself, or the pods that a workload's manifest asks for. A CronJob has none but those of its runs. */
  pods: Pod[];
  /** A Pod itself, or what `templatePodOf` makes of a workload. */
  template?: Pod;
  /** How the names of a workload's pods begin. It is the workload's name, unless other pods had that first. */
  podPrefix?: string;
}

export function sourceKey({ kind, origin }: Source): string {
  return `${kind}:${origin}`;
}

export function objectKey(kind: string, name: ObjectName): string {
  return `${kind}/${fullName(name)}`;
}

export function keyOf(ref: ObjectRef): string {
  return objectKey(ref.kind, ref);
}

export function declarationsIn(contents: Pick<Contents, "declarations">[]): Declaration[] {
  return contents.flatMap(({ declarations }) => declarations);
}

export function definitionsOf({ source, declarations }: Contents): Definition[] {
  return declarations.flatMap((declaration) =>
    declaration.object ? { key: keyOf(declaration), object: declaration.object, source, declaration } : [],
  );
}

/** Returns a function that finds an object among these declarations. */
export function finderOf(declarations: Declaration[]): (ref: ObjectRef) => Declaration | undefined {
  const byKey = new Map(declarations.map((declaration) => [keyOf(declaration), declaration]));
  return (ref) => byKey.get(keyOf(ref));
}

/** Keeps the declarations that pass. Contents left with none are dropped. */
export function keepDeclarations(contents: Contents, keep: (declaration: Declaration) => boolean): Contents[] {
  const declarations = contents.declarations.filter(keep);
  return declarations.length > 0 ? [{ source: contents.source, declarations }] : [];
}

export function describeObject(ref: ObjectRef): string {
  return objectLabel(ref.kind, ref);
}

export function placeOf({ source, declaration }: Pick<Definition, "source" | "declaration">): string {
  const { origin, line } = whereIs(source.origin, declaration);
  return `${origin}:${line}`;
}
