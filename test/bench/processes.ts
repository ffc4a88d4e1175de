// What /proc says. The benchmark has a PID namespace of its own, so every process there is one that it started.
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { MINUTE } from "../../core/lib/clock";

const KIB_PER_MIB = 1024;
/** USER_HZ is 100 on every architecture that podwright runs on. */
const NS_PER_TICK = 1e7;
const THREAD_SAMPLE_MS = 250;
const RUNTIME_PROGRAMS = /^(dockerd|docker-proxy|containerd|containerd-shim.*|conmon)$/;

/** Empty once the process has ended. */
export function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "latin1");
  } catch {
    return "";
  }
}

export function allPids(): number[] {
  return readdirSync("/proc").map(Number).filter(Number.isInteger);
}

/** A zombie has no command line. */
export function isAlive(pid: number): boolean {
  return readProc(pid, "cmdline") !== "";
}

/** The processes of containers, sandboxes included. */
export function containerPids(): number[] {
  const own = readlinkSync("/proc/self/ns/pid");
  return allPids().filter((pid) => {
    try {
      return readlinkSync(`/proc/${pid}/ns/pid`) !== own;
    } catch {
      return false;
    }
  });
}

/** The daemons and shims of every container runtime that is up. */
export function runtimePids(): number[] {
  return allPids().filter((pid) => RUNTIME_PROGRAMS.test(readProc(pid, "comm").trim()) && isAlive(pid));
}

function mebibytes(pid: number, file: string, field: string): number {
  const [, kib] = new RegExp(`^${field}:\\s+(\\d+) kB`, "m").exec(readProc(pid, file)) ?? [];
  if (kib === undefined) throw new Error(`process ${pid} has ended`);
  return Number(kib) / KIB_PER_MIB;
}

/** In MiB. What is file-backed, the kernel can drop and read again. */
export function residentMemory(pid: number): { rss: number; anonymous: number; fileBacked: number } {
  const [rss, anonymous] = [mebibytes(pid, "smaps_rollup", "Rss"), mebibytes(pid, "smaps_rollup", "Anonymous")];
  return { rss, anonymous, fileBacked: rss - anonymous };
}

/** In MiB. A page that several processes share counts once. */
export function proportionalMemory(pids: number[]): number {
  return pids.reduce((sum, pid) => sum + mebibytes(pid, "smaps_rollup", "Pss"), 0);
}

export function openDescriptors(pid: number): number {
  return readdirSync(`/proc/${pid}/fd`).length;
}

/** Counts the CPU time of a process from now on: its threads' in nanoseconds, its waited-for children's in ticks. */
export class CpuMeter {
  readonly #threads = new Map<string, number>();
  readonly #atStart: number;

  constructor(private readonly pid: number) {
    this.#atStart = this.#total();
  }

  /** A thread that ends takes its count with it, so the last one seen is kept. */
  sample(): void {
    if (!isAlive(this.pid)) throw new Error(`process ${this.pid} has ended`);
    for (const thread of readdirSync(`/proc/${this.pid}/task`)) {
      const [ns] = readProc(this.pid, `task/${thread}/schedstat`).split(" ");
      if (ns) this.#threads.set(thread, Number(ns));
    }
    if (this.#threads.size === 0) throw new Error("this kernel has no /proc/PID/schedstat");
  }

  usedMs(): number {
    return (this.#total() - this.#atStart) / 1e6;
  }

  #total(): number {
    this.sample();
    const stat = readProc(this.pid, "stat");
    const [childrenUser, childrenSystem] = stat
      .slice(stat.lastIndexOf(")") + 2)
      .split(" ")
      .slice(13, 15);
    const children = (Number(childrenUser) + Number(childrenSystem)) * NS_PER_TICK;
    return this.#threads.values().reduce((sum, ns) => sum + ns, children);
  }
}

/**
 * Milliseconds of CPU a minute, over one window. The runtime's processes are many and keep their threads, so they are
 * read only at its ends.
 */
export async function cpuOver(
  windowMs: number,
  agentPid: number,
  runtime: number[] = [],
): Promise<{ agent: number; runtime: number }> {
  const others = runtime.map((pid) => new CpuMeter(pid));
  const agent = new CpuMeter(agentPid);
  const start = performance.now();
  for (let left = windowMs; left > 0; left = start + windowMs - performance.now()) {
    await Bun.sleep(Math.min(left, THREAD_SAMPLE_MS));
    agent.sample();
  }
  const minutes = (performance.now() - start) / MINUTE;
  return {
    agent: agent.usedMs() / minutes,
    runtime: others.reduce((sum, meter) => sum + meter.usedMs(), 0) / minutes,
  };
}
