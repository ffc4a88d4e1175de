import { readFileSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { codeOf } from "../lib/errors";

const KILL_ROUNDS = 20;

/**
 * Whether this machine's process `pid` is in the container. The engine's word is not enough: it may number processes
 * in another namespace or on another machine, and a number is reused once its process has ended.
 */
export function isInContainer(pid: number, containerId: string): boolean {
  return readProc(pid, "cgroup").includes(containerId);
}

/** The number that a process has inside its container. */
export function innerPid(pid: number): number | undefined {
  const last = /^NSpid:.*\t(\d+)$/m.exec(readProc(pid, "status"))?.[1];
  return last === undefined ? undefined : Number(last);
}

/** Kills a command and all that it started, by the rule in `sandbox/kill.h`. It needs root. */
export async function killCommandTree(containerId: string, first: number, marker: string): Promise<void> {
  const doomed = new Set<number>();
  const add = (pid: number): void => {
    doomed.add(pid);
    // A stopped process starts no more children, and those that it has keep their parent.
    send(pid, containerId, "SIGSTOP");
  };
  try {
    add(first);
    for (let round = 0, before = 0; doomed.size > before && round < KILL_ROUNDS; round++) {
      before = doomed.size;
      for (const pid of (await readdir("/proc")).map(Number)) {
        if (!pid || doomed.has(pid) || !isInContainer(pid, containerId)) continue;
        if (relativesOf(pid).some((relative) => doomed.has(relative)) || (await hasVariable(pid, marker))) add(pid);
      }
    }
  } finally {
    for (const pid of doomed) send(pid, containerId, "SIGKILL");
  }
}

function send(pid: number, containerId: string, signal: NodeJS.Signals): void {
  try {
    if (isInContainer(pid, containerId)) process.kill(pid, signal);
  } catch (error) {
    if (codeOf(error) !== "ESRCH") throw error;
  }
}

/** Its parent, and the leader of its session. */
function relativesOf(pid: number): number[] {
  const stat = readProc(pid, "stat");
  const [, parent, , session] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return [Number(parent), Number(session)];
}

/** Not read synchronously: it is the process's own memory, which may have to be paged in. */
async function hasVariable(pid: number, variable: string): Promise<boolean> {
  const environment = await readFile(`/proc/${pid}/environ`, "latin1").catch(() => "");
  return environment.split("\0").includes(variable);
}

/** Empty for a process that is gone or hidden. */
function readProc(pid: number, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "latin1");
  } catch {
    return "";
  }
}
