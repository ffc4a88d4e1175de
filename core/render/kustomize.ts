import { mkdir, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { formatBytes } from "../model/quantity";
import { documentsIn } from "./documents";
import { filesOf, inputsOfKustomization, type KustomizationInputs } from "./kustomization";
import { type Output, outputFrom, outputOf } from "./places";
import { type InputFile, readInput, secretValuesIn } from "./sops";
import { type Place, RenderFailure, type Tool, type Workspace } from "./workspace";

// No flag that enables plugins, functions or Helm is ever given, so a kustomization cannot have a program run.
const KUSTOMIZE: Tool = {
  commands: [
    ["kustomize", "build"],
    ["kubectl", "kustomize"],
  ],
  source: "from https://kubectl.docs.kubernetes.io/installation/kustomize/",
};
const MAX_INPUT_BYTES = 32 * 1024 * 1024;

/** kustomize builds a kustomization. One that only lists files is those files, and needs no tool. */
export async function kustomize(work: Workspace, origin: string): Promise<Output[]> {
  const found = inputsOfKustomization(origin, work.inputs);
  if (found.onlyLists) return (await readAll(work, found.resources)).map(outputOf);
  return [await build(work, found, { origin }, dirname(origin))];
}

/** kustomizeWith builds a kustomization that is in no file. Its paths begin at the root, and may lead anywhere. */
export async function kustomizeWith(work: Workspace, kustomization: object, place: Place): Promise<Output> {
  // kustomize refuses a base that is above its overlay, so this one gets a folder beside all others.
  const path = "/.podwright/kustomization.yaml";
  const bytes = Buffer.from(JSON.stringify(kustomization));
  const found = inputsOfKustomization(path, work.inputs, documentsIn(bytes)?.[0]);
  found.kustomizations.shift();
  return build(work, found, place, dirname(path), { path, bytes });
}

/** The tool works on a copy in memory, in which the encrypted files are decrypted. */
async function build(
  work: Workspace,
  found: KustomizationInputs,
  place: Place,
  folder: string,
  made?: InputFile,
): Promise<Output> {
  const files = await readAll(work, found.resources, filesOf(found));
  // kustomize's messages may quote a whole object.
  for (const value of files.flatMap(({ bytes }) => documentsIn(bytes) ?? []).flatMap(secretValuesIn))
    work.secrets.add(value);
  const copy = await work.folder([...files, ...(made ? [made] : [])].map(({ path, bytes }) => [path, bytes]));
  for (const [link, target] of found.links) {
    await mkdir(dirname(join(copy, link)), { recursive: true });
    await symlink(join(copy, target), join(copy, link));
  }
  const flags = made ? ["--load-restrictor", "LoadRestrictionsNone"] : [];
  const text = await work.run(KUSTOMIZE, [join(copy, folder), ...flags], place);
  return outputFrom(Buffer.from(text), files, place.origin);
}

async function readAll(work: Workspace, resources: string[], paths = resources): Promise<InputFile[]> {
  const files: InputFile[] = [];
  let size = 0;
  for (const path of paths) {
    const file = await readInput(work, path);
    // kustomize would leave its objects out, and so have their pods removed.
    if (file.bytes.length === 0 && resources.includes(path))
      throw new RenderFailure("is empty, and may be half saved. If it is meant to be, put a comment in it", {
        origin: path,
      });
    size += file.bytes.length;
    if (size > MAX_INPUT_BYTES)
      throw new RenderFailure(`its files are past the limit of ${formatBytes(MAX_INPUT_BYTES)}B. Split it up`);
    files.push(file);
  }
  return files;
}
