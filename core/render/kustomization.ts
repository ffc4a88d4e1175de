import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { realPath } from "../host/real-path";
import { quietly } from "../lib/errors";
import { KUSTOMIZATION_NAMES } from "../manifests/file-names";
import { isNull, type Node, nodeAt, textAt } from "../manifests/yaml/tree";
import type { InputFiles } from "../sources/input-files";
import { readManifestBytes } from "../sources/manifest-files";
import { documentsIn, itemsOf } from "./documents";

const RESOURCE_KEYS = ["resources", "bases", "components"];
/** These name files that configure kustomize's built-in plugins, and that may name more files. */
const PLUGIN_KEYS = ["generators", "transformers", "validators"];
const FILE_KEYS = ["path", "paths", "files", "envs", "env", "crds", "configurations", "patchesStrategicMerge"];
const IDLE_KEYS = ["apiVersion", "kind", "metadata", "resources", "sortOptions"];
const REMOTE = /^[\w+]+:\/\/|^git(@|::)|^github\.com\/|\?ref=/;

/** KustomizationInputs is all that a kustomization reads on this machine. */
export interface KustomizationInputs {
  /** These are the kustomization itself, and the bases and components below it. */
  kustomizations: string[];
  /** These files have whole objects. */
  resources: string[];
  /** These are patches, generators' files and the like. */
  others: string[];
  /** These bases are named by a link, which leads to this real folder. */
  links: Map<string, string>;
  /** None of the kustomizations does more than list local files and folders. */
  onlyLists: boolean;
  /** A kustomization does not parse, or lists what is not there. */
  isUnresolved: boolean;
}

/** A path such as `../base` begins at the folder that a file really is in, and not at a link to that folder. */
export function inRealFolder(file: string): string {
  return join(realPath(dirname(file)), basename(file));
}

export function kustomizationIn(folder: string, inputs: InputFiles): string | undefined {
  return KUSTOMIZATION_NAMES.map((name) => join(folder, name)).find((path) => inputs.look(path) === "file");
}

export function documentsAt(path: string, inputs: InputFiles): Node[] | undefined {
  return inputs.look(path) === "file" ? quietly(() => documentsIn(readManifestBytes(path))) : undefined;
}

export function isComponent(kustomization: string, inputs: InputFiles): boolean {
  return documentsAt(kustomization, inputs)?.some((node) => textAt(node, "kind") === "Component") ?? false;
}

/** inputsOfKustomization follows the paths in a kustomization. Give its `node` if it is not a file on disk. */
export function inputsOfKustomization(origin: string, inputs: InputFiles, node?: Node): KustomizationInputs {
  const found: KustomizationInputs = {
    kustomizations: [],
    resources: [],
    others: [],
    links: new Map(),
    onlyLists: true,
    isUnresolved: false,
  };

  function addKustomization(file: string, root = documentsAt(file, inputs)?.[0]): void {
    if (found.kustomizations.includes(file)) {
      // kustomize says whether that is a cycle, or a base that is used twice.
      found.onlyLists = false;
      return;
    }
    found.kustomizations.push(file);
    found.isUnresolved ||= root?.kind !== "map";
    found.onlyLists &&= root !== undefined && onlyLists(root);
    const folder = dirname(file);
    for (const reference of RESOURCE_KEYS.flatMap((key) => textsIn(nodeAt(root, key)))) {
      const isThere = add(folder, reference, found.resources);
      found.onlyLists &&= isThere;
      found.isUnresolved ||= !isThere && !REMOTE.test(reference);
    }
    const plugins = PLUGIN_KEYS.flatMap((key) => textsIn(nodeAt(root, key)));
    const [resourcesBefore, configurations] = [found.resources.length, [] as string[]];
    for (const reference of plugins) add(folder, reference, configurations);
    configurations.push(...found.resources.splice(resourcesBefore));
    found.others.push(...configurations);
    const configuring = [
      ...(root ? [root] : []),
      ...configurations.flatMap((path) => documentsAt(path, inputs) ?? []),
      ...plugins.flatMap((text) => (text.includes("\n") && documentsIn(Buffer.from(text))) || []),
    ];
    // A generator's file may be given as KEY=PATH.
    for (const text of configuring.flatMap(fileReferences)) add(folder, text.replace(/^[^=/]*=/, ""), found.others);
  }

  function add(folder: string, reference: string, files: string[]): boolean {
    if (!reference || reference.includes("\n") || isAbsolute(reference) || REMOTE.test(reference)) return false;
    const path = resolve(folder, reference);
    const kind = inputs.look(path);
    const base = kind === "folder" && files !== found.others ? kustomizationIn(path, inputs) : undefined;
    if (base && inRealFolder(base) !== base) found.links.set(path, realPath(path));
    if (base) addKustomization(inRealFolder(base));
    if (kind === "file") files.push(path);
    return base !== undefined || kind === "file";
  }

  addKustomization(origin, node);
  return found;
}

export function filesOf({ kustomizations, resources, others }: KustomizationInputs): string[] {
  return [...new Set([...resources, ...others, ...kustomizations])];
}

function onlyLists(root: Node): boolean {
  const isEmpty = (node: Node): boolean =>
    node.kind === "scalar" ? isNull(node) : (node.kind === "map" ? node.entries.size : node.items.length) === 0;
  if (root.kind !== "map" || nodeAt(root, "resources")?.kind !== "list") return false;
  return [...root.entries].every(([key, { node }]) => IDLE_KEYS.includes(key) || isEmpty(node));
}

function textsIn(node: Node | undefined): string[] {
  return (node?.kind === "scalar" ? [node] : itemsOf(node)).flatMap((item) => textAt(item) ?? []);
}

/** Some of these are no paths of files, such as a field's `path`. No file is found for those. */
function fileReferences(node: Node): string[] {
  if (node.kind !== "map") return itemsOf(node).flatMap(fileReferences);
  return [...node.entries].flatMap(([key, entry]) => [
    ...(FILE_KEYS.includes(key) ? textsIn(entry.node) : []),
    ...fileReferences(entry.node),
  ]);
}
