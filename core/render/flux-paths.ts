import { readdirSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { checkoutAround } from "../apps/project";
import { type Node, nodeAt, textAt } from "../manifests/yaml/tree";
import type { InputFiles } from "../sources/input-files";
import { FLUX_KUSTOMIZATION, groupKindOf, HELM_CHART, HELM_RELEASE } from "./documents";
import { documentsAt, kustomizationIn } from "./kustomization";

/** `flux bootstrap` puts Flux's own controllers into a folder of this name. */
export const FLUX_FOLDER = "flux-system";

/**
 * pathInCheckout resolves a path that begins at the top of the repository that `file` is in. A copy with no `.git` has its
 * top at the nearest folder above that has the path.
 */
export function pathInCheckout(path: string, file: string, inputs: InputFiles): string | undefined {
  const within = (top: string): string => join(top, resolve("/", path));
  const checkout = checkoutAround(dirname(file));
  if (checkout) return within(checkout.folder);
  for (let top = dirname(file); top !== "/"; top = dirname(top)) if (inputs.look(within(top))) return within(top);
  return undefined;
}

/** Returns the folder on this machine that an object of `file` may name. */
export function folderNamedBy(node: Node, file: string, inputs: InputFiles): string | undefined {
  const kind = groupKindOf(node);
  const spec = kind === HELM_RELEASE ? nodeAt(node, "spec", "chart", "spec") : nodeAt(node, "spec");
  const path = spec && textAt(spec, kind === FLUX_KUSTOMIZATION ? "path" : "chart");
  if (kind === HELM_CHART) return path && /^\.\.?(\/|$)/.test(path) ? resolve(dirname(file), path) : undefined;
  const isInGit = spec && textAt(spec, "sourceRef", "kind") === "GitRepository";
  return isInGit ? pathInCheckout(path ?? ".", file, inputs) : undefined;
}

/** Lists what Flux builds of a path: its kustomization, or else all manifests and kustomizations below it. */
export function resourcesIn(folder: string, inputs: InputFiles): string[] {
  if (inputs.look(folder) !== "folder") return [];
  if (kustomizationIn(folder, inputs)) return [folder];
  return readdirSync(folder, { withFileTypes: true })
    .filter(({ name }) => !name.startsWith(".") && name !== FLUX_FOLDER)
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .flatMap((entry) => {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) return resourcesIn(path, inputs);
      if (!/\.ya?ml$/.test(entry.name)) return [];
      // A file that does not parse is listed, so that kustomize refuses it.
      return documentsAt(path, inputs)?.every((node) => !textAt(node, "kind")) ? [] : [path];
    });
}
