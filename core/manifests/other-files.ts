import { basename } from "node:path";
import type { OtherFile } from "../model/manifest";
import { type Node, nodeAt, textAt } from "./yaml/tree";

/** A manifest with a slip in one of these still has another. */
const MANIFEST_WORD = /\b(apiVersion|kind|metadata|spec)\b/i;
const MANIFEST_KEY = new RegExp(`^\\W*${MANIFEST_WORD.source}`, "i");

/** What a file is, if it is plainly not a manifest. Bare text is not plain: it may be a manifest that was cut off. */
export function recognise(documents: Node[], origin: string): OtherFile | undefined {
  const [first] = documents;
  if (first?.kind === "map" && documents.length === 1) {
    const has = (key: string): boolean => first.entries.has(key);
    const apiVersion = textAt(first, "apiVersion");
    if (apiVersion?.startsWith("kustomize.config.k8s.io/")) return "kustomization";
    if (!has("kind") && has("name") && has("version") && /^v[12]$/.test(apiVersion ?? "")) return "chart";
    // A chart's values may have any key.
    if (!apiVersion && /^values([.-].*)?\.ya?ml$/.test(basename(origin))) return "unrelated";
  }
  if (documents.some(mayBeManifest)) return undefined;
  const services = first && nodeAt(first, "services");
  const isCompose =
    services?.kind === "map" &&
    (/compose/.test(basename(origin)) ||
      services.entries.values().some(({ node }) => nodeAt(node, "image") ?? nodeAt(node, "build")));
  return isCompose ? "compose" : "unrelated";
}

/** For a file that does not parse, such as a tsconfig.json with comments. */
export function recogniseUnparsed(text: string, origin: string): OtherFile | undefined {
  const isWhole = origin.endsWith(".json") && text.trimEnd().endsWith("}");
  return isWhole && !MANIFEST_WORD.test(text) ? "unrelated" : undefined;
}

function mayBeManifest(node: Node): boolean {
  if (node.kind === "list") return node.items.some(mayBeManifest);
  return node.kind === "scalar" || node.entries.keys().some((key) => MANIFEST_KEY.test(key));
}
