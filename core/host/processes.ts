import { readdirSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { ifPresent } from "../lib/errors";
import type { SystemUsage } from "../model/system-container";
import { readKernelFile } from "./kernel-files";

// The unit of times in /proc, USER_HZ, is a hundredth of a second on every architecture that Bun runs on.
export const NANOSECONDS_PER_TICK = 1e7;

const DOCKER_PROGRAMS = ["dockerd", "podman"];

/** Fields of /proc/PID/stat, as proc(5) numbers them. */
const STAT = { parent: 4, session: 6, minorFaults: 10, majorFaults: 12, userTicks: 14, systemTicks: 15 };

function readStat(proc: string, pid: number): ((field: keyof typeof STAT) => number) | undefined {
  const text = readKernelFile(join(proc, `${pid}/stat`));
  // The second field is the program's name, which may hold anything.
  const fromThird = text.slice(text.lastIndexOf(")") + 2).split(" ");
  return text ? (field) => Number(fromThird[STAT[field] - 3]) : undefined;
}

export function parentOf(proc: string, pid: number): number | undefined {
  return readStat(proc, pid)?.("parent");
}

/** Returns a process's parent and the leader of its session. */
export function relativesOf(pid: number): number[] {
  const stat = readStat("/proc", pid);
  return stat ? [stat("parent"), stat("session")] : [];
}

/**
 * Tells whether this machine's process `pid` is in the container. A PID from the engine needs this check: it may be
 * from another namespace or another machine, and is reused once its process has ended.
 */
export function isInContainer(pid: number, containerId: string): boolean {
  return readKernelFile(`/proc/${pid}/cgroup`).includes(containerId);
}

/** Returns the PID that a process has inside its container. */
export function innerPid(pid: number): number | undefined {
  const last = /^NSpid:.*\t(\d+)$/m.exec(readKernelFile(`/proc/${pid}/status`))?.[1];
  return last === undefined ? undefined : Number(last);
}

export function processUsage(proc: string, pid: number): SystemUsage {
  const stat = readStat(proc, pid);
  if (!stat) return {};
  const status = readKernelFile(join(proc, `${pid}/status`));
  const bytes = (key: string): number => 1024 * Number(new RegExp(`^${key}:\\s*(\\d+)`, "m").exec(status)?.[1] ?? 0);
  return {
    cpuNanoseconds: (stat("userTicks") + stat("systemTicks")) * NANOSECONDS_PER_TICK,
    memory: {
      usageBytes: bytes("VmRSS"),
      workingSetBytes: bytes("VmRSS"),
      rssBytes: bytes("RssAnon"),
      pageFaults: stat("minorFaults") + stat("majorFaults"),
      majorPageFaults: stat("majorFaults"),
    },
  };
}

export function isEngineProcess(proc: string, pid: number, programs = DOCKER_PROGRAMS): boolean {
  return programs.includes(readKernelFile(join(proc, `${pid}/comm`)).trim());
}

/**
 * Finds the engine whose arguments name `endpoint`, or else the only one that names no other socket. Asking the socket
 * for its peer would not do, because under socket activation that is systemd.
 */
export function findEngineProcess(proc: string, endpoint: string, programs?: string[]): number | undefined {
  const engines = enginePids(proc, programs).map((pid) => ({
    pid,
    addresses: [...(readKernelFile(join(proc, `${pid}/cmdline`)).match(/(unix|tcp):\/\/[^\0]*/g) ?? [])],
  }));
  const told = engines.filter(({ addresses }) => addresses.includes(endpoint));
  const likely = told.length > 0 ? told : engines.filter(({ addresses }) => !addresses.some(isOtherSocket));
  return likely.length === 1 ? likely[0]?.pid : undefined;
}

/**
 * Tells whether an address is a Unix socket other than the default one. TCP is usually served beside the default
 * socket.
 */
function isOtherSocket(address: string): boolean {
  return address.startsWith("unix://") && !/^unix:\/\/((\/var)?\/run\/docker\.sock)?$/.test(address);
}

/** Tells whether an engine that this process can see runs in its network namespace. A rootless one has its own. */
export function sharesNetworkWithEngine(): boolean {
  const networkOf = (pid: number | "self"): string | undefined => ifPresent(() => readlinkSync(`/proc/${pid}/ns/net`));
  return enginePids("/proc", [...DOCKER_PROGRAMS, "containerd"]).some((pid) => networkOf(pid) === networkOf("self"));
}

function enginePids(proc: string, programs?: string[]): number[] {
  return readdirSync(proc)
    .map(Number)
    .filter((pid) => pid > 0 && isEngineProcess(proc, pid, programs));
}
