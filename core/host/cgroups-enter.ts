import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { codeOf, Failure, messageOf } from "../lib/errors";
import { type Cgroups, foldersOf, named } from "./cgroups";
import { readKernelFile } from "./kernel-files";

const NO_RIGHTS = "permission denied. Run podwright as root, or name a cgroup below one that is delegated to your user";
const CONTROL_FILE = "a part of that name is one of the kernel's control files. Choose another name";
const REASONS: Record<string, string> = {
  EACCES: NO_RIGHTS,
  EPERM: NO_RIGHTS,
  EROFS: "the cgroup file system is mounted read-only here",
  EBUSY: "it hands controllers down to other cgroups, and so cannot hold processes. Name a new cgroup below it",
  ENOTDIR: CONTROL_FILE,
};

/** Moves this process, with all its threads, into a cgroup, which is made if need be. No other process is ever moved. */
export function enterCgroup(cgroups: Cgroups, name: string): void {
  const refuse = (reason: string, cause?: unknown): Failure =>
    new Failure("failed", `cannot move the agent into the cgroup ${name}: ${reason}`, { cause });
  const folders = foldersOf(cgroups, named(name));
  if (folders.length === 0) throw refuse("it lies outside the part of the hierarchy that is mounted here");
  try {
    for (const folder of folders) create(cgroups, folder);
    for (const folder of folders) writeFileSync(join(folder, "cgroup.procs"), String(process.pid));
  } catch (error) {
    throw refuse(REASONS[codeOf(error) ?? ""] ?? messageOf(error), error);
  }
}

/** Creates a cgroup and its parents, and returns false if it existed. */
function create(cgroups: Cgroups, folder: string): boolean {
  if (existsSync(folder)) return false;
  const parent = dirname(folder);
  // On cgroup v2, memory is counted only if the parent enables it. A parent that someone else made is left as it is.
  if (create(cgroups, parent) && cgroups.version === 2) {
    const offered = readKernelFile(join(parent, "cgroup.controllers")).split(/\s+/);
    if (offered.includes("memory")) writeFileSync(join(parent, "cgroup.subtree_control"), "+memory");
  }
  mkdirSync(folder, { recursive: true });
  return true;
}
