import { spawn } from "node:child_process";
import { type Clock, SECOND, withDeadline } from "../../lib/clock";
import { killGroup } from "../../lib/process-group";
import { truncate } from "../../lib/text";

const TIMEOUT_MS = 30 * SECOND;
const KEPT_OUTPUT = 4096;

export interface Instance {
  nodeName: string;
  /** Empty when the Node has none. */
  providerID: string;
}

/**
 * Runs `COMMAND NODE PROVIDER_ID`. The only answers are `exists` and `gone` on stdout, with exit code 0; all else
 * rejects. An exit code alone could not be told from a script's accident.
 */
export async function instanceExists(
  command: string,
  { nodeName, providerID }: Instance,
  clock: Clock,
  signal: AbortSignal,
): Promise<boolean> {
  // A node chooses its own provider ID.
  if (providerID.startsWith("-")) throw new Error("the node's provider ID would be read as a flag");
  const answer = await withDeadline(clock, { what: command, timeoutMs: TIMEOUT_MS, signal }, (abort) =>
    outputOf(command, [nodeName, providerID], abort),
  );
  if (answer === "exists" || answer === "gone") return answer === "exists";
  throw new Error(`${command} printed "${truncate(answer, 80)}", which is neither "exists" nor "gone"`);
}

function outputOf(command: string, args: string[], signal: AbortSignal): Promise<string> {
  return new Promise((resolve, reject) => {
    // In a process group of its own, so that a time-out ends what a script has started too.
    const child = spawn(command, args, { stdio: ["ignore", "pipe", "pipe"], detached: true });
    const kill = (): void => {
      if (child.pid) killGroup(child.pid);
    };
    signal.addEventListener("abort", kill);
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"] as const) {
      child[name].on("data", (chunk) => {
        output[name] = (output[name] + chunk).slice(0, KEPT_OUTPUT);
      });
    }
    child.on("error", reject).on("close", (code, killedBy) => {
      signal.removeEventListener("abort", kill);
      const ending = killedBy ? `was ended by ${killedBy}` : `ended with code ${code}`;
      const complaint = truncate(output.stderr.trim(), 200);
      if (code !== 0) reject(new Error(`${command} ${ending}${complaint && `: ${complaint}`}`));
      else if (output.stdout.length === KEPT_OUTPUT) reject(new Error(`${command} printed far more than one word`));
      else resolve(output.stdout.trim());
    });
  });
}
