import { dirname, resolve } from "node:path";
import { Failure } from "../../core/lib/errors";
import { didYouMean, ManifestError, quoted } from "../../core/manifests/diagnostics";
import { decode } from "../../core/manifests/yaml/decode";
import { parseDocuments } from "../../core/manifests/yaml/parse";
import type { MapNode, Node } from "../../core/manifests/yaml/tree";
import { describeFileError, readManifestBytes } from "../../core/sources/manifest-files";
import { complain } from "../output";
import { type Flag, type FlagSettings, type Flags, hintOf } from "./flag";
import { isKubeletConfiguration, KUBELET_DEFAULTS, kubeletSettings } from "./kubelet-config";

const MAX_BYTES = 2 ** 20;

/**
 * Reads the keys that are in `flags`. With `whole`, any other key is an error, or in a KubeletConfiguration a warning.
 */
export function readConfigFile(path: string, flags: Flags, whole: boolean): FlagSettings {
  try {
    const settings: FlagSettings = new Map();
    const document = documentIn(readBytes(path));
    const kubelet = document && isKubeletConfiguration(document) ? kubeletSettings(document) : undefined;
    if (whole)
      for (const { line, message } of kubelet?.ignored ?? []) complain("warning", `${path}:${line}: ${message}`);
    for (const [name, texts] of Object.entries(kubelet ? KUBELET_DEFAULTS : {}))
      if (Object.hasOwn(flags, name)) settings.set(name, { texts, origin: `${path}, by default`, isImplied: true });
    for (const [name, { line, node }] of (kubelet ?? document)?.entries ?? []) {
      const flag = Object.hasOwn(flags, name) ? flags[name] : undefined;
      if (flag) settings.set(name, { texts: textsOf(name, flag, node, dirname(path)), origin: `${path}:${line}` });
      else if (whole) {
        const hint = didYouMean(
          name,
          Object.keys(flags),
          "The keys are `paths` and the flags of `podwright run --help`.",
        );
        throw new ManifestError({ line, message: `unknown key ${quoted(name)}. ${hint}` });
      }
    }
    return settings;
  } catch (error) {
    if (!(error instanceof ManifestError)) throw error;
    const { line, message } = error.finding;
    throw new Failure("usage", `${path}${line ? `:${line}` : ""}: ${message}`);
  }
}

function readBytes(path: string): Uint8Array {
  try {
    const bytes = readManifestBytes(path);
    if (bytes.length > MAX_BYTES) throw new Error("it is larger than 1 MiB");
    return bytes;
  } catch (error) {
    const message = `cannot read this configuration file: ${describeFileError(error)}. Check --config and PODWRIGHT_CONFIG.`;
    throw new ManifestError({ message });
  }
}

function documentIn(bytes: Uint8Array): MapNode | undefined {
  const [document, second] = parseDocuments(decode(bytes));
  if (!document) return undefined;
  if (second)
    throw new ManifestError({ line: second.line, message: "a second document begins. Keep all keys in one." });
  if (document.kind !== "map") {
    throw new ManifestError({ line: document.line, message: "expected keys and values, such as `max-pods: 50`" });
  }
  const [repeat] = document.replaced;
  if (!repeat) return document;
  const message = `${quoted(repeat.key)} is already set on line ${repeat.firstLine}. Keep one.`;
  throw new ManifestError({ line: repeat.line, message });
}

// No message quotes a value, which may hold a token.
function textsOf(name: string, flag: Flag, node: Node, folder: string): string[] {
  return (flag.multiple && node.kind === "list" ? node.items : [node]).map((item) => {
    const refuse = (problem: string) => new ManifestError({ line: item.line, message: `${name} ${problem}` });
    if (item.kind !== "scalar") {
      const form = flag.type === "boolean" ? "true or false" : hintOf(flag);
      const quoting = item.kind === "map" ? '. Text with ": " in it needs quotes.' : "";
      throw refuse(`takes ${flag.multiple ? "a list of values" : "one value"} (${form}), not a ${item.kind}${quoting}`);
    }
    if (item.value === null || item.text === "") throw refuse("has no value. Give it one, or remove it.");
    if (flag.type === "boolean") return typeof item.value === "boolean" ? String(item.value) : item.text;
    return anchored(item.text, flag, (path) => {
      if (path.startsWith("~/")) throw refuse("has a ~, which only a shell expands. Write the path in full.");
      if (/^https?:\/\//.test(path)) throw refuse("takes a path. A URL of manifests goes under manifest-url.");
      return resolve(folder, path);
    });
  });
}

/** Applies `anchor` to each path in a flag's value. A program's bare name is left for the PATH. */
function anchored(text: string, { path }: Flag, anchor: (path: string) => string): string {
  if (!path || (path === "program" && !text.includes("/"))) return text;
  return path === "folders" ? text.replace(/[^,:]+/g, anchor) : anchor(text);
}
