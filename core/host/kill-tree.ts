import { readdirSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { type Clock, sleep } from "../lib/clock";
import { codeOf, Failure } from "../lib/errors";
import { isInContainer, relativesOf } from "./processes";

const KILL_ROUNDS = 20;

/** Kills a command and all that it started, by the rule in `sandbox/kill.h`. It needs root. */
export async function killCommandTree(containerId: string, first: number, marker?: string): Promise<void> {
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
        if (relativesOf(pid).some((relative) => doomed.has(relative)) || (marker && (await hasVariable(pid, marker))))
          add(pid);
      }
    }
  } finally {
    for (const pid of doomed) send(pid, containerId, "SIGKILL");
  }
}

export function processesIn(containerIds: string[]): number[] {
  const isIn = (pid: number): boolean => containerIds.some((id) => isInContainer(pid, id));
  return readdirSync("/proc")
    .map(Number)
    .filter((pid) => pid > 0 && isIn(pid));
}

/** Kills all that runs in these containers, and rejects if something outlasts that. It needs root. */
export async function killProcessesOf(containerIds: string[], clock: Clock): Promise<void> {
  for (let round = 1, left = processesIn(containerIds); left.length > 0; round++, left = processesIn(containerIds)) {
    if (round > KILL_ROUNDS) throw new Failure("failed", `process ${left[0]} of an ended container cannot be killed`);
    for (const pid of left) for (const id of containerIds) send(pid, id, "SIGKILL");
    await sleep(clock, 10 * round);
  }
}

function send(pid: number, containerId: string, signal: NodeJS.Signals): void {
  try {
    if (isInContainer(pid, containerId)) process.kill(pid, signal);
  } catch (error) {
    if (codeOf(error) !== "ESRCH") throw error;
  }
}

/** The read is asynchronous, because it comes from the process's own memory, which may have to be paged in. */
async function hasVariable(pid: number, variable: string): Promise<boolean> {
  const environment = await readFile(`/proc/${pid}/environ`, "latin1").catch(() => "");
  return environment.split("\0").includes(variable);
}
