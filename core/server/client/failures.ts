import { codeOf, Failure, messageOf } from "../../lib/errors";

const NOBODY_THERE = ["ENOENT", "ENOTDIR", "ECONNREFUSED", "ECONNRESET", "EPIPE"];

export class AgentGone extends Failure {
  constructor(cause?: unknown) {
    super("failed", "lost the connection to the agent: it has stopped or is restarting", { cause });
  }
}

/** Turns an error on the agent's socket into a Failure for the user. */
export function socketFailure(path: string, error: unknown): Failure {
  if (error instanceof Failure) return error;
  const code = codeOf(error) ?? "";
  if (NOBODY_THERE.includes(code)) return new AgentGone(error);
  if (code !== "EACCES" && code !== "EPERM")
    return new Failure("failed", `cannot talk to the agent on ${path}: ${messageOf(error)}`);
  return new Failure(
    "failed",
    `permission denied on ${path}: only the user who runs the agent may use it. Run this as that user (with sudo for root), or choose another --state-dir.`,
  );
}
