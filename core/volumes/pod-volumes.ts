import { existsSync, readdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type { EngineMounts } from "../host/engine-mounts";
import { messageOf, quietly } from "../lib/errors";
import { OutdatedFiles, type PodContext, type RunningPodContext, SetupError } from "../model/pod-setup";
import { isDecrypted } from "../model/rendering";
import type { MountInUse } from "../model/runtime";
import { environmentOf } from "../podspec/environment";
import { fsGroupOf, remappedRootOf } from "../podspec/file-owners";
import { mountPointsIn } from "../podspec/mounts";
import { refuseVolume } from "../podspec/preflight";
import { volumeError } from "../podspec/setup-errors";
import { filesOf, type VolumeFile } from "../podspec/volume-files";
import {
  type ClaimVolume,
  type EmptyVolume,
  hostVolumeOf,
  mountedVolumes,
  type PodVolume,
  type ProjectedVolume,
  shareOf,
  tmpfsBytes,
} from "../podspec/volumes";
import { hasFiles, writeFiles } from "./atomic-writer";
import { createFolder, isDiskFull, readText, replaceFile } from "./files";
import { belongsToGroup, giveToGroup, giveToRemappedRoot, giveTreeToGroup } from "./fs-group";
import { prepareHostPath } from "./host-path";
import type { PodShare, Shares } from "./shares/shares";
import type { StatePaths } from "./state-paths";

/** A running pod, and where its files go. */
export interface PodFilesContext extends RunningPodContext {
  paths: StatePaths;
  shares: Shares;
  /** Undefined where the agent may not mount. */
  engineMounts(): Promise<EngineMounts | undefined>;
  mountsInUse(): Promise<MountInUse[]>;
}

/** A VolumeContext is enough to find a pod's volumes, also when it no longer runs. */
export type VolumeContext = PodContext & Pick<PodFilesContext, "paths" | "engineMounts">;

// Containers run as any user. On the host, the folders above keep others out.
const OPEN_TO_ALL = 0o777;

/** Where the engine finds a volume that is not an NFS share. */
export function volumePath({ paths, pod, objects }: VolumeContext, volume: PodVolume): string {
  const host = hostVolumeOf(volume, objects);
  if (host) return host.path;
  if (volume.kind === "claim") return paths.claim({ namespace: pod.metadata.namespace, name: volume.claim });
  return paths.volume(pod, volume.name);
}

/** Makes the pod's volumes or brings them up to date. One that fails does not hold back the others. */
export async function refreshVolumes(context: PodFilesContext): Promise<SetupError[]> {
  const failures: SetupError[] = [];
  for (const volume of mountedVolumes(context.pod)) {
    try {
      await refreshVolume(context, volume);
    } catch (error) {
      failures.push(error instanceof SetupError ? error : volumeError(volume.name, messageOf(error)));
    }
  }
  return failures;
}

async function refreshVolume(context: PodFilesContext, volume: PodVolume): Promise<void> {
  switch (volume.kind) {
    case "empty":
      return oncePerSandbox(context, volume, () => makeOwnFolder(context, volume));
    case "projected":
      return project(context, volume);
    case "host":
      return oncePerSandbox(context, volume, async () => prepareHostPath(volume));
    case "claim":
    case "share":
      // As on the kubelet, no container of the pod starts until all its shares are mounted.
      return oncePerSandbox(context, volume, async () => {
        const share = await podShareOf(context, volume);
        if (share) await context.shares.mount(share);
        else if (volume.kind === "claim") await prepareClaim(context, volume);
      });
    case "image":
      return;
    case "unsupported":
      return refuseVolume(volume);
  }
}

export async function podShareOf(context: PodFilesContext, volume: PodVolume): Promise<PodShare | undefined> {
  const share = shareOf(volume, context.objects);
  return (
    share && { podUid: context.pod.metadata.uid, volume: volume.name, share, engine: await context.engineMounts() }
  );
}

/** What containers have since done to a volume stands. A reboot, which loses mounts, also ends the sandbox. */
export async function oncePerSandbox(
  { paths, pod, sandbox }: PodFilesContext,
  { name }: { name: string },
  prepare: () => Promise<unknown>,
): Promise<void> {
  const mark = paths.volumeMark(pod.metadata.uid, name);
  if (readText(mark) === sandbox.id.id) return;
  await prepare();
  replaceFile(mark, sandbox.id.id, 0o600);
}

/** Returns the path by which the agent reaches the folder. */
async function makeOwnFolder(context: PodFilesContext, volume: EmptyVolume | ProjectedVolume): Promise<string> {
  const path = volumePath(context, volume);
  if (!existsSync(path)) createFolder(path, OPEN_TO_ALL);
  const engine = volume.inMemory || holdsDecrypted(context, volume) ? await context.engineMounts() : undefined;
  const folder = engine?.reach(path) ?? path;
  // Files in it mean that it was begun on disk, and containers may be using them.
  if (engine && statSync(folder).dev === statSync(dirname(folder)).dev && readdirSync(folder).length === 0) {
    await engine.mountTmpfs(path, tmpfsBytes(context.pod, volume, context.node));
  }
  giveToRemappedRoot(folder, remappedRootOf(context));
  const gid = fsGroupOf(context);
  const access = gid === undefined ? undefined : { gid, readOnly: volume.kind === "projected" };
  if (access && !belongsToGroup(folder, access)) giveToGroup(folder, access);
  return folder;
}

function holdsDecrypted({ pod, objects }: PodFilesContext, volume: EmptyVolume | ProjectedVolume): boolean {
  const name = volume.kind === "projected" ? volume.sources[0]?.configMap?.name : undefined;
  return isDecrypted(name ? quietly(() => objects.configMap({ namespace: pod.metadata.namespace, name })) : undefined);
}

async function project(context: PodFilesContext, volume: ProjectedVolume): Promise<void> {
  const folder = await makeOwnFolder(context, volume);
  let files: VolumeFile[];
  try {
    files = filesOf(context, volume);
  } catch (error) {
    // An object or a key has gone since, or cannot be had now. The pod keeps what it has.
    if (error instanceof SetupError && hasFiles(folder)) return;
    throw error;
  }
  const { pod } = context;
  const mountPoints = mountPointsIn(pod, volume, (container) => environmentOf(context, container));
  try {
    writeFiles(folder, files, { fsGroup: fsGroupOf(context), remappedRoot: remappedRootOf(context), mountPoints });
  } catch (error) {
    if (!isDiskFull(error) || !hasFiles(folder)) throw error;
    throw new OutdatedFiles(`the volume "${volume.name}" keeps its old files: no space left on device`);
  }
}

/**
 * prepareMovedClaim makes a PersistentVolume's path ready if it was edited since the pod started. It is called when a
 * container is launched and not before, so that the user can move the old folder there meanwhile.
 */
export async function prepareMovedClaim(context: PodFilesContext, volume: ClaimVolume): Promise<void> {
  const host = hostVolumeOf(volume, context.objects);
  if (!host || readText(context.paths.claimMark(context.pod.metadata.uid, volume.name)) === host.path) return;
  try {
    await prepareClaim(context, volume);
  } catch (error) {
    throw error instanceof SetupError ? error : volumeError(volume.name, messageOf(error));
  }
}

async function prepareClaim(context: PodFilesContext, volume: ClaimVolume): Promise<void> {
  const path = volumePath(context, volume);
  const host = hostVolumeOf(volume, context.objects);
  if (host) prepareHostPath(host);
  else if (!existsSync(path)) createFolder(path, OPEN_TO_ALL);
  if (!host) giveToRemappedRoot(path, remappedRootOf(context));
  await applyFsGroup(context, volume, path);
  try {
    if (host) replaceFile(context.paths.claimMark(context.pod.metadata.uid, volume.name), path, 0o600);
  } catch (error) {
    // Without the mark, the next launch prepares the path again.
    if (!isDiskFull(error)) throw error;
  }
}

async function applyFsGroup(context: PodFilesContext, volume: ClaimVolume, path: string): Promise<void> {
  const gid = fsGroupOf(context);
  const { fsGroupChangePolicy } = context.pod.spec.securityContext ?? {};
  if (gid === undefined || !takesFsGroup(context, volume)) return;
  const access = { gid, readOnly: false };
  if (fsGroupChangePolicy !== "OnRootMismatch" || !belongsToGroup(path, access)) await giveTreeToGroup(path, access);
}

/** As on the kubelet, a hostPath keeps its owners. */
export function takesFsGroup({ objects }: PodContext, volume: PodVolume): boolean {
  if (volume.kind !== "claim") return volume.kind !== "host";
  return !volume.readOnly && objects.claimedVolume?.(volume.claim)?.source !== "hostPath";
}
