// What an engine is, and what it can do.

import type { Owner } from "./container-config";
import type { CniFolders } from "./node";

/** `CriSettings` say which containerd a node uses, and where its pods are on the machine. */
export interface CriSettings {
  /** The endpoint is `unix:///path`. */
  endpoint: string;
  /** The pods' cgroups are below this one. */
  cgroupRoot?: string;
  /** Without this, logs are in the state folder. */
  podLogsDir?: string;
  /** The node stands in for the kubelet with this root folder: it runs that one's pods, and lays its own out alike. */
  kubeletRoot?: string;
}

export interface LogRotation {
  maxBytes: number;
  maxFiles: number;
}

export const DEFAULT_LOG_ROTATION: LogRotation = { maxBytes: 10 * 2 ** 20, maxFiles: 5 };

export interface RuntimeVersion {
  /** `name` is the `runtime` field of this engine's container IDs. */
  name: string;
  version: string;
  apiVersion: string;
}

/** Only some engines have these, and Docker has none. */
export const ENGINE_FEATURES = ["podCgroups", "imageVolumes", "userNamespaces", "smallMemoryLimits"] as const;
export type EngineFeature = (typeof ENGINE_FEATURES)[number];

export interface RuntimeInfo {
  /** `endpoint` is the engine's address, as messages show it. */
  endpoint: string;
  /** The engine's daemon has one of these names, if it is not Docker or podman. */
  programs?: string[];
  /** An engine that calls CNI plugins itself has them and their configuration here. */
  cni?: CniFolders;
  features?: EngineFeature[];
  /** `local` is false for an engine on another machine. */
  local: boolean;
  /** `sharesFiles` tells whether the engine can mount the agent's files. Not every local engine can. */
  sharesFiles: boolean;
  architecture: string;
  operatingSystem: string;
  kernelVersion: string;
  cpus: number;
  memoryBytes: number;
  dataRoot: string;
  liveRestore: boolean;
  /** `imageRoot` holds images and containers' writable layers. It may be on another disk than `dataRoot`. */
  imageRoot: string;
  /** The engine cannot enforce these limits, and creates containers without them. */
  ignoredLimits: LimitName[];
  /** `userNamespace` is absent when a container's user IDs are those of the machine. */
  userNamespace?: "remapped" | "rootless";
  /** `remappedRoot` is the host's user and group that a container's root maps to, under `userns-remap`. */
  remappedRoot?: Owner;
  selinux: boolean;
  /** The engine reads CDI specs from `cdiFolders`. If it reads none, `whyNoCdi` says why, with the way out. */
  cdiFolders?: string[];
  whyNoCdi?: string;
}

export type LimitName = "cpu" | "memory";

/** Explains what pods lack on an engine whose `sharesFiles` is false, and the way out. */
export function unseenFilesNote(local: boolean, stateDir: string): string {
  const [cause, wayOut] = local
    ? [`cannot see ${stateDir}`, "Choose a --state-dir that it can read: for a snap, one below your home."]
    : ["is on another machine", "Run podwright there."];
  return `the engine ${cause}, so pods get no volumes but hostPath, no names of Services and no DNS settings. ${wayOut}`;
}

export const MINIMUM_API_VERSION = "1.41";

/** Compares dotted versions part by part, so that 1.9 comes before 1.41. */
export function compareVersions(a: string, b: string): number {
  const [left, right] = [a.split("."), b.split(".")];
  for (let index = 0; index < Math.max(left.length, right.length); index++) {
    const difference = Number.parseInt(left[index] ?? "0", 10) - Number.parseInt(right[index] ?? "0", 10);
    if (difference !== 0) return difference;
  }
  return 0;
}
