import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { digest } from "../lib/digest";
import { quietly } from "../lib/errors";
import type { Project } from "../model/app";

/** An app gets this name when its folder has none to give, as for a command that is typed in the home folder. */
export const DEFAULT_APP = "default";

/** These folders hold manifests in many projects, so their names do not tell one app from another. */
const COMMON_FOLDERS = new Set(
  `app apps base build chart charts cluster config configs current deploy deployment deployments dist examples generated
  helm infra infrastructure k3s k8s kube kubernetes kustomize manifest manifests ops out output overlay overlays pods
  podwright releases rendered resources src templates yaml yamls`.split(/\s+/),
);
/** These are added to the project's name, so `shop/overlays/prod` is `shop-prod`. */
const ENVIRONMENTS = new Set("dev development preview prod production qa stage staging test".split(" "));

/** projectOf finds the project that a folder of manifests is part of: `/srv/shop/k8s` is in `shop`. */
export function projectOf(start: string): Project {
  const suffixes: string[] = [];
  let folder = start;
  while (!isRepository(folder) && !isTop(dirname(folder)) && !isTop(folder) && isCommon(folder)) {
    if (ENVIRONMENTS.has(nameOf(folder))) suffixes.unshift(nameOf(folder));
    folder = dirname(folder);
  }
  if (isTop(folder) && !isRepository(folder)) return { name: DEFAULT_APP, folder };
  const repository = checkoutAround(folder)?.repository;
  // A CI job checks a repository out under any name, so the remote's name counts.
  const name = isRepository(folder) && repository ? basename(repository) : basename(folder);
  const around = isCommon(dirname(folder)) && !isRepository(folder) ? projectOf(dirname(folder)).name : undefined;
  return { name: appNameFrom([name, ...suffixes].join("-")), folder, identity: repository ?? around };
}

/** pipedProject returns the project of the folder in which a command that reads stdin is typed. */
export function pipedProject(folder: string): Project {
  const names = quietly(() => readdirSync(folder)) ?? [];
  const hasManifests = names.some((name) => /\.ya?ml$/.test(name) || COMMON_FOLDERS.has(name));
  return { ...projectOf(folder), piped: true, hasManifests };
}

export function isAppName(text: string): boolean {
  return appNameFrom(text) === text;
}

export function appNameFrom(text: string): string {
  const name = text
    .toLowerCase()
    .replace(/[^a-z0-9.]+/g, "-")
    .slice(0, 63)
    .replace(/^[-.]+|[-.]+$/g, "");
  return name || `app-${digest(text).slice(0, 6)}`;
}

function nameOf(folder: string): string {
  return basename(folder).toLowerCase().replace(/^\./, "");
}

function isCommon(folder: string): boolean {
  const name = nameOf(folder);
  return COMMON_FOLDERS.has(name) || ENVIRONMENTS.has(name) || nameOf(dirname(folder)) === "releases";
}

/** `/`, a folder such as `/srv`, and the home folder hold projects, and are none themselves. */
function isTop(folder: string): boolean {
  return folder === "/" || folder === homedir() || /^\/(etc|home|mnt|opt|root|srv|tmp|usr|var)$/.test(folder);
}

function isRepository(folder: string): boolean {
  return existsSync(join(folder, ".git"));
}

/** Returns the top of the git checkout that a folder is in, and the `repositoryName` of its origin. */
export function checkoutAround(folder: string): { folder: string; repository?: string } | undefined {
  if (!isRepository(folder)) return isTop(folder) ? undefined : checkoutAround(dirname(folder));
  const config = quietly(() => readFileSync(join(gitFolderOf(folder), "config"), "utf8")) ?? "";
  return { folder, repository: repositoryName(/^\[remote "origin"\][^[]*?^\s*url\s*=\s*(\S+)/m.exec(config)?.[1]) };
}

/** Returns `owner/name` of a git URL. A login in it is left out. */
export function repositoryName(url: string | undefined): string | undefined {
  const path = url?.replace(/^\w+:\/\/[^/]*|^[^/]*:/, "").replace(/\/?(\.git)?\/?$/, "");
  return path?.split("/").filter(Boolean).slice(-2).join("/").toLowerCase() || undefined;
}

/** In a worktree or a submodule, `.git` is a file that names the real folder. */
function gitFolderOf(folder: string): string {
  const path = join(folder, ".git");
  if (statSync(path).isDirectory()) return path;
  return resolve(folder, readFileSync(path, "utf8").replace("gitdir:", "").trim()).replace(/\/worktrees\/[^/]+$/, "");
}
