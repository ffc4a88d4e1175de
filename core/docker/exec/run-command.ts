import { COMMAND_OUTPUT_BYTES, notStartedCause } from "../../engine/start-failure";
import { killCommandTree } from "../../host/kill-tree";
import { innerPid, isInContainer } from "../../host/processes";
import { SECOND, withDeadline } from "../../lib/clock";
import { Failure } from "../../lib/errors";
import type { CommandResult } from "../../model/runtime";
import type { EngineClient } from "../api/client";
import { readFrames } from "../api/frames";
import { factsOf } from "../api/info";
import type { HelperContainers } from "../sandbox/helper-containers";
import { awaitExecState, type Exec, execExitCode, isLaunchOver, startExec } from "./exec";

const KILL_TIMEOUT_MS = 30 * SECOND;
/** A command's children inherit this variable, so they can be found even after they leave their parent and session. */
const MARKER_VARIABLE = "PODWRIGHT_COMMAND_ID";

export interface RunCommandDeps {
  engine: EngineClient;
  helpers: HelperContainers;
  asRoot: boolean;
}

export async function runCommand(
  deps: RunCommandDeps,
  containerId: string,
  command: string[],
  signal: AbortSignal,
): Promise<CommandResult> {
  const { engine } = deps;
  const marker = `${MARKER_VARIABLE}=${crypto.randomUUID()}`;
  const exec = await startExec(engine, containerId, { command, stdin: false, tty: false, env: [marker] }, signal);
  const hangUp = (): void => void exec.socket.destroy();
  signal.addEventListener("abort", hangUp);
  try {
    signal.throwIfAborted();
    const output = await readOutput(exec);
    const exitCode = await execExitCode(engine, exec.id, signal);
    return { exitCode, output, notStarted: notStartedCause(exitCode, output) };
  } catch (error) {
    if (!signal.aborted) {
      throw error instanceof Failure ? error : new Failure("no-engine", "lost the engine while a command ran");
    }
    // Hanging up does not end the command. If killing fails, the container or the engine has gone, and the command too.
    await kill(deps, containerId, exec, marker).catch(() => {});
    throw signal.reason;
  } finally {
    signal.removeEventListener("abort", hangUp);
    hangUp();
  }
}

async function readOutput({ socket }: Exec): Promise<string> {
  let output = Buffer.alloc(0);
  for await (const frames of readFrames(socket)) {
    if (output.length < COMMAND_OUTPUT_BYTES) output = Buffer.concat([output, ...frames.map(({ payload }) => payload)]);
  }
  return output.subarray(0, COMMAND_OUTPUT_BYTES).toString();
}

async function kill(deps: RunCommandDeps, containerId: string, exec: Exec, marker: string): Promise<void> {
  const { engine, helpers, asRoot } = deps;
  const what = "killing a command";
  const { Pid, Running } = await withDeadline(engine.clock, { what, timeoutMs: KILL_TIMEOUT_MS }, (signal) =>
    awaitExecState(engine, exec.id, isLaunchOver, signal),
  );
  const visible = Running && (await factsOf(engine)).info.local && isInContainer(Pid, containerId);
  if (visible && asRoot) {
    try {
      return await killCommandTree(containerId, Pid, marker);
    } catch {
      // This root lacks the capability to signal other users' processes. A helper container has it.
    }
  }
  await helpers.run({
    what,
    args: ["kill", marker, String((visible && innerPid(Pid)) || 0)],
    // `SYS_PTRACE` and `DAC_READ_SEARCH` are needed to read another user's environment.
    access: { PidMode: `container:${containerId}`, CapAdd: ["KILL", "SYS_PTRACE", "DAC_READ_SEARCH"] },
    timeoutMs: KILL_TIMEOUT_MS,
  });
}
