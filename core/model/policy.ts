import { SECOND } from "../lib/clock";
import type { EngineFeature } from "./engine";
import type { EvictionPolicy } from "./eviction";
import type { ResourceList } from "./node";
import type { SystemCgroups } from "./system-container";

export const POLICY_SOURCES = ["file", "http", "api"] as const;
export type PolicySource = (typeof POLICY_SOURCES)[number];

/** Images are removed once their disk is `highPercent` full, until it is down to `lowPercent`. */
export interface ImageCollection {
  highPercent: number;
  lowPercent: number;
  /** An image is kept for at least this long after its last use. */
  minimumAgeMs: number;
  /** Nobody asked for this, so a node that cannot measure its engine starts without it. */
  isOptional?: boolean;
}

/** Policy is what the operator decides for all pods of a node. */
export interface Policy {
  syncFrequencyMs: number;
  maxRestartBackoffMs: number;
  /** This is the default initialDelaySeconds of the liveness and readiness probes in a manifest. */
  probeInitialDelayMs: number;
  /** Only pods from these sources may share each of the host's namespaces. */
  hostSources: Record<"hostNetwork" | "hostPID" | "hostIPC", readonly PolicySource[]>;
  /** An API pod's container that has no seccompProfile gets the engine's default filter, as a manifest's always does. */
  seccompDefault?: boolean;
  /** Pods may set these sysctls beside the safe ones. An entry that ends in `*` stands for all names that begin so. */
  allowedUnsafeSysctls?: string[];
  maxPods: number;
  /** New pods are refused while less than this is free. */
  lowDiskBytes: number;
  /** Pods cannot request these amounts: `kube` is reserved for the agent and the engine, `system` for all else. */
  reserved: Record<"system" | "kube", Partial<Omit<ResourceList, "pods">>>;
  cgroups?: SystemCgroups;
  /** No image is ever removed if this is absent. */
  imageCollection?: ImageCollection;
  /** No pod is evicted for node pressure if this is absent. */
  eviction?: EvictionPolicy;
  /** Pods may use these features, which the node's engine has. */
  engineFeatures?: readonly EngineFeature[];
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

/** RETRY_MS is the first back-off, and the wait after any other failed step. */
export const RETRY_MS = 10 * SECOND;

/** A container gets this long between its stop signal and KILL, even when the grace period is used up. */
export const MINIMUM_GRACE_MS = 2 * SECOND;

/**
 * A pod that was made to fail, as by a deadline or an eviction, shows as Failed this soon even if it is still stopping.
 */
export const FAILURE_SHOWN_AFTER_MS = 5 * SECOND;
