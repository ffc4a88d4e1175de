import { chmodSync, chownSync, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { codeOf, ifPresent } from "../lib/errors";
import type { Owner } from "../model/container-config";
import { type GroupAccess, modeForGroup } from "../podspec/volumes";
import { Handle } from "./open-beneath";

/**
 * Gives a tree to a pod's `fsGroup`. It goes by open handles, since another pod may be swapping folders for links
 * meanwhile. A folder comes after its contents, so a top folder that is right means that all is done.
 */
export async function giveTreeToGroup(path: string | Buffer, access: GroupAccess): Promise<void> {
  using handle = ifPresent(() => new Handle(path));
  if (!handle || handle.stats.isSymbolicLink()) return;
  if (handle.stats.isDirectory()) {
    // Names need not be text.
    const names = await readdir(handle.path, "buffer").catch((error: unknown) =>
      isDenied(error) ? [] : Promise.reject(error),
    );
    for (const name of names) await giveTreeToGroup(Buffer.concat([Buffer.from(`${handle.path}/`), name]), access);
  }
  giveToGroup(handle.path, access);
}

/** One file or folder, at a path that no container can change. */
export function giveToGroup(path: string, access: GroupAccess): void {
  const stats = statSync(path);
  const owned = stats.gid === access.gid || permitted(() => chownSync(path, -1, access.gid));
  const mode = modeForGroup(stats.mode & 0o7777, access, { folder: stats.isDirectory(), owned });
  permitted(() => chmodSync(path, mode));
}

/** Returns whether the agent was allowed to. */
export function giveToUser(path: string, uid: number, gid = -1): boolean {
  return permitted(() => chownSync(path, uid, gid));
}

/** A remapped root can change neither the owner nor the mode of a folder that is the agent's. */
export function giveToRemappedRoot(folder: string, root: Owner | undefined): void {
  if (root && statSync(folder).uid === process.geteuid?.()) giveToUser(folder, root.uid, root.gid);
}

export function belongsToGroup(folder: string, access: GroupAccess): boolean {
  const { gid, mode } = statSync(folder);
  return gid === access.gid && mode === modeForGroup(mode, access, { folder: true, owned: true });
}

/** Without root, files that a container made are not ours to change. */
function permitted(change: () => void): boolean {
  try {
    change();
    return true;
  } catch (error) {
    if (isDenied(error)) return false;
    throw error;
  }
}

/** EINVAL: the group has no number in this user namespace. */
function isDenied(error: unknown): boolean {
  return ["EPERM", "EACCES", "EINVAL"].includes(codeOf(error) ?? "");
}
