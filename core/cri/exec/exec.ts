import { PassThrough } from "node:stream";
import { finished } from "node:stream/promises";
import { explainStartFailure, startFailureIn } from "../../engine/start-failure";
import { type Clock, SECOND, sleep } from "../../lib/clock";
import { Failure } from "../../lib/errors";
import type { ExecRequest, ProcessSession } from "../../model/runtime";
import type { CriClient } from "../api/client";
import { openStream } from "./stream";

const STUCK_AFTER_MS = 2 * SECOND;

export async function execSession(
  client: CriClient,
  containerId: string,
  request: ExecRequest,
): Promise<ProcessSession> {
  const { command, stdin, tty } = request;
  const asked = { containerId, cmd: command, stdin, tty, stdout: true, stderr: !tty };
  const { url } = await client.call("Exec", asked, { what: "starting a command" });
  const { process, outcome } = await openStream(url, request, client.clock);

  // containerd tells of a command that could not start only at the end. A shell would say so in the output.
  const name = tty ? "stdout" : "stderr";
  const output = new PassThrough();
  process[name].pipe(output, { end: false });
  const exitCode = (process.stdin ? unlessStuck(process, client.clock) : process.exitCode)
    .catch(async (error) => {
      const ending = await outcome.catch(() => undefined);
      const failure = ending && "error" in ending && !request.asKubelet ? startFailureIn(ending.error) : undefined;
      if (!failure) throw error;
      output.write(explainStartFailure(command[0] ?? "", Buffer.from(failure.output)) + (tty ? "\r\n" : "\n"));
      return failure.exitCode;
    })
    .finally(() => output.end())
    .then((code) => finished(output).then(() => code));
  exitCode.catch(() => {});
  return { ...process, [name]: output, exitCode };
}

/**
 * If a command ends with much of its input unread, containerd may wait for ever to pass that on, or hang up before it has
 * given the exit code. A command that ended otherwise has its code at once.
 */
async function unlessStuck({ stdin, stdout, stderr, exitCode, close }: ProcessSession, clock: Clock): Promise<number> {
  const settled = new AbortController();
  const stuck = async (): Promise<number> => {
    await Promise.all([finished(stdout), finished(stderr)]);
    await sleep(clock, STUCK_AFTER_MS, settled.signal);
    if (!settled.signal.aborted && stdin?.writableNeedDrain) close();
    return exitCode;
  };
  try {
    return await Promise.race([exitCode, stuck()]);
  } catch (error) {
    if (!stdin?.writableLength) throw error;
    throw new Failure("failed", "the command ended before it had read its input, and containerd gave no exit code");
  } finally {
    settled.abort();
  }
}
