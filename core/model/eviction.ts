import { formatBytes } from "./quantity";

export const EVICTION_SIGNALS = [
  "memory.available",
  "nodefs.available",
  "nodefs.inodesFree",
  "imagefs.available",
  "imagefs.inodesFree",
  "pid.available",
] as const;

/** Something that a node can run out of, by the kubelet's name. `nodefs` has the state folder, `imagefs` the images. */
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

/** How much there is of one thing. */
export interface Gauge {
  available: number;
  capacity: number;
  /** Of a file system: the folder that it was measured at, and its number. */
  disk?: { folder: string; device: number };
}

/** What cannot be measured is absent. `dataRoot` has the containers' logs, and as a rule their images too. */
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

/** Memory comes first, as on the kubelet. */
export function metThresholds(gauges: Gauges, hard: EvictionPolicy["hard"] = {}): MetThreshold[] {
  return EVICTION_SIGNALS.flatMap((signal) => {
    const gauge = gauges[signal];
    const threshold = thresholdAmount(hard[signal], gauge?.capacity ?? 0);
    return gauge && gauge.available < threshold ? { ...gauge, signal, threshold } : [];
  });
}

/** As `--eviction-hard` takes it. */
export function formatThreshold(threshold: Threshold): string {
  return "quantity" in threshold ? formatBytes(threshold.quantity) : `${threshold.percent}%`;
}

/** The `reason` of an evicted pod, and of an API pod that is turned down under pressure. */
export const EVICTED = "Evicted";

export function isEvicted({ outcome }: { outcome?: { reason?: string } }): boolean {
  return outcome?.reason === EVICTED;
}
