import { readdir, readFile, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { MAX_MANIFEST_BYTES } from "../manifests/limits";
import { type Node, textAt } from "../manifests/yaml/tree";
import { documentsIn, groupKindOf, nameOf, plainValue } from "./documents";
import { readInput } from "./sops";
import { RenderFailure, type Workspace } from "./workspace";

const MAX_SEARCHED = 20_000;

export interface ObjectWanted {
  /** This is as `groupKindOf` gives it. */
  kind: string;
  name: string;
  namespace: string;
  optional?: boolean;
}

/**
 * Neighbours finds the objects that a HelmRelease and its like refer to: a chart's repository, values and variables. In a
 * cluster they may come from anywhere. So what the rendering itself does not have is looked for in the whole checkout.
 */
export class Neighbours {
  /** These objects have been rendered so far. */
  readonly rendered: Node[] = [];
  missedOptional = false;
  #texts: Promise<[path: string, text: string][]> | undefined;

  constructor(
    private readonly work: Workspace,
    /** The search covers this folder. */
    private readonly root: string,
  ) {}

  /** Of several files that have the object, the one that is nearest to the file `from` counts. */
  async find(wanted: ObjectWanted, from: string): Promise<Node | undefined> {
    const { kind, name, namespace } = wanted;
    const isWanted = (node: Node): boolean =>
      groupKindOf(node) === kind &&
      nameOf(node) === name &&
      (textAt(node, "metadata", "namespace") ?? namespace) === namespace;
    const own = this.rendered.findLast(isWanted);
    if (own) return own;

    const [shortKind = ""] = kind.split(".");
    this.#texts ??= textsBelow(this.root);
    const candidates = (await this.#texts).flatMap(([path, text]) => {
      const node = text.includes(name) && text.includes(shortKind) && documentsIn(Buffer.from(text))?.find(isWanted);
      return node ? { path, node, nearness: sharedFolders(path, from) } : [];
    });
    const [nearest, ...others] = candidates.toSorted((a, b) => b.nearness - a.nearness);
    this.missedOptional ||= !nearest;
    if (!nearest) return undefined;
    const rival = others.find(
      ({ node, nearness }) =>
        nearness === nearest.nearness && !Bun.deepEquals(plainValue(node), plainValue(nearest.node)),
    );
    if (rival) {
      const wayOut = "List the right one in the same kustomization";
      throw new RenderFailure(`${shortKind} ${name} is in both ${nearest.path} and ${rival.path}. ${wayOut}`);
    }
    return documentsIn((await readInput(this.work, nearest.path)).bytes)?.find(isWanted);
  }

  /** Like `find`, but it throws unless the object is there or `optional`. */
  async need(wanted: ObjectWanted, from: string): Promise<Node | undefined> {
    const node = await this.find(wanted, from);
    if (node || wanted.optional) return node;
    const label = `${wanted.kind.split(".")[0]} ${wanted.namespace}/${wanted.name}`;
    throw new RenderFailure(`needs the ${label}, which is in no file under ${this.root}. Add its manifest there`);
  }
}

function sharedFolders(a: string, b: string): number {
  const [left, right] = [dirname(a).split("/"), dirname(b).split("/")];
  const parting = left.findIndex((name, index) => name !== right[index]);
  // A file in the very same folder is nearer than one below it.
  return parting >= 0 ? parting : left.length + 0.5;
}

async function textsBelow(root: string): Promise<[path: string, text: string][]> {
  const texts: [string, string][] = [];
  const folders = [root];
  for (const folder of folders) {
    if (folders.length + texts.length > MAX_SEARCHED) break;
    for (const entry of await readdir(folder, { withFileTypes: true }).catch(() => [])) {
      const path = join(folder, entry.name);
      if (entry.name.startsWith(".") || entry.name === "node_modules") continue;
      if (entry.isDirectory()) folders.push(path);
      else if (/\.ya?ml$/.test(entry.name)) texts.push([path, await textAtPath(path).catch(() => "")]);
    }
  }
  return texts;
}

async function textAtPath(path: string): Promise<string> {
  const stats = await stat(path);
  return stats.isFile() && stats.size <= MAX_MANIFEST_BYTES ? readFile(path, "utf8") : "";
}
