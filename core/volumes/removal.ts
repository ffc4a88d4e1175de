import { existsSync, readdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { unmountBelow } from "../host/engine-mounts";
import { ifPresent } from "../lib/errors";
import type { ContainerIdentity } from "../model/container-config";
import type { EngineHost } from "../model/runtime";
import { releaseSubPaths } from "./container-mounts";
import type { StatePaths } from "./state-paths";

const SYSTEM = { PATH: `/usr/bin:/bin:${process.env.PATH ?? "/sbin"}` };

type Cleaner = EngineHost;

export async function removeContainerFiles(paths: StatePaths, folder: string): Promise<void> {
  for (const pins of paths.allSubPaths(folder)) await releaseSubPaths(pins);
  await rm(folder, { recursive: true, force: true });
}

/** Pins go first: while one is left, in whichever mount namespace, a claim's data lies below the pod's folder. */
export async function removePodFiles(paths: StatePaths, uid: string, cleaner: Cleaner): Promise<void> {
  const containers = paths.containers(uid);
  for (const name of ifPresent(() => readdirSync(containers)) ?? [])
    await removeContainerFiles(paths, join(containers, name));
  // A kubelet that had the pod before has mounts of its own there.
  await unmountBelow(paths.pod(uid));
  await removeData(paths.volumes(uid), cleaner);
  await rm(paths.pod(uid), { recursive: true, force: true });
}

/** Frees what a container's earlier runs hold of a full disk. Their exits are recorded by now. */
export async function removeEarlierRuns(paths: StatePaths, identity: ContainerIdentity): Promise<void> {
  const containers = paths.containers(identity.podUid);
  for (const name of ifPresent(() => readdirSync(containers)) ?? []) {
    const folder = join(containers, name);
    if (name.startsWith(`${identity.container}.`) && folder !== paths.container(identity))
      await removeContainerFiles(paths, folder);
  }
}

/** Deletes a folder that containers have written to. */
export async function removeData(folder: string, cleaner: Cleaner): Promise<void> {
  if (!existsSync(folder)) return;
  await unmountBelow(folder);
  // Bun's own `rm` takes time by the square of a tree's depth, which a container chooses.
  if (
    (await Bun.spawn(["rm", "-rf", "--", folder], { stdio: ["ignore", "ignore", "ignore"], env: SYSTEM }).exited) === 0
  )
    return;
  // Without root, what a container's user owns is not ours to delete. Any other cause shows again below.
  await cleaner.emptyFolder(folder);
  await rm(folder, { recursive: true, force: true });
}
