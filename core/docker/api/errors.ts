import { Failure, isFailure } from "../../lib/errors";
import { printable, truncate } from "../../lib/text";

/** An `EngineError` is a reply with an error status. Outside `core/docker`, only its kind and code count. */
export class EngineError extends Failure {
  constructor(
    readonly status: number,
    message: string,
  ) {
    // A 501 is a refusal, such as for a log driver that cannot be read.
    const code = status >= 500 && status !== 501 ? "engine-fault" : undefined;
    super(status === 404 ? "not-found" : "failed", message, { code });
  }
}

export function isEngineError(error: unknown, status: number): error is EngineError {
  return error instanceof EngineError && error.status === status;
}

/** Pass `unlessGone` to `catch` to turn a `not-found` Failure into undefined. */
export function unlessGone(error: unknown): undefined {
  if (!isFailure(error, "not-found")) throw error;
}

export function engineErrorFromBody(status: number, body: string): EngineError {
  try {
    return new EngineError(status, JSON.parse(body).message.trim());
  } catch {
    // The body is not the engine's JSON, so it comes from a proxy or another server.
    return new EngineError(status, `HTTP ${status}: ${printable(truncate(body.trim(), 200))}`);
  }
}
