import type { NodeObject } from "../model/manifest";
import { type Definition, type Entry, objectKey } from "./entry";
import { namePods, type Previous } from "./pod-names";

/**
 * A SystemPart is something that podwright runs for itself, such as the front door. Its objects follow from the user's
 * and are never stored, so every process and every dry run arrives at the same ones.
 */
export interface SystemPart<Objects> {
  /** The name is the `origin` of its objects' source. */
  name: string;
  /** A sync that names such an object waits until the part is ready. */
  serves(object: NodeObject, declared: Objects): boolean;
  /**
   * Returns the part's objects, or none while nothing needs it. `declared` has only the user's objects. In the preview of a
   * change, `replaced` has the entries that are still in force.
   */
  objects(declared: Objects, replaced?: Map<string, Entry>): NodeObject[];
}

/** Returns the entries of the parts that are needed. A part gives way, whole, to a user's object with one of its names. */
export function systemEntries<Objects extends { entries: Map<string, Entry> }>(
  parts: SystemPart<Objects>[],
  declared: Objects,
  before: Previous,
  replaced?: Map<string, Entry>,
): Entry[] {
  const isTaken = ({ key, object: { metadata } }: Definition): boolean =>
    declared.entries.has(key) ||
    declared.entries
      .values()
      .some(
        ({ podPrefix, declaration }) => podPrefix === metadata.name && declaration.namespace === metadata.namespace,
      );
  return parts.flatMap((part) => {
    const definitions = part.objects(declared, replaced).map((object): Definition => {
      const { kind, metadata } = object;
      const declaration = { kind, namespace: metadata.namespace, name: metadata.name, line: 1, object };
      return { key: objectKey(kind, metadata), object, source: { kind: "system", origin: part.name }, declaration };
    });
    return definitions.some(isTaken) ? [] : [...namePods(definitions, before).entries.values()];
  });
}
