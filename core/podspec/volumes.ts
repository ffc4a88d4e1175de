import type { VolumeProjection } from "kubernetes-types/core/v1";
import type { ObjectLookup } from "../model/manifest";
import type { NodeFacts } from "../model/node";
import { containersWithEphemeral, type Pod, type Volume } from "../model/pod";
import { parseQuantity } from "../model/quantity";
import { type Share, shareFrom } from "../model/share";
import { podMemoryLimit } from "./resources";

export interface EmptyVolume {
  kind: "empty";
  name: string;
  inMemory: boolean;
  sizeLimit?: number;
}

/** A ProjectedVolume has files that the agent writes and keeps up to date. Containers cannot change them. */
export interface ProjectedVolume {
  kind: "projected";
  name: string;
  inMemory: boolean;
  sources: VolumeProjection[];
  defaultMode: number;
}

export interface HostVolume {
  kind: "host";
  name: string;
  path: string;
  type: string;
}

export interface ClaimVolume {
  kind: "claim";
  name: string;
  claim: string;
  readOnly: boolean;
}

export interface ShareVolume {
  kind: "share";
  name: string;
  share: Share;
}

/** The engine mounts an ImageVolume itself, read-only. */
export interface ImageVolume {
  kind: "image";
  name: string;
  image: string;
  imagePullPolicy?: string;
}

export interface UnsupportedVolume {
  kind: "unsupported";
  name: string;
  type: string;
}

export type PodVolume =
  EmptyVolume | ProjectedVolume | HostVolume | ClaimVolume | ShareVolume | ImageVolume | UnsupportedVolume;

const DEFAULT_FILE_MODE = 0o644;

/** Returns the volumes that some container mounts. As on the kubelet, the others are neither made nor waited for. */
export function mountedVolumes(pod: Pod): PodVolume[] {
  const mounted = new Set(
    containersWithEphemeral(pod).flatMap(({ volumeMounts = [] }) => volumeMounts.map(({ name }) => name)),
  );
  return (pod.spec.volumes ?? []).filter(({ name }) => mounted.has(name)).map((volume) => classify(pod, volume));
}

export function imageVolumesOf(pod: Pod): ImageVolume[] {
  return mountedVolumes(pod).filter((volume) => volume.kind === "image");
}

/** Returns the path on the node behind a volume: a hostPath, or what a cluster has bound to a claim. */
export function hostVolumeOf(volume: PodVolume, objects: ObjectLookup): HostVolume | undefined {
  if (volume.kind === "host") return volume;
  const claimed = volume.kind === "claim" ? objects.claimedVolume?.(volume.claim) : undefined;
  if (!claimed || claimed.source === "nfs") return undefined;
  return { kind: "host", name: volume.name, path: claimed.path, type: claimed.type };
}

/** Returns the NFS share behind a volume: the one that the pod names, or the one that is bound to its claim. */
export function shareOf(volume: PodVolume, objects: ObjectLookup): Share | undefined {
  if (volume.kind === "share") return volume.share;
  if (volume.kind !== "claim") return undefined;
  const claimed = objects.claimedVolume?.(volume.claim);
  return claimed?.source === "nfs" ? { ...claimed, readOnly: claimed.readOnly || volume.readOnly } : undefined;
}

/** A cluster makes a claim for each ephemeral volume, and names it after the pod. */
export function claimNameOf({ metadata }: Pod, { name, ephemeral, persistentVolumeClaim }: Volume): string | undefined {
  return ephemeral ? `${metadata.name}-${name}` : persistentVolumeClaim?.claimName;
}

function classify(pod: Pod, volume: Volume): PodVolume {
  const { name, ...source } = volume;
  const { emptyDir, hostPath, persistentVolumeClaim, configMap, secret, downwardAPI, projected, nfs, image } = source;
  const claim = claimNameOf(pod, volume);
  const files = (sources: VolumeProjection[], defaultMode = DEFAULT_FILE_MODE): ProjectedVolume => ({
    kind: "projected",
    name,
    inMemory: !configMap,
    sources,
    defaultMode,
  });
  if (configMap) return files([{ configMap }], configMap.defaultMode);
  if (secret) return files([{ secret: { ...secret, name: secret.secretName } }], secret.defaultMode);
  if (downwardAPI) return files([{ downwardAPI }], downwardAPI.defaultMode);
  if (projected) return files(projected.sources ?? [], projected.defaultMode);
  if (hostPath) return { kind: "host", name, path: hostPath.path, type: hostPath.type ?? "" };
  if (nfs) return { kind: "share", name, share: shareFrom(nfs) };
  if (image) return { kind: "image", name, image: image.reference ?? "", imagePullPolicy: image.pullPolicy };
  if (claim) return { kind: "claim", name, claim, readOnly: persistentVolumeClaim?.readOnly ?? false };
  const other = Object.entries(source).find(([type, value]) => type !== "emptyDir" && value)?.[0];
  if (other) return { kind: "unsupported", name, type: other };
  // A volume that names no source is an emptyDir.
  const medium = emptyDir?.medium ?? "";
  if (medium !== "" && medium !== "Memory") return { kind: "unsupported", name, type: `emptyDir on ${medium}` };
  return {
    kind: "empty",
    name,
    inMemory: medium === "Memory",
    sizeLimit: parseQuantity(emptyDir?.sizeLimit ?? 0) || undefined,
  };
}

/** A tmpfs is sized to the least of the volume's limit, the pod's memory limit and the node's memory. */
export function tmpfsBytes(pod: Pod, volume: EmptyVolume | ProjectedVolume, node: NodeFacts): number {
  const sizeLimit = volume.kind === "empty" ? volume.sizeLimit : undefined;
  return Math.ceil(Math.min(node.memoryBytes, podMemoryLimit(pod) ?? Infinity, sizeLimit ?? Infinity));
}

export interface GroupAccess {
  gid: number;
  readOnly: boolean;
}

/**
 * Returns the mode of a file or folder in a volume that belongs to the pod's `fsGroup`. If the agent could not chown it
 * to that group, everyone gets the group's rights. On the host, the state folder keeps others out.
 */
export function modeForGroup(
  mode: number,
  { readOnly }: GroupAccess,
  entry: { folder: boolean; owned: boolean },
): number {
  const granted = mode | (readOnly ? 0o440 : 0o660) | (entry.folder ? 0o2110 : 0);
  return entry.owned ? granted : granted | ((granted & 0o070) >> 3);
}
