import { stat } from "node:fs/promises";
import { readFilesystemUsage, readFolderUsage } from "../host/disk-usage";
import type { VolumeUsage } from "../model/disk-usage";
import type { PodContext } from "../model/pod-setup";
import { hostVolumeOf, mountedVolumes, type PodVolume, shareOf } from "../podspec/volumes";
import type { StatePaths } from "./state-paths";

/**
 * As on the kubelet, a hostPath has no figures, and a claim has those of the file system that it is on. An NFS share has
 * none, because asking a server that is away would block a thread.
 */
export async function readVolumeUsage(paths: StatePaths, context: PodContext): Promise<VolumeUsage[]> {
  const all: VolumeUsage[] = [];
  for (const volume of context.node.sharesFiles ? mountedVolumes(context.pod) : []) {
    const usage = await usageOf(volume, paths, context);
    if (usage) all.push(usage);
  }
  return all;
}

async function usageOf(
  volume: PodVolume,
  paths: StatePaths,
  { pod, objects }: PodContext,
): Promise<VolumeUsage | undefined> {
  const { name } = volume;
  const { namespace, uid } = pod.metadata;
  if (shareOf(volume, objects)) return undefined;
  if (volume.kind === "claim") {
    const path = hostVolumeOf(volume, objects)?.path ?? paths.claim({ namespace, name: volume.claim });
    const filesystem = await readFilesystemUsage(path);
    return filesystem && { name, ephemeral: false, claim: volume.claim, ...filesystem };
  }
  if (volume.kind !== "empty" && volume.kind !== "projected") return undefined;
  const path = paths.volume(pod, name);
  // A tmpfs may be mounted where only the engine sees it.
  if (volume.inMemory && (await deviceOf(path)) === (await deviceOf(paths.volumes(uid)))) return undefined;
  const [filesystem, own] = [await readFilesystemUsage(path), await readFolderUsage(path)];
  return filesystem && own && { name, ephemeral: !volume.inMemory, ...filesystem, ...own };
}

async function deviceOf(path: string): Promise<number | undefined> {
  return (await stat(path).catch(() => undefined))?.dev;
}
