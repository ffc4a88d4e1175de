import { SECOND } from "../lib/clock";
import type { EvictionPolicy } from "./eviction";
import type { ResourceList } from "./node";
import type { SystemCgroups } from "./system-container";

export const POLICY_SOURCES = ["file", "http", "api"] as const;
export type PolicySource = (typeof POLICY_SOURCES)[number];

/** Images are removed from a disk that is `highPercent` full, until it is down to `lowPercent`. */
export interface ImageCollection {
  highPercent: number;
  lowPercent: number;
  /** Counted from an image's last use. */
  minimumAgeMs: number;
}

/** What the operator decides for all pods of a node. */
export interface Policy {
  syncFrequencyMs: number;
  maxRestartBackoffMs: number;
  /** For a manifest's liveness and readiness probes that name no delay. */
  probeInitialDelayMs: number;
  /** The sources whose pods may share each of the host's namespaces. */
  hostSources: Record<"hostNetwork" | "hostPID" | "hostIPC", readonly PolicySource[]>;
  maxPods: number;
  /** With less free than this, new pods are refused. */
  lowDiskBytes: number;
  /** What pods may not ask for: `kube` is for the agent and the engine, `system` for all else. */
  reserved: Record<"system" | "kube", Partial<Omit<ResourceList, "pods">>>;
  cgroups?: SystemCgroups;
  /** Without it no image is ever removed. */
  imageCollection?: ImageCollection;
  /** Without it no pod is evicted for a shortage of the node's. */
  eviction?: EvictionPolicy;
}

export const DEFAULT_POLICY: Policy = {
  syncFrequencyMs: 60 * SECOND,
  maxRestartBackoffMs: 300 * SECOND,
  probeInitialDelayMs: 10 * SECOND,
  hostSources: { hostNetwork: POLICY_SOURCES, hostPID: POLICY_SOURCES, hostIPC: [] },
  maxPods: 110,
  lowDiskBytes: 256 * 2 ** 20,
  reserved: { system: {}, kube: {} },
};

/** The first back-off, and the wait after any other failed step. */
export const RETRY_MS = 10 * SECOND;

/** A container gets this long between its stop signal and KILL, even when the grace period is used up. */
export const MINIMUM_GRACE_MS = 2 * SECOND;

/** A failure that was imposed on a pod shows this soon, even while its containers are still stopping. */
export const FAILURE_SHOWN_AFTER_MS = 5 * SECOND;
