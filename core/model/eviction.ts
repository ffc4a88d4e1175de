export const EVICTION_SIGNALS = [
  "memory.available",
  "nodefs.available",
  "nodefs.inodesFree",
  "imagefs.available",
  "imagefs.inodesFree",
  "pid.available",
] as const;

/** Something that a node can run out of, by the kubelet's name. `nodefs` has the state folder, `imagefs` the engine's. */
export type EvictionSignal = (typeof EVICTION_SIGNALS)[number];

/** In bytes, inodes or process IDs, or as a part of all that there are. */
export type Threshold = { quantity: number } | { percent: number };

export interface EvictionPolicy {
  /** With less available than this, pods are evicted. */
  hard: Partial<Record<EvictionSignal, Threshold>>;
  /** How long a pressure lasts beyond the last time that its threshold was met. */
  transitionMs: number;
}

/** 0, which nothing is below, when there is no threshold. */
export function thresholdAmount(threshold: Threshold | undefined, capacity: number): number {
  if (!threshold) return 0;
  return "quantity" in threshold ? threshold.quantity : Math.floor((capacity * threshold.percent) / 100);
}
