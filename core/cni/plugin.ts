import { type Clock, SECOND, TimeoutError } from "../lib/clock";
import { Failure, messageOf, quietly } from "../lib/errors";
import { isObject } from "../lib/json";
import { runProgram } from "../lib/run-program";
import { printable, truncate } from "../lib/text";
import { findPlugin } from "./config";

export const PLUGIN_TIMEOUT_MS = 60 * SECOND;
const MAX_OUTPUT_BYTES = 2 ** 20;
const MAX_MESSAGE_LENGTH = 500;
/** Plugins run iptables, which a service's PATH may lack. */
const SYSTEM_FOLDERS = "/usr/local/sbin:/usr/sbin:/sbin:/usr/bin:/bin";

export interface PluginCall {
  command: "ADD" | "DEL" | "VERSION";
  binDirs: string[];
  config: { type: string };
  variables: Record<string, string>;
}

/** Runs one plugin and returns what it printed, if that is a JSON object. */
export async function callPlugin(call: PluginCall, clock: Clock): Promise<Record<string, unknown> | undefined> {
  const program = findPlugin(call.config.type, call.binDirs);
  try {
    return await execute(program, call, clock);
  } catch (error) {
    const cause = messageOf(error) + (error instanceof TimeoutError ? " and was killed" : "");
    const words = printable(truncate(cause, MAX_MESSAGE_LENGTH));
    throw new Failure("failed", `the CNI plugin "${call.config.type}" failed (${call.command}): ${words}`);
  }
}

async function execute(
  program: string,
  { command, binDirs, config, variables }: PluginCall,
  clock: Clock,
): Promise<Record<string, unknown> | undefined> {
  const deadline = { what: "it", timeoutMs: PLUGIN_TIMEOUT_MS };
  const { exitCode, signalCode, stdout, stderr } = await runProgram(clock, deadline, {
    command: [program],
    stdin: JSON.stringify(config),
    captureStderr: true,
    maxOutputBytes: MAX_OUTPUT_BYTES,
    onOverflow: "discard",
    env: {
      ...process.env,
      ...variables,
      PATH: [process.env.PATH, SYSTEM_FOLDERS].filter(Boolean).join(":"),
      CNI_COMMAND: command,
      CNI_PATH: binDirs.join(":"),
    },
  });
  const answer = parseObject(stdout);
  if (exitCode === 0) return answer;
  const reported = [answer?.msg, answer?.details].filter((part) => typeof part === "string" && part).join("; ");
  throw new Error(
    reported.trim() || stderr.trim() || stdout.trim() || `it ended with ${signalCode ?? `code ${exitCode}`}`,
  );
}

function parseObject(text: string): Record<string, unknown> | undefined {
  const value: unknown = quietly(() => JSON.parse(text));
  return isObject(value) ? value : undefined;
}
