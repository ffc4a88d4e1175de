import { type Alias, isAlias, isMap, isScalar, type ParsedNode, type Scalar, type YAMLMap } from "yaml";
import { formatBytes } from "../../model/quantity";
import { ManifestError } from "../diagnostics";
import { MAX_ALIASED_VALUES, MAX_EXPANDED_BYTES } from "../limits";
import { resolvePlain, resolveTagged, type ScalarValue } from "./scalars";

export interface ScalarNode {
  kind: "scalar";
  line: number;
  value: ScalarValue;
  /** The text is as it was typed: `010`, not 8. */
  text: string;
  quoted: boolean;
}

export interface ListNode {
  kind: "list";
  line: number;
  items: Node[];
}

export interface MapNode {
  kind: "map";
  line: number;
  /** `respelt` means that the key is not what was typed, as `on` becomes `true`. */
  entries: Map<string, { line: number; node: Node; respelt: boolean }>;
  /** These keys had their value replaced at `line`, by the same key again or by a `<<` below it. */
  replaced: { key: string; firstLine: number; line: number; by: "repeat" | "merge" }[];
}

/** A Node is a value in a document, with its line, and with aliases and merge keys resolved. */
export type Node = ScalarNode | ListNode | MapNode;

export function isNull(node: Node): boolean {
  return node.kind === "scalar" && node.value === null;
}

export function nodeAt(node: Node | undefined, ...keys: string[]): Node | undefined {
  return keys.reduce((parent, key) => (parent?.kind === "map" ? parent.entries.get(key)?.node : undefined), node);
}

export function textAt(node: Node, ...keys: string[]): string | undefined {
  const value = nodeAt(node, ...keys);
  return value?.kind === "scalar" && value.value !== null ? value.text : undefined;
}

interface Weight {
  values: number;
  bytes: number;
}

/**
 * TreeBuilder builds the documents of one file. An alias shares its anchor's node, but counts as a copy for the limits.
 */
export class TreeBuilder {
  readonly #anchors = new Map<string, Weight & { node: Node }>();
  readonly #total: Weight = { values: 0, bytes: 0 };
  #aliasedValues = 0;

  constructor(
    private readonly lineAt: (offset: number) => number,
    private readonly lossy: boolean,
  ) {}

  document(contents: ParsedNode | null): Node {
    this.#anchors.clear();
    return this.#node(contents, 1);
  }

  #node(source: ParsedNode | null, parentLine: number): Node {
    if (!source) return { kind: "scalar", line: parentLine, value: null, text: "", quoted: false };
    const line = this.lineAt(source.range[0]);
    if (isAlias(source)) return this.#alias(source, line);
    const { values, bytes } = this.#total;
    this.#total.values += 1;
    let node: Node;
    if (isScalar(source)) node = this.#scalar(source, line);
    else if (isMap(source)) node = this.#map(source, line);
    else node = { kind: "list", line, items: source.items.map((item) => this.#node(item, line)) };
    if (source.anchor) {
      this.#anchors.set(source.anchor, { node, values: this.#total.values - values, bytes: this.#total.bytes - bytes });
    }
    return node;
  }

  #alias({ source: name }: Alias, line: number): Node {
    const anchor = this.#anchors.get(name);
    if (!anchor) {
      const message =
        "a * begins an alias, but no such &anchor ends above it in this document. If it is text, put it in quotes";
      throw new ManifestError({ line, message });
    }
    this.#aliasedValues += anchor.values;
    this.#total.values += anchor.values;
    this.#total.bytes += anchor.bytes;
    if (this.#aliasedValues > MAX_ALIASED_VALUES || this.#total.bytes > MAX_EXPANDED_BYTES) {
      const limit = `${MAX_ALIASED_VALUES} values or ${formatBytes(MAX_EXPANDED_BYTES)}B`;
      throw new ManifestError({
        line,
        message: `aliases expand past the limit of ${limit}. Use fewer, or split the file`,
      });
    }
    return anchor.node;
  }

  #scalar({ source: text = "", tag, type }: Scalar, line: number): ScalarNode {
    if (this.lossy && text.includes("\ufffd")) {
      throw new ManifestError({ line, message: "holds bytes that are not valid UTF-8. Save the file as UTF-8" });
    }
    this.#total.bytes += text.length;
    const quoted = type !== "PLAIN";
    const untagged = quoted ? text : resolvePlain(text);
    return { kind: "scalar", line, value: tag ? resolveTagged(tag, text) : untagged, text, quoted };
  }

  #map(source: YAMLMap.Parsed, mapLine: number): MapNode {
    const map: MapNode = { kind: "map", line: mapLine, entries: new Map(), replaced: [] };
    const ownKeys = new Map<string, number>();
    for (const pair of source.items) {
      const keyNode = this.#node(pair.key, mapLine);
      const line = pair.key ? this.lineAt(pair.key.range[0]) : mapLine;
      if (keyNode.kind !== "scalar" || keyNode.value === null) {
        throw new ManifestError({ line, message: "a key must be text. If this is a value, put it in quotes" });
      }
      const node = this.#node(pair.value, line);
      const merging = keyNode.text === "<<" && !keyNode.quoted;
      const ownKey = String(keyNode.value);
      const own = [ownKey, { line, node, respelt: ownKey !== keyNode.text }] as const;
      // Whatever comes later wins, even a merge over a key that is written out. kubectl does that, although YAML does
      // not.
      for (const [key, entry] of merging ? mergedEntries(node, line) : [own]) {
        const firstLine = ownKeys.get(key);
        if (firstLine !== undefined) map.replaced.push({ key, firstLine, line, by: merging ? "merge" : "repeat" });
        if (!merging) ownKeys.set(key, line);
        map.entries.set(key, entry);
      }
    }
    return map;
  }
}

/** If several maps are merged, the first one wins. */
function mergedEntries(node: Node, line: number): MapNode["entries"] {
  const entries = (node.kind === "list" ? node.items.toReversed() : [node]).flatMap((source) => {
    if (source.kind === "map") return [...source.entries];
    throw new ManifestError({ line, message: "<< merges a map or a list of maps. Write it as <<: *anchor" });
  });
  return new Map(entries);
}
