import { COMMAND_OUTPUT_BYTES, startFailureIn } from "../../engine/start-failure";
import { killCommandTree, processesIn } from "../../host/kill-tree";
import { isInContainer, parentOf } from "../../host/processes";
import { SECOND, sleep, steadyNow } from "../../lib/clock";
import { Failure } from "../../lib/errors";
import type { CommandResult } from "../../model/runtime";
import { type CriClient, CriError } from "../api/client";

const KILL_PATIENCE_MS = SECOND;
const POLL_MS = 10;

export interface RunningContainer {
  id: string;
  pid: number;
}

export async function runCommand(
  client: CriClient,
  container: RunningContainer,
  command: string[],
  signal: AbortSignal,
): Promise<CommandResult> {
  signal.throwIfAborted();
  const { promise, resolve, reject } = Promise.withResolvers<CommandResult>();
  const call = new AbortController();
  const giveUp = (): void => void killCommand(client, container, call).finally(() => reject(signal.reason));
  signal.addEventListener("abort", giveUp);
  client
    .stream("ExecSync", { containerId: container.id, cmd: command }, call, ({ exitCode, stdout, stderr }) => {
      const output = Buffer.concat([Buffer.from(stdout), Buffer.from(stderr)]).toString(
        "utf8",
        0,
        COMMAND_OUTPUT_BYTES,
      );
      if (!signal.aborted) resolve({ exitCode, output });
    })
    .catch((error) => {
      if (signal.aborted) return;
      const failure = error instanceof CriError && startFailureIn(error.message);
      if (failure) resolve(failure);
      // A "not found" is about the process here, since the container was there a moment ago.
      else reject(error instanceof CriError ? new Failure("failed", error.message) : error);
    });
  return promise.finally(() => signal.removeEventListener("abort", giveUp));
}

/**
 * When its call is cancelled, containerd kills the command, but none of its children. Nor does it say which process that is.
 * So of all the commands in the container, ours is the one that ends now, and its children are found by its session.
 */
async function killCommand({ clock }: CriClient, { id, pid }: RunningContainer, call: AbortController): Promise<void> {
  const shim = parentOf("/proc", pid);
  const commands = processesIn([id]).filter((one) => one !== pid && parentOf("/proc", one) === shim);
  call.abort();
  const deadline = steadyNow(clock) + KILL_PATIENCE_MS;
  while (commands.length > 0 && steadyNow(clock) < deadline) {
    await sleep(clock, POLL_MS);
    const ended = commands.filter((one) => !isInContainer(one, id));
    for (const leader of ended) await killCommandTree(id, leader).catch(() => {});
    if (ended.length > 0) return;
  }
}
