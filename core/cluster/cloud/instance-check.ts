import { type Clock, SECOND } from "../../lib/clock";
import { runProgram } from "../../lib/run-program";
import { truncate } from "../../lib/text";

const TIMEOUT_MS = 30 * SECOND;
const MAX_OUTPUT_BYTES = 4096;

export interface CloudInstance {
  nodeName: string;
  /** The ID is empty when the Node has none. */
  providerID: string;
}

/**
 * Runs `COMMAND NODE PROVIDER_ID`. The only answers are `exists` and `gone` on stdout, with exit code 0; all else
 * rejects. An exit code alone is no answer, because a script's bug could produce it.
 */
export async function instanceExists(
  command: string,
  { nodeName, providerID }: CloudInstance,
  clock: Clock,
  signal: AbortSignal,
): Promise<boolean> {
  // The provider ID is not trusted, because a node chooses its own.
  if (providerID.startsWith("-")) throw new Error("the node's provider ID would be read as a flag");
  const deadline = { what: command, timeoutMs: TIMEOUT_MS, signal };
  const { exitCode, signalCode, stdout, stderr, overflowed } = await runProgram(clock, deadline, {
    command: [command, nodeName, providerID],
    captureStderr: true,
    maxOutputBytes: MAX_OUTPUT_BYTES,
    onOverflow: "discard",
  });
  if (exitCode !== 0) {
    const ending = signalCode ? `was ended by ${signalCode}` : `ended with code ${exitCode}`;
    const complaint = truncate(stderr.trim(), 200);
    throw new Error(`${command} ${ending}${complaint && `: ${complaint}`}`);
  }
  if (overflowed) throw new Error(`${command} printed far more than one word`);
  const answer = stdout.trim();
  if (answer === "exists" || answer === "gone") return answer === "exists";
  throw new Error(`${command} printed "${truncate(answer, 80)}", which is neither "exists" nor "gone"`);
}
