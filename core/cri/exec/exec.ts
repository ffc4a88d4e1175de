import { PassThrough } from "node:stream";
import { finished } from "node:stream/promises";
import { explainStartFailure, startFailureIn } from "../../engine/start-failure";
import type { ExecRequest, ProcessSession } from "../../model/runtime";
import type { CriClient } from "../api/client";
import { openStream } from "./stream";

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
  const exitCode = process.exitCode
    .catch(async (error) => {
      const ending = await outcome.catch(() => undefined);
      const failure = ending && "error" in ending ? startFailureIn(ending.error) : undefined;
      if (!failure) throw error;
      output.write(explainStartFailure(command[0] ?? "", Buffer.from(failure.output)) + (tty ? "\r\n" : "\n"));
      return failure.exitCode;
    })
    .finally(() => output.end())
    .then((code) => finished(output).then(() => code));
  exitCode.catch(() => {});
  return { ...process, [name]: output, exitCode };
}
