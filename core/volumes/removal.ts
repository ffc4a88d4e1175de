import { existsSync, readdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { unmountBelow } from "../host/engine-mounts";
import { ifPresent } from "../lib/errors";
import type { Runtime } from "../model/runtime";
import { releaseSubPaths } from "./container-mounts";
import type { StatePaths } from "./state-paths";

type Cleaner = Pick<Runtime, "emptyFolder">;

export async function removeContainerFiles(folder: string): Promise<void> {
  await releaseSubPaths(join(folder, "subpaths"));
  await rm(folder, { recursive: true, force: true });
}

/** Pins go first: while one is left, in whichever mount namespace, a claim's data lies below the pod's folder. */
export async function removePodFiles(paths: StatePaths, uid: string, cleaner: Cleaner): Promise<void> {
  const containers = paths.containers(uid);
  for (const name of ifPresent(() => readdirSync(containers)) ?? []) await removeContainerFiles(join(containers, name));
  await removeData(paths.volumes(uid), cleaner);
  await rm(paths.pod(uid), { recursive: true, force: true });
}

/** Deletes a folder that containers have written to. Returns whether it was there. */
export async function removeData(folder: string, cleaner: Cleaner): Promise<boolean> {
  if (!existsSync(folder)) return false;
  await unmountBelow(folder);
  try {
    await rm(folder, { recursive: true, force: true });
  } catch {
    // Without root, what a container's user owns is not ours to delete. Any other cause shows again below.
    await cleaner.emptyFolder(folder);
    await rm(folder, { recursive: true, force: true });
  }
  return true;
}
