import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import type { BlockIo, ContainerUsage } from "../model/runtime";
import type { SystemUsage } from "../model/system-container";
import { readKernelFile, unescapeMountPath } from "./kernel-files";

/**
 * Only these hierarchies, which count and limit, are entered. systemd tracks its services in `name=systemd` or in the
 * v2 mount of a v1 machine, and a new cpuset has no CPUs.
 */
const CONTROLLERS = ["memory", "cpuacct", "cpu", "pids"] as const;

/** Containers' disk traffic is read too. */
const MEASURED = [...CONTROLLERS, "blkio"] as const;

export type Controller = (typeof MEASURED)[number];

/** CgroupPaths has a cgroup's name in each hierarchy. On v1 a process may be in a different cgroup in each. */
export type CgroupPaths = Partial<Record<Controller, string>>;

interface CgroupMount {
  point: string;
  /** This cgroup is at the mount point. Inside some containers it is not `/`. */
  root: string;
}

/** Cgroups describes the cgroup file systems of a machine. On v2 all controllers have the same mount. */
export interface Cgroups {
  version: 1 | 2;
  mounts: Partial<Record<Controller, CgroupMount>>;
}

/** Returns undefined on a machine without cgroups. A machine that mounts both versions does its counting in v1. */
export function findCgroups(proc: string): Cgroups | undefined {
  const all = readKernelFile(join(proc, "self/mountinfo")).split("\n").flatMap(parseMount);
  const v1 = MEASURED.flatMap((controller) => {
    const mount = all.find(({ type, options }) => type === "cgroup" && options.includes(controller));
    return mount ? [[controller, mount] as const] : [];
  });
  if (v1.length > 0) return { version: 1, mounts: Object.fromEntries(v1) };
  const unified = all.find(({ type }) => type === "cgroup2");
  return unified && { version: 2, mounts: forEachController(unified) };
}

/** Lists where each hierarchy is mounted, also those that podwright does not measure. */
export function cgroupMountPoints(): string[] {
  return readKernelFile("/proc/self/mountinfo")
    .split("\n")
    .flatMap(parseMount)
    .map(({ point }) => point);
}

function parseMount(line: string): (CgroupMount & { type: string; options: string[] })[] {
  const [, root, point, type, options] = /^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$/.exec(line) ?? [];
  if (!root || !point || !type || !options) return [];
  return [{ root: unescapeMountPath(root), point: unescapeMountPath(point), type, options: options.split(",") }];
}

function forEachController<T>(value: T): Partial<Record<Controller, T>> {
  return Object.fromEntries(MEASURED.map((controller) => [controller, value]));
}

/** Returns paths with the same name in every hierarchy. */
export function named(cgroup: string): CgroupPaths {
  return forEachController(cgroup);
}

export function placementOf({ version }: Cgroups, proc: string, pid: number): CgroupPaths {
  const lines = [...readKernelFile(join(proc, `${pid}/cgroup`)).matchAll(/^\d+:([^:]*):(.*)$/gm)];
  const nameIn = (controller: string): string | undefined =>
    lines.find(([, controllers = ""]) => controllers.split(",").includes(version === 2 ? "" : controller))?.[2];
  return Object.fromEntries(MEASURED.map((controller) => [controller, nameIn(controller)]));
}

/** Returns undefined when the hierarchy is not mounted, or the cgroup lies outside the part that is. */
export function folderOf({ mounts }: Cgroups, placement: CgroupPaths, controller: Controller): string | undefined {
  const [mount, name] = [mounts[controller], placement[controller]];
  // The kernel writes a cgroup outside the reader's cgroup namespace as /../name.
  if (!mount || !name || name.split("/").includes("..")) return undefined;
  const below = relative(mount.root, name);
  return below.split("/")[0] === ".." ? undefined : join(mount.point, below);
}

/** Returns the cgroup's folder in each hierarchy, whether or not it exists. */
export function foldersOf(cgroups: Cgroups, placement: CgroupPaths): string[] {
  return [...new Set(CONTROLLERS.flatMap((controller) => folderOf(cgroups, placement, controller) ?? []))];
}

export function cgroupExists(cgroups: Cgroups, name: string): boolean {
  return foldersOf(cgroups, named(name)).some((folder) => existsSync(join(folder, "cgroup.procs")));
}

/** Returns the processes that are directly in the cgroup of one hierarchy. */
export function membersOf(cgroups: Cgroups, placement: CgroupPaths, controller: Controller): number[] {
  return (readCgroupFile(cgroups, placement, controller, "cgroup.procs").match(/\d+/g) ?? []).map(Number);
}

/** Returns what a cgroup and all below it use. */
export function cgroupUsage(cgroups: Cgroups, placement: CgroupPaths): SystemUsage {
  const read = (controller: Controller, file: string): string => readCgroupFile(cgroups, placement, controller, file);
  const isV1 = cgroups.version === 1;
  const cpu = isV1 ? counterIn(read("cpuacct", "cpuacct.usage")) : countersIn(read("cpuacct", "cpu.stat")).usage_usec;
  const usageBytes = counterIn(read("memory", isV1 ? "memory.usage_in_bytes" : "memory.current"));
  return {
    ...(cpu !== undefined && { cpuNanoseconds: isV1 ? cpu : cpu * 1000 }),
    ...(usageBytes !== undefined && { memory: memoryUsage(usageBytes, countersIn(read("memory", "memory.stat"))) }),
  };
}

/** Returns undefined when a counter cannot be read, or `pid` is not in the container. */
export function containerCgroupUsage(
  cgroups: Cgroups,
  proc: string,
  { id, pid }: { id: string; pid: number },
  at: number,
): ContainerUsage | undefined {
  const ofProcess = placementOf(cgroups, proc, pid);
  // A process may be in a cgroup below its container's.
  const container = new RegExp(`^.*?${id}[^/]*`);
  const placement = Object.fromEntries(MEASURED.map((name) => [name, ofProcess[name]?.match(container)?.[0]]));
  const { cpuNanoseconds, memory } = cgroupUsage(cgroups, placement);
  const processes = counterIn(readCgroupFile(cgroups, placement, "pids", "pids.current"));
  if (cpuNanoseconds === undefined || !memory || processes === undefined) return undefined;
  return { at, cpuNanoseconds, memory, processes, ...furtherCounters(cgroups, placement) };
}

/** Reads the counters that a kernel may lack. */
function furtherCounters(cgroups: Cgroups, placement: CgroupPaths): Partial<ContainerUsage> {
  const read = (controller: Controller, file: string): string => readCgroupFile(cgroups, placement, controller, file);
  const isV1 = cgroups.version === 1;
  const [cpu, memory] = [countersIn(read("cpu", "cpu.stat")), countersIn(read("memory", "memory.stat"))];
  const nanoseconds = cpu.throttled_time ?? (cpu.throttled_usec ?? 0) * 1000;
  return {
    throttling: cpu.nr_periods
      ? { periods: cpu.nr_periods, throttledPeriods: cpu.nr_throttled ?? 0, nanoseconds }
      : undefined,
    cacheBytes: memory.total_cache ?? memory.file,
    swapBytes: isV1 ? memory.total_swap : counterIn(read("memory", "memory.swap.current")),
    oomKills: countersIn(read("memory", isV1 ? "memory.oom_control" : "memory.events")).oom_kill,
    io: isV1
      ? blockIoV1(read("blkio", "blkio.throttle.io_serviced"), read("blkio", "blkio.throttle.io_service_bytes"))
      : blockIoV2(read("blkio", "io.stat")),
  };
}

/** Both files have lines such as `8:0 Read 5`. */
function blockIoV1(operations: string, bytes: string): BlockIo[] {
  return [...operations.matchAll(/^(\d+:\d+) Total/gm)].map(([, device = ""]) => {
    const figure = (text: string, kind: string): number =>
      Number(new RegExp(`^${device} ${kind} (\\d+)`, "m").exec(text)?.[1] ?? 0);
    return {
      device,
      reads: figure(operations, "Read"),
      writes: figure(operations, "Write"),
      readBytes: figure(bytes, "Read"),
      writtenBytes: figure(bytes, "Write"),
    };
  });
}

function blockIoV2(stat: string): BlockIo[] {
  return [...stat.matchAll(/^(\d+:\d+) rbytes=(\d+) wbytes=(\d+) rios=(\d+) wios=(\d+)/gm)].map(
    ([, device = "", ...figures]) => {
      const [readBytes = 0, writtenBytes = 0, reads = 0, writes = 0] = figures.map(Number);
      return { device, reads, writes, readBytes, writtenBytes };
    },
  );
}

/** Derives the figures from the counters of `memory.stat`. Those that begin with `total_` are cgroup v1's. */
export function memoryUsage(usageBytes: number, stat: Record<string, number | undefined>): ContainerUsage["memory"] {
  return {
    usageBytes,
    workingSetBytes: Math.max(0, usageBytes - (stat.total_inactive_file ?? stat.inactive_file ?? 0)),
    rssBytes: stat.total_rss ?? stat.anon ?? 0,
    pageFaults: stat.total_pgfault ?? stat.pgfault ?? 0,
    majorPageFaults: stat.total_pgmajfault ?? stat.pgmajfault ?? 0,
  };
}

function readCgroupFile(cgroups: Cgroups, placement: CgroupPaths, controller: Controller, file: string): string {
  const folder = folderOf(cgroups, placement, controller);
  return folder ? readKernelFile(join(folder, file)) : "";
}

function counterIn(text: string): number | undefined {
  return /^\d+$/.test(text.trim()) ? Number(text) : undefined;
}

function countersIn(text: string): Record<string, number> {
  return Object.fromEntries([...text.matchAll(/^(\w+) (\d+)$/gm)].map(([, key, value]) => [key, Number(value)]));
}
