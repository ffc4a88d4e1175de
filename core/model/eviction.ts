import { formatBytes } from "./quantity";

export const EVICTION_SIGNALS = [
  "memory.available",
  "nodefs.available",
  "nodefs.inodesFree",
  "imagefs.available",
  "imagefs.inodesFree",
  "pid.available",
] as const;

/**
 * An EvictionSignal is a resource that a node can run out of, by the kubelet's name. `nodefs` is the file system of the
 * state folder, and `imagefs` that of the images.
 */
export type EvictionSignal = (typeof EVICTION_SIGNALS)[number];

/** A Threshold is a number of bytes, inodes or process IDs, or a percentage of the capacity. */
export type Threshold = { quantity: number } | { percent: number };

export interface EvictionPolicy {
  /** Pods are evicted when less than this is available. */
  hard: Partial<Record<EvictionSignal, Threshold>>;
  /** A pressure condition lasts this long after its threshold was last met. */
  transitionMs: number;
  /** Nobody asked for this, so a node that cannot measure its engine starts without it. */
  isOptional?: boolean;
}

/** Returns 0 when there is no threshold, so that it is never met. */
export function thresholdAmount(threshold: Threshold | undefined, capacity: number): number {
  if (!threshold) return 0;
  return "quantity" in threshold ? threshold.quantity : Math.floor((capacity * threshold.percent) / 100);
}

/** A Gauge is one measurement of a resource. */
export interface Gauge {
  available: number;
  capacity: number;
  /** A file system's gauge also has the folder that was measured, and its device number. */
  disk?: { folder: string; device: number };
}

/**
 * Gauges lacks what cannot be measured. `dataRoot` is the engine's folder, with containers' logs and usually images.
 */
export type Gauges = Partial<Record<EvictionSignal | "dataRoot", Gauge>>;

export type PressureType = "MemoryPressure" | "DiskPressure" | "PIDPressure";

export const PRESSURE_OF: Record<EvictionSignal, PressureType> = {
  "memory.available": "MemoryPressure",
  "nodefs.available": "DiskPressure",
  "nodefs.inodesFree": "DiskPressure",
  "imagefs.available": "DiskPressure",
  "imagefs.inodesFree": "DiskPressure",
  "pid.available": "PIDPressure",
};

export interface MetThreshold extends Gauge {
  signal: EvictionSignal;
  threshold: number;
}

/** Returns the thresholds that are met. Memory comes first, as on the kubelet. */
export function metThresholds(gauges: Gauges, hard: EvictionPolicy["hard"] = {}): MetThreshold[] {
  return EVICTION_SIGNALS.flatMap((signal) => {
    const gauge = gauges[signal];
    const threshold = thresholdAmount(hard[signal], gauge?.capacity ?? 0);
    return gauge && gauge.available < threshold ? { ...gauge, signal, threshold } : [];
  });
}

/** Formats a threshold as `--eviction-hard` takes it. */
export function formatThreshold(threshold: Threshold): string {
  return "quantity" in threshold ? formatBytes(threshold.quantity) : `${threshold.percent}%`;
}

/** This is the `reason` of an evicted pod, and of an API pod that is rejected while the node is under pressure. */
export const EVICTED = "Evicted";

export function isEvicted({ outcome }: { outcome?: { reason?: string } }): boolean {
  return outcome?.reason === EVICTED;
}
