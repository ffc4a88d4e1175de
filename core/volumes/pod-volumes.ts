import { existsSync, readdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type { EngineMounts } from "../host/engine-mounts";
import { messageOf } from "../lib/errors";
import { type RunningPodContext, SetupError } from "../model/pod-setup";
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
  tmpfsBytes,
} from "../podspec/volumes";
import { hasFiles, writeFiles } from "./atomic-writer";
import { createFolder, readText, replaceFile } from "./files";
import { belongsToGroup, giveToGroup, giveTreeToGroup } from "./fs-group";
import { prepareHostPath } from "./host-path";
import type { Layout } from "./layout";

/** A running pod, and where its files go. */
export interface Site extends RunningPodContext {
  layout: Layout;
  /** Undefined where the agent may not mount. */
  engineMounts(): Promise<EngineMounts | undefined>;
}

// Containers run as any user. On the host, the folders above keep others out.
const OPEN_TO_ALL = 0o777;

/** Where the engine finds a volume. */
export function volumePath({ layout, pod, objects }: Site, volume: PodVolume): string {
  const host = hostVolumeOf(volume, objects);
  if (host) return host.path;
  if (volume.kind === "claim") return layout.claim({ namespace: pod.metadata.namespace, name: volume.claim });
  return layout.volume(pod.metadata.uid, volume.name);
}

/** Makes the pod's volumes or brings them up to date. One that fails does not hold back the others. */
export async function refreshVolumes(site: Site): Promise<void> {
  let failure: SetupError | undefined;
  for (const volume of mountedVolumes(site.pod)) {
    try {
      await refreshVolume(site, volume);
    } catch (error) {
      failure ??= error instanceof SetupError ? error : volumeError(volume.name, messageOf(error));
    }
  }
  if (failure) throw failure;
}

async function refreshVolume(site: Site, volume: PodVolume): Promise<void> {
  switch (volume.kind) {
    case "empty":
      return oncePerSandbox(site, volume, () => makeOwnFolder(site, volume));
    case "projected":
      return project(site, volume);
    case "host":
      return oncePerSandbox(site, volume, async () => prepareHostPath(volume));
    case "claim":
      return oncePerSandbox(site, volume, () => prepareClaim(site, volume));
    case "unsupported":
      return refuseVolume(volume);
  }
}

/** What containers have since done to a volume stands. A reboot, which loses mounts, also ends the sandbox. */
async function oncePerSandbox(
  { layout, pod, sandbox }: Site,
  { name }: PodVolume,
  prepare: () => Promise<unknown>,
): Promise<void> {
  const mark = layout.volumeMark(pod.metadata.uid, name);
  if (readText(mark) === sandbox.id.id) return;
  await prepare();
  replaceFile(mark, sandbox.id.id, 0o600);
}

/** Returns the path by which the agent reaches the folder. */
async function makeOwnFolder(site: Site, volume: EmptyVolume | ProjectedVolume): Promise<string> {
  const path = volumePath(site, volume);
  if (!existsSync(path)) createFolder(path, OPEN_TO_ALL);
  const engine = volume.inMemory ? await site.engineMounts() : undefined;
  const folder = engine?.reach(path) ?? path;
  // Files in it mean that it was begun on disk, and containers may be using them.
  if (engine && statSync(folder).dev === statSync(dirname(folder)).dev && readdirSync(folder).length === 0) {
    await engine.mountTmpfs(path, tmpfsBytes(site.pod, volume, site.node));
  }
  const gid = site.pod.spec.securityContext?.fsGroup;
  const access = gid === undefined ? undefined : { gid, readOnly: volume.kind === "projected" };
  if (access && !belongsToGroup(folder, access)) giveToGroup(folder, access);
  return folder;
}

async function project(site: Site, volume: ProjectedVolume): Promise<void> {
  const folder = await makeOwnFolder(site, volume);
  let files: VolumeFile[];
  try {
    files = filesOf(site, volume);
  } catch (error) {
    // An object or a key has gone since, or cannot be had now. The pod keeps what it has.
    if (error instanceof SetupError && hasFiles(folder)) return;
    throw error;
  }
  writeFiles(folder, files, site.pod.spec.securityContext?.fsGroup);
}

async function prepareClaim(site: Site, volume: ClaimVolume): Promise<void> {
  const path = volumePath(site, volume);
  const host = hostVolumeOf(volume, site.objects);
  if (host) prepareHostPath(host);
  else if (!existsSync(path)) createFolder(path, OPEN_TO_ALL);
  const { fsGroup: gid, fsGroupChangePolicy } = site.pod.spec.securityContext ?? {};
  // As on the kubelet, a hostPath keeps its owners.
  if (gid === undefined || volume.readOnly || site.objects.claimedVolume?.(volume.claim).source === "hostPath") return;
  const access = { gid, readOnly: false };
  if (fsGroupChangePolicy !== "OnRootMismatch" || !belongsToGroup(path, access)) await giveTreeToGroup(path, access);
}
