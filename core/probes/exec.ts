import type { ExecAction } from "kubernetes-types/core/v1";
import type { HandlerTarget } from "../model/probe";
import { expand } from "../podspec/environment";
import { type HandlerDeps, MAX_OUTPUT_BYTES, type ProbeResult } from "./handler";

/** As on the kubelet, `$(VAR)` sees only values written in the manifest: one from `valueFrom` is empty. */
export function commandOf({ command = [] }: ExecAction, { container }: HandlerTarget): string[] {
  const variables = new Map(container.env?.map(({ name, value }) => [name, value ?? ""]));
  return command.map((word) => expand(word, variables));
}

export async function probeExec(
  { runtime }: HandlerDeps,
  action: ExecAction,
  target: HandlerTarget,
  signal: AbortSignal,
): Promise<ProbeResult> {
  const {
    exitCode,
    output: whole,
    notStarted,
  } = await runtime.runCommand(target.id, commandOf(action, target), signal);
  const output = whole.slice(0, MAX_OUTPUT_BYTES);
  if (exitCode === 0) return { result: "success", output };
  if (notStarted) return { result: "error", output, code: notStarted === "other" ? undefined : notStarted };
  return { result: "failure", output: output.trim() === "" ? `command exited with ${exitCode}` : output };
}
