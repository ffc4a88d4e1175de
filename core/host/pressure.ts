import { readFileSync, statfsSync } from "node:fs";
import { formatBytes } from "../model/quantity";
import type { RuntimeInfo } from "../model/runtime";

// The kubelet's default threshold for memory. It has none for process IDs.
const LOW_MEMORY_BYTES = 100 * 2 ** 20;
const LOW_PID_SHARE = 0.05;

/** Each says what is running out, or nothing when there is enough or it cannot be measured. */
export interface PressureChecks {
  disk(): string | undefined;
  memory(): string | undefined;
  pids(): string | undefined;
  /** Why a new pod could not be given a network. */
  network?(): string | undefined;
}

export function hostPressureChecks(
  stateDir: string,
  engine: RuntimeInfo | undefined,
  lowDiskBytes: number,
): PressureChecks {
  const folders = engine?.local ? [...new Set([stateDir, engine.dataRoot, engine.imageRoot])] : [stateDir];
  return {
    disk: () => folders.map((folder) => lowDisk(folder, lowDiskBytes)).find(Boolean),
    memory() {
      const available = 1024 * figure("/proc/meminfo", /^MemAvailable:\s*(\d+)/m);
      return available < LOW_MEMORY_BYTES
        ? `less than ${formatBytes(LOW_MEMORY_BYTES)} of memory is available`
        : undefined;
    },
    pids() {
      const limit = Math.min(
        figure("/proc/sys/kernel/pid_max", /(\d+)/),
        figure("/proc/sys/kernel/threads-max", /(\d+)/),
      );
      const free = limit - figure("/proc/loadavg", /\/(\d+)/);
      return free < limit * LOW_PID_SHARE ? `nearly all of the ${limit} process IDs are in use` : undefined;
    },
  };
}

function lowDisk(folder: string, thresholdBytes: number): string | undefined {
  try {
    const { bavail, bsize, blocks } = statfsSync(folder);
    if (blocks === 0 || bavail * bsize >= thresholdBytes) return undefined;
    const wayOut = "Free some space, or lower --low-diskspace-threshold-mb";
    return `the file system of ${folder} has less than ${formatBytes(thresholdBytes)} free. ${wayOut}`;
  } catch {
    return undefined;
  }
}

/** As on the kubelet, the room that is kept for root counts as used. */
export function usedPercent(folder: string): number | undefined {
  try {
    const { bavail, blocks } = statfsSync(folder);
    return blocks === 0 ? undefined : 100 * (1 - bavail / blocks);
  } catch {
    return undefined;
  }
}

/** NaN, which is below nothing, when the file is not there. */
function figure(path: string, pattern: RegExp): number {
  try {
    return Number(pattern.exec(readFileSync(path, "utf8"))?.[1]);
  } catch {
    return Number.NaN;
  }
}
