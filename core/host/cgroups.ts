import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import type { SystemUsage } from "../model/system-container";
import { readKernelFile } from "./kernel-files";

/**
 * The hierarchies that count and limit. The others stay out of it: systemd tracks its services in `name=systemd` or in
 * the v2 mount of a v1 machine, and a new cpuset has no CPUs.
 */
const CONTROLLERS = ["memory", "cpuacct", "cpu", "pids"] as const;

export type Controller = (typeof CONTROLLERS)[number];

/** A cgroup's name in each hierarchy. On v1 a process may be in a different one in each. */
export type Placement = Partial<Record<Controller, string>>;

interface Mount {
  point: string;
  /** The cgroup at the mount point: not `/` inside some containers. */
  root: string;
}

/** The cgroup file systems of a machine. On v2 all controllers have the same mount. */
export interface Cgroups {
  version: 1 | 2;
  mounts: Partial<Record<Controller, Mount>>;
}

/** Undefined on a machine with none. One that mounts both versions does its counting in v1. */
export function findCgroups(proc: string): Cgroups | undefined {
  const all = readKernelFile(join(proc, "self/mountinfo")).split("\n").flatMap(parseMount);
  const v1 = CONTROLLERS.flatMap((controller) => {
    const mount = all.find(({ type, options }) => type === "cgroup" && options.includes(controller));
    return mount ? [[controller, mount] as const] : [];
  });
  if (v1.length > 0) return { version: 1, mounts: Object.fromEntries(v1) };
  const unified = all.find(({ type }) => type === "cgroup2");
  return unified && { version: 2, mounts: forEachController(unified) };
}

function parseMount(line: string): (Mount & { type: string; options: string[] })[] {
  const [, root, point, type, options] = /^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$/.exec(line) ?? [];
  if (!root || !point || !type || !options) return [];
  const plain = (path: string): string =>
    path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
  return [{ root: plain(root), point: plain(point), type, options: options.split(",") }];
}

function forEachController<T>(value: T): Partial<Record<Controller, T>> {
  return Object.fromEntries(CONTROLLERS.map((controller) => [controller, value]));
}

/** The same name in every hierarchy. */
export function named(cgroup: string): Placement {
  return forEachController(cgroup);
}

export function placementOf({ version }: Cgroups, proc: string, pid: number): Placement {
  const lines = [...readKernelFile(join(proc, `${pid}/cgroup`)).matchAll(/^\d+:([^:]*):(.*)$/gm)];
  const nameIn = (controller: string): string | undefined =>
    lines.find(([, controllers = ""]) => controllers.split(",").includes(version === 2 ? "" : controller))?.[2];
  return Object.fromEntries(CONTROLLERS.map((controller) => [controller, nameIn(controller)]));
}

/** Undefined when the hierarchy is not mounted, or the cgroup lies outside what is. */
export function folderOf({ mounts }: Cgroups, placement: Placement, controller: Controller): string | undefined {
  const [mount, name] = [mounts[controller], placement[controller]];
  // The kernel writes a cgroup outside the reader's cgroup namespace as /../name.
  if (!mount || !name || name.split("/").includes("..")) return undefined;
  const below = relative(mount.root, name);
  return below.split("/")[0] === ".." ? undefined : join(mount.point, below);
}

/** Its folder in each hierarchy, whether or not it exists. */
export function foldersOf(cgroups: Cgroups, placement: Placement): string[] {
  return [...new Set(CONTROLLERS.flatMap((controller) => folderOf(cgroups, placement, controller) ?? []))];
}

export function cgroupExists(cgroups: Cgroups, name: string): boolean {
  return foldersOf(cgroups, named(name)).some((folder) => existsSync(join(folder, "cgroup.procs")));
}

/** The processes that are directly in the cgroup of one hierarchy. */
export function membersOf(cgroups: Cgroups, placement: Placement, controller: Controller): number[] {
  const folder = folderOf(cgroups, placement, controller);
  return folder ? (readKernelFile(join(folder, "cgroup.procs")).match(/\d+/g) ?? []).map(Number) : [];
}

type Figure = [file: string, key?: string];

const FIGURES = {
  1: {
    cpu: ["cpuacct.usage"],
    usage: ["memory.usage_in_bytes"],
    inactiveFiles: ["memory.stat", "total_inactive_file"],
    rss: ["memory.stat", "total_rss"],
    faults: ["memory.stat", "total_pgfault"],
    majorFaults: ["memory.stat", "total_pgmajfault"],
  },
  2: {
    cpu: ["cpu.stat", "usage_usec"],
    usage: ["memory.current"],
    inactiveFiles: ["memory.stat", "inactive_file"],
    rss: ["memory.stat", "anon"],
    faults: ["memory.stat", "pgfault"],
    majorFaults: ["memory.stat", "pgmajfault"],
  },
} satisfies Record<Cgroups["version"], Record<string, Figure>>;

const NANOSECONDS_PER_CPU_UNIT = { 1: 1, 2: 1000 };

/** What a cgroup and all below it use. */
export function cgroupUsage(cgroups: Cgroups, placement: Placement): SystemUsage {
  const figures = FIGURES[cgroups.version];
  const read = (controller: Controller, [file, key]: Figure): number | undefined => {
    const folder = folderOf(cgroups, placement, controller);
    const digits =
      folder && new RegExp(`^${key ? `${key} ` : ""}(\\d+)$`, "m").exec(readKernelFile(join(folder, file)));
    return digits ? Number(digits[1]) : undefined;
  };
  const [cpu, usageBytes] = [read("cpuacct", figures.cpu), read("memory", figures.usage)];
  return {
    ...(cpu !== undefined && { cpuNanoseconds: cpu * NANOSECONDS_PER_CPU_UNIT[cgroups.version] }),
    ...(usageBytes !== undefined && {
      memory: {
        usageBytes,
        workingSetBytes: Math.max(0, usageBytes - (read("memory", figures.inactiveFiles) ?? 0)),
        rssBytes: read("memory", figures.rss) ?? 0,
        pageFaults: read("memory", figures.faults) ?? 0,
        majorPageFaults: read("memory", figures.majorFaults) ?? 0,
      },
    }),
  };
}
