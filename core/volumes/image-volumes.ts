import { existsSync, lstatSync, opendirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { posix } from "node:path";
import { codeOf, ifPresent } from "../lib/errors";
import { Semaphore } from "../lib/semaphore";
import type { Container } from "../model/pod";
import type { EndedRun } from "../model/pod-setup";
import type { FileAccess, ImageCopy } from "../model/runtime";
import { environmentOf } from "../podspec/environment";
import { fsGroupOf } from "../podspec/file-owners";
import { imageVolumeUsesOf, type VolumeUse, volumeUsesOf } from "../podspec/mounts";
import { shareOf } from "../podspec/volumes";
import { giveTreeToGroup } from "./fs-group";
import { openBeneath } from "./open-beneath";
import { takesFsGroup, type VolumeContext, volumePath } from "./pod-volumes";

/**
 * A SeedVolume fills the folder that stands in for an image's VOLUME, as the engine would fill a new volume. It resolves
 * with false if that folder has files already, and then leaves it alone.
 */
export type SeedVolume = (context: VolumeContext, use: VolumeUse, from: CopySource) => Promise<boolean>;

type CopySource = Pick<ImageCopy, "image" | "container">;

export function volumeSeeder(runtime: FileAccess): SeedVolume {
  // Pods that share a claim must not start on half a copy, nor copy over each other's work.
  const turns = new Semaphore(1);
  return async (context, use, from) => {
    const volume = realpathSync(volumePath(context, use.volume));
    const reached = (await context.engineMounts())?.reach(volume) ?? volume;
    const opened = openBeneath(reached, posix.dirname(use.subPath), "folder");
    using parent = opened.handle;
    const name = posix.basename(use.subPath);
    const folder = `${parent.path}/${name}`;
    // It lies in the volume, which may outlive the pod whose copy was cut short.
    const unfinished = `${parent.path}/.${name}.podwright-seeding`;
    const isUnfinished = (): boolean => ifPresent(() => lstatSync(unfinished)) !== undefined;
    if (!isUnfinished() && !isNew(folder)) return false;
    return await turns.take(async () => {
      if (!isUnfinished()) {
        if (!isNew(folder)) return false;
        writeFileSync(unfinished, "", { flag: "wx" });
      }
      await runtime.copyFromImage({ ...from, folder: use.containerPath, volume, into: opened.resolved });
      const gid = fsGroupOf(context);
      if (gid !== undefined && takesFsGroup(context, use.volume))
        await giveTreeToGroup(folder, { gid, readOnly: false });
      rmSync(unfinished);
      return true;
    });
  };
}

/** rescueHiddenPaths copies an ended run's `hiddenPaths` to the volumes that they hid, and returns where each copy is. */
export async function rescueHiddenPaths(
  seed: SeedVolume,
  context: VolumeContext,
  container: Container,
  { id, imageID, podIP, hiddenPaths = [] }: EndedRun,
): Promise<string[]> {
  const from = { image: imageID, container: id };
  const outermost = hiddenPaths.filter((path) => !hiddenPaths.some((other) => path.startsWith(`${other}/`)));
  const uses = volumeUsesOf(context.pod, container, () => environmentOf({ ...context, podIP }, container));
  const copies: string[] = [];
  for (const use of imageVolumeUsesOf(outermost, uses)) {
    if (shareOf(use.volume, context.objects)) continue;
    const volume = volumePath(context, use.volume);
    if (!existsSync(volume) || (use.volume.kind === "empty" && use.volume.inMemory)) continue;
    const { dir, base } = posix.parse(use.subPath);
    const aside = posix.join(dir, `podwright-rescued-${id.id.slice(0, 12)}`, base);
    const isInPlace = await seed(context, use, from);
    if (!isInPlace) await seed(context, { ...use, subPath: aside }, from);
    copies.push(posix.join(volume, isInPlace ? use.subPath : aside));
  }
  return copies;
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
