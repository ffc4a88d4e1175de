import type { Duplex } from "node:stream";
import type Docker from "dockerode";
import { explainStartFailure, looksLikeStartFailure } from "../../engine/start-failure";
import { backoffMs } from "../../lib/backoff";
import { sleep } from "../../lib/clock";
import { Failure } from "../../lib/errors";
import type { ExecRequest, ProcessSession, StreamRequest, TerminalSize } from "../../model/runtime";
import type { EngineClient } from "../api/client";
import { jsonLines } from "../api/reply";
import type { Inspection } from "../containers/inspection";
import { openSession } from "./session";

/** The engine's own choice, Ctrl-P Ctrl-Q, would hold back every Ctrl-P. Detaching cannot be turned off. */
const DETACH_KEYS = "ctrl-^,ctrl-],ctrl-^,ctrl-],ctrl-@";

export interface Exec {
  id: string;
  socket: Duplex;
}

export interface ExecState {
  Running: boolean;
  ExitCode: number | null;
  /** `Pid` is the process as the engine's host numbers it. It is 0 until the command has started. */
  Pid: number;
}

/** Tells whether the command has started, or has failed to. */
export function isLaunchOver({ Pid, ExitCode }: ExecState): boolean {
  return Pid > 0 || ExitCode !== null;
}

/** Starts a command. The signal can cancel only the creation, so that a caller always learns of a command that runs. */
export async function startExec(
  engine: EngineClient,
  containerId: string,
  { command, stdin, tty, env }: ExecRequest & { env?: string[] },
  signal?: AbortSignal,
): Promise<Exec> {
  const what = "starting a command";
  const { Id } = await engine.json<{ Id: string }>({
    what,
    method: "POST",
    path: `/containers/${containerId}/exec`,
    body: {
      Cmd: command,
      Env: env,
      Tty: tty,
      AttachStdin: stdin,
      AttachStdout: true,
      AttachStderr: true,
      DetachKeys: DETACH_KEYS,
    },
    signal,
  });
  const socket = await engine.withDockerode({ what }, (docker, abortSignal) =>
    docker.getExec(Id).start({ Detach: false, Tty: tty, hijack: true, abortSignal }),
  );
  return { id: Id, socket };
}

/**
 * Polls until `isReached`, since the engine has no call that waits for an exec. The first poll is nearly always enough.
 */
export async function awaitExecState(
  engine: EngineClient,
  id: string,
  isReached: (state: ExecState) => boolean,
  signal: AbortSignal,
): Promise<ExecState> {
  for (let polls = 1; ; polls++) {
    const path = `/exec/${id}/json`;
    const state = await engine.json<ExecState>({ what: "inspecting a command", method: "GET", path, signal });
    if (isReached(state)) return state;
    await sleep(engine.clock, backoffMs(polls, 5, 1000), signal);
  }
}

export async function execExitCode(engine: EngineClient, id: string, signal: AbortSignal): Promise<number> {
  const { ExitCode } = await awaitExecState(engine, id, ({ Running }) => !Running, signal);
  if (ExitCode === null) throw new Failure("failed", "the engine did not start the command");
  return ExitCode;
}

export async function execSession(
  engine: EngineClient,
  containerId: string,
  request: ExecRequest,
): Promise<ProcessSession> {
  const { id, socket } = await startExec(engine, containerId, request);
  return openSession(
    {
      socket,
      resize: (size) => resize(engine, (docker) => docker.getExec(id), size),
      async startFailure(output, signal) {
        if (!looksLikeStartFailure(output)) return undefined;
        const { Pid } = await awaitExecState(engine, id, isLaunchOver, signal);
        return Pid > 0 ? undefined : explainStartFailure(request.command[0] ?? "", output);
      },
      exitCode: (signal) => execExitCode(engine, id, signal),
    },
    request,
  );
}

/** Attaches to a container. The request's `tty` is ignored: that was settled when the container was created. */
export async function attachSession(
  engine: EngineClient,
  { Id, Config, State }: Inspection,
  { stdin }: StreamRequest,
): Promise<ProcessSession> {
  if (!State.Running && State.Status !== "created")
    throw new Failure("failed", "cannot attach: the container is not running");
  const options = { stream: true, stdin, stdout: true, stderr: true, detachKeys: DETACH_KEYS, hijack: true };
  const socket = (await engine.withDockerode({ what: "attaching to a container" }, (docker, abortSignal) =>
    docker.getContainer(Id).attach({ ...options, abortSignal }),
  )) as Duplex;
  const exitCode = async (signal: AbortSignal): Promise<number> => {
    // Our input has ended, but the container keeps its stdin open and runs on. There is no exit to wait for.
    if (session.stdin?.writableEnded && (Config.Tty || !Config.StdinOnce)) return 0;
    const path = `/containers/${Id}/wait`;
    const end = await engine.stream({ what: "waiting for a container", method: "POST", path, signal });
    const [result] = await Array.fromAsync(jsonLines<{ StatusCode: number }>(end));
    if (!result) throw new Failure("failed", "the engine gave no exit code");
    return result.StatusCode;
  };
  const session = openSession(
    { socket, resize: (size) => resize(engine, (docker) => docker.getContainer(Id), size), exitCode },
    { stdin, tty: Config.Tty },
  );
  return session;
}

function resize(
  engine: EngineClient,
  target: (docker: Docker) => Docker.Exec | Docker.Container,
  size: TerminalSize,
): Promise<void> {
  return engine.withDockerode({ what: "resizing a terminal" }, (docker, abortSignal) =>
    target(docker).resize({ w: size.columns, h: size.rows, abortSignal }),
  );
}
