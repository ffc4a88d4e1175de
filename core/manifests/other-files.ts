import { basename } from "node:path";
import type { OtherFile } from "../model/manifest";
import { isNull, type MapNode, type Node, nodeAt, textAt } from "./yaml/tree";

/** A manifest with a slip in one of these still has another. */
const MANIFEST_WORD = /\b(apiVersion|kind|metadata|spec)\b/i;
const MANIFEST_KEY = new RegExp(`^\\W*${MANIFEST_WORD.source}`, "i");
const IDLE_KUSTOMIZATION_KEYS = ["apiVersion", "kind", "metadata", "resources", "sortOptions"];

function isKustomizationName(file: string): boolean {
  return /^(kustomization\.ya?ml|Kustomization)$/.test(basename(file));
}

/** What a file is, if it is plainly not a manifest. Bare text is not plain: it may be a manifest that was cut off. */
export function recognise(documents: Node[], origin: string): OtherFile | undefined {
  const [first] = documents;
  if (first?.kind === "map" && documents.length === 1) {
    const has = (key: string): boolean => first.entries.has(key);
    const apiVersion = textAt(first, "apiVersion");
    if (apiVersion ? apiVersion.startsWith("kustomize.config.k8s.io/") : isKustomizationName(origin))
      return kustomizationOf(first);
    if (!has("kind") && has("name") && has("version") && /^v[12]$/.test(apiVersion ?? "")) return { kind: "chart" };
    // A chart's values may have any key.
    if (!apiVersion && /^values([.-].*)?\.ya?ml$/.test(basename(origin))) return { kind: "unrelated" };
  }
  if (documents.some(mayBeManifest)) return undefined;
  const services = first && nodeAt(first, "services");
  const isCompose =
    services?.kind === "map" &&
    (/compose/.test(basename(origin)) ||
      services.entries.values().some(({ node }) => nodeAt(node, "image") ?? nodeAt(node, "build")));
  return { kind: isCompose ? "compose" : "unrelated" };
}

/** For a file that does not parse, such as a tsconfig.json with comments. */
export function recogniseUnparsed(text: string, origin: string): OtherFile | undefined {
  const isWhole = origin.endsWith(".json") && text.trimEnd().endsWith("}");
  return isWhole && !MANIFEST_WORD.test(text) ? { kind: "unrelated" } : undefined;
}

function mayBeManifest(node: Node): boolean {
  if (node.kind === "list") return node.items.some(mayBeManifest);
  return node.kind === "scalar" || node.entries.keys().some((key) => MANIFEST_KEY.test(key));
}

function kustomizationOf(node: MapNode): OtherFile {
  const isEmpty = (value: Node): boolean =>
    value.kind === "scalar" ? isNull(value) : (value.kind === "map" ? value.entries.size : value.items.length) === 0;
  const listed = nodeAt(node, "resources");
  return {
    kind: "kustomization",
    resources: listed?.kind === "list" ? listed.items.map((item) => (item.kind === "scalar" ? item.text : "")) : [],
    changes: [...node.entries].flatMap(([key, { node: value }]) =>
      IDLE_KUSTOMIZATION_KEYS.includes(key) || isEmpty(value) ? [] : key,
    ),
  };
}
