import { statfsSync, statSync } from "node:fs";
import type { RuntimeInfo } from "../model/engine";
import type { Gauge, Gauges } from "../model/eviction";
import { readKernelFile } from "./kernel-files";

/** Measures what the machine has left. The engine's disk counts only when it is on this machine. */
export function readGauges(stateDir: string, engine: RuntimeInfo | undefined): Gauges {
  const [nodefs, imagefs] = [diskGauges(stateDir), engine?.local ? diskGauges(engine.imageRoot) : {}];
  const dataRoot = engine?.local && engine.dataRoot !== engine.imageRoot ? diskGauges(engine.dataRoot) : imagefs;
  const meminfo = readKernelFile("/proc/meminfo");
  const memory = (name: string): number => 1024 * figure(meminfo, new RegExp(`^${name}:\\s*(\\d+)`, "m"));
  const pids = Math.min(
    ...["pid_max", "threads-max"].map((name) => figure(readKernelFile(`/proc/sys/kernel/${name}`), /(\d+)/)),
  );
  return {
    "memory.available": gauge(memory("MemAvailable"), memory("MemTotal")),
    "nodefs.available": nodefs.bytes,
    "nodefs.inodesFree": nodefs.inodes,
    "imagefs.available": imagefs.bytes,
    "imagefs.inodesFree": imagefs.inodes,
    dataRoot: dataRoot.bytes,
    "pid.available": gauge(pids - figure(readKernelFile("/proc/loadavg"), /\/(\d+)/), pids),
  };
}

/** As on the kubelet, the room that is kept for root counts as used. */
export function usedPercent(folder: string): number | undefined {
  const { bytes } = diskGauges(folder);
  return bytes && 100 * (1 - bytes.available / bytes.capacity);
}

function diskGauges(folder: string): { bytes?: Gauge; inodes?: Gauge } {
  try {
    const { bavail, bsize, blocks, ffree, files } = statfsSync(folder);
    const disk = { folder, device: statSync(folder).dev };
    return { bytes: gauge(bavail * bsize, blocks * bsize, disk), inodes: gauge(ffree, files, disk) };
  } catch {
    return {};
  }
}

/** Some file systems say that they have no blocks or inodes at all. */
function gauge(available: number, capacity: number, disk?: Gauge["disk"]): Gauge | undefined {
  return capacity > 0 && !Number.isNaN(available) ? { available, capacity, disk } : undefined;
}

function figure(text: string, pattern: RegExp): number {
  return Number(pattern.exec(text)?.[1]);
}
