import { printable, truncate } from "../lib/text";
import { type CommandResult, NOT_STARTED_CODES } from "../model/runtime";

/** The kubelet keeps this much of a probe's output. */
export const COMMAND_OUTPUT_BYTES = 10 * 1024;

const ENGINE_WORDS = Buffer.from("OCI runtime exec failed: ");
const ANY_ENGINES_WORDS = /^(OCI runtime exec failed|Error: .*: OCI (runtime|permission))/;

/** Docker tells of a command that it could not start on the command's own stdout. A command could print the same. */
export function looksLikeStartFailure(output: Buffer): boolean {
  return output.subarray(0, ENGINE_WORDS.length).equals(ENGINE_WORDS);
}

/** Recognizes a command that Docker or podman could not start. Both report it as if it had run and printed an error. */
export function notStartedCause(exitCode: number, output: string): CommandResult["notStarted"] {
  return NOT_STARTED_CODES.includes(exitCode) && ANY_ENGINES_WORDS.test(output) ? causeIn(output) : undefined;
}

/** containerd reports a command that it could not start as an error of the call. This gives what Docker would. */
export function startFailureIn(error: string): CommandResult | undefined {
  const start = error.indexOf(ENGINE_WORDS.toString());
  if (start < 0) return undefined;
  const output = error.slice(start);
  const notStarted = causeIn(output);
  return { exitCode: notStarted === "no-such-command" ? 127 : 126, output, notStarted };
}

function causeIn(output: string): CommandResult["notStarted"] {
  return /executable file not found|no such file/.test(output) ? "no-such-command" : "other";
}

export function explainStartFailure(program: string, output: Buffer): string {
  const said = output.subarray(ENGINE_WORDS.length).toString().trim();
  const cause = said.replace(/^exec failed: (unable to start container process: )?|: unknown$/g, "");
  const reason = /executable file not found in \$PATH$/.test(cause)
    ? "the container has no such program on its PATH"
    : /^exec: .*: no such file or directory$/.test(cause)
      ? "the container has no such file"
      : /^exec: .*: (permission denied|is a directory)$/.test(cause)
        ? "it is not a file that may be executed"
        : cause;
  return printable(`cannot run "${truncate(program, 200)}": ${reason}`);
}
