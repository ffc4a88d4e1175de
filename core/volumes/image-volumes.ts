import { lstatSync, opendirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { posix } from "node:path";
import { codeOf, ifPresent } from "../lib/errors";
import { Semaphore } from "../lib/semaphore";
import type { FileAccess } from "../model/runtime";
import { fsGroupOf } from "../podspec/file-owners";
import type { VolumeUse } from "../podspec/mounts";
import { giveTreeToGroup } from "./fs-group";
import { openBeneath } from "./open-beneath";
import { type PodFilesContext, takesFsGroup, volumePath } from "./pod-volumes";

/** Fills the folder that stands in for an image's VOLUME, as the engine would fill a new volume. */
export type SeedVolume = (context: PodFilesContext, use: VolumeUse, imageID: string) => Promise<void>;

export function volumeSeeder(runtime: FileAccess): SeedVolume {
  // Pods that share a claim must not start on half a copy, nor copy over each other's work.
  const turns = new Semaphore(1);
  return async (context, use, image) => {
    const volume = realpathSync(volumePath(context, use.volume));
    const reached = (await context.engineMounts())?.reach(volume) ?? volume;
    const opened = openBeneath(reached, posix.dirname(use.subPath), "folder");
    using parent = opened.handle;
    const name = posix.basename(use.subPath);
    const folder = `${parent.path}/${name}`;
    // It lies in the volume, which may outlive the pod whose copy was cut short.
    const unfinished = `${parent.path}/.${name}.podwright-seeding`;
    const isUnfinished = (): boolean => ifPresent(() => lstatSync(unfinished)) !== undefined;
    if (!isUnfinished() && !isNew(folder)) return;
    await turns.take(async () => {
      if (!isUnfinished()) {
        if (!isNew(folder)) return;
        writeFileSync(unfinished, "", { flag: "wx" });
      }
      await runtime.copyFromImage({ image, folder: use.containerPath, volume, into: opened.resolved });
      const gid = fsGroupOf(context);
      if (gid !== undefined && takesFsGroup(context, use.volume))
        await giveTreeToGroup(folder, { gid, readOnly: false });
      rmSync(unfinished);
    });
  };
}

/** Missing, or a bare mount point as the engine or the agent leaves one. */
function isNew(folder: string): boolean {
  const stats = ifPresent(() => lstatSync(folder));
  if (!stats) return true;
  if (!stats.isDirectory() || (stats.uid !== 0 && stats.uid !== process.geteuid?.())) return false;
  try {
    const listing = opendirSync(folder);
    const first = listing.readSync();
    listing.closeSync();
    return first === null;
  } catch (error) {
    // Without root: it is not a bare mount point, which anyone may read.
    if (codeOf(error) === "EACCES") return false;
    throw error;
  }
}
