import { codeOf, Failure, messageOf } from "../core/lib/errors";
import { EXIT_CODES } from "./exit-codes";
import { complain } from "./output";

/** ReaderGone means that the output's reader closed the pipe, as `| head` does. That is no failure. */
class ReaderGone extends Error {}

/** Turns an EPIPE from writing the output into ReaderGone. A broken pipe anywhere else stays a failure. */
export function outputError(error: unknown): unknown {
  return codeOf(error) === "EPIPE" ? new ReaderGone("the output's reader has gone", { cause: error }) : error;
}

/** Prints the error that ended a command, and returns its exit code. */
export function reportError(error: unknown): number {
  if (error instanceof ReaderGone) return 0;
  complain("error", process.env.PODWRIGHT_DEBUG ? Bun.inspect(error) : messageOf(error));
  return error instanceof Failure ? EXIT_CODES[error.kind] : EXIT_CODES.failed;
}
