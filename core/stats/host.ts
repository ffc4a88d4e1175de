import { readFile } from "node:fs/promises";
import { NANOSECONDS_PER_TICK } from "../host/processes";

export interface HostUsage {
  at: number;
  bootedAt: number;
  cpuNanoseconds: number;
  memory: { availableBytes: number; usageBytes: number; workingSetBytes: number; rssBytes: number };
}

/** Returns undefined where there is no /proc to read. */
export async function readHostUsage(at: number): Promise<HostUsage | undefined> {
  try {
    return parseHostUsage(await readFile("/proc/stat", "utf8"), await readFile("/proc/meminfo", "utf8"), at);
  } catch {
    return undefined;
  }
}

export function parseHostUsage(stat: string, meminfo: string, at: number): HostUsage {
  const numbers = (text: string, key: string): number[] => {
    const line = text.split("\n").find((line) => line.startsWith(`${key} `));
    if (!line) throw new Error(`no ${key} line`);
    return line.split(/ +/).slice(1).map(Number);
  };
  const bytes = (key: string): number => (numbers(meminfo, `${key}:`)[0] ?? 0) * 1024;
  const [user = 0, nice = 0, system = 0, , , irq = 0, softirq = 0] = numbers(stat, "cpu");
  const usageBytes = bytes("MemTotal") - bytes("MemFree");
  // Kubernetes defines the working set as all used memory but the inactive file cache.
  const workingSetBytes = usageBytes - bytes("Inactive(file)");
  return {
    at,
    bootedAt: (numbers(stat, "btime")[0] ?? 0) * 1000,
    cpuNanoseconds: (user + nice + system + irq + softirq) * NANOSECONDS_PER_TICK,
    memory: {
      availableBytes: bytes("MemTotal") - workingSetBytes,
      usageBytes,
      workingSetBytes,
      rssBytes: bytes("AnonPages"),
    },
  };
}
