import { type Clock, steadyNow } from "../lib/clock";
import {
  type EvictionSignal,
  formatThreshold,
  type Gauges,
  type MetThreshold,
  metThresholds,
  PRESSURE_OF,
  type PressureType,
} from "../model/eviction";
import type { Policy } from "../model/policy";
import { formatBytes } from "../model/quantity";

// The memory threshold is the kubelet's default. The kubelet has none for process IDs.
const LOW_MEMORY_BYTES = 100 * 2 ** 20;
const LOW_PID_PERCENT = 5;

/**
 * Shortages says what the node is short of. The texts have no changing figures, because each change is written to the
 * Node.
 */
export interface Shortages extends Partial<Record<PressureType, string>> {
  /** `--low-diskspace-threshold-mb` is met. */
  lowDisk?: string;
  /** These pressures come from `--eviction-hard`. */
  evicting: PressureType[];
}

/** NodePressure compares the node's gauges with its thresholds, and remembers when each threshold was last met. */
export class NodePressure {
  readonly #lastMet = new Map<EvictionSignal, number>();

  constructor(
    private readonly readGauges: () => Gauges,
    private readonly policy: Pick<Policy, "lowDiskBytes" | "eviction">,
    private readonly clock: Clock,
  ) {}

  /** Returns the gauges, and the eviction thresholds that they meet at this moment. */
  read(): { gauges: Gauges; met: MetThreshold[] } {
    const gauges = this.readGauges();
    const met = metThresholds(gauges, this.policy.eviction?.hard);
    for (const { signal } of met) this.#lastMet.set(signal, steadyNow(this.clock));
    return { gauges, met };
  }

  /** A pressure outlasts its cause, or the pod that was evicted would come back at once and cause it again. */
  shortages(): Shortages {
    const { lowDiskBytes, eviction } = this.policy;
    const since = steadyNow(this.clock) - (eviction?.transitionMs ?? 0);
    const shortages = warningsOf(this.read().gauges, lowDiskBytes);
    const evicting = new Set<PressureType>();
    for (const [signal, at] of this.#lastMet) {
      const threshold = eviction?.hard[signal];
      if (!threshold || at < since) continue;
      evicting.add(PRESSURE_OF[signal]);
      shortages[PRESSURE_OF[signal]] = `the node has met --eviction-hard ${signal}<${formatThreshold(threshold)}`;
    }
    return { ...shortages, evicting: [...evicting] };
  }
}

/** Returns the shortages that every node reports, and that evict nothing. */
function warningsOf(gauges: Gauges, lowDiskBytes: number): Omit<Shortages, "evicting"> {
  const low = metThresholds(gauges, {
    "memory.available": { quantity: LOW_MEMORY_BYTES },
    "pid.available": { percent: LOW_PID_PERCENT },
  });
  const first = (type: PressureType): MetThreshold | undefined =>
    low.find(({ signal }) => PRESSURE_OF[signal] === type);
  const [memory, pids] = [first("MemoryPressure"), first("PIDPressure")];
  const disks = [gauges["nodefs.available"], gauges.dataRoot, gauges["imagefs.available"]];
  const disk = disks.find((gauge) => gauge && gauge.available < lowDiskBytes)?.disk;
  const wayOut = "Free some space, or lower --low-diskspace-threshold-mb";
  const lowDisk =
    disk && `the file system of ${disk.folder} has less than ${formatBytes(lowDiskBytes)} free. ${wayOut}`;
  return {
    MemoryPressure: memory && `less than ${formatBytes(LOW_MEMORY_BYTES)} of memory is available`,
    DiskPressure: lowDisk,
    PIDPressure: pids && `nearly all of the ${pids.capacity} process IDs are in use`,
    lowDisk,
  };
}
