import { codeOf, Failure, messageOf } from "../core/lib/errors";
import { EXIT_CODES } from "./exit-codes";
import { complain } from "./output";

/** The reader of the output has what it wanted, as with `| head`. */
class ReaderGone extends Error {}

/** For an error from writing the output. A broken pipe anywhere else is a failure. */
export function outputError(error: unknown): unknown {
  return codeOf(error) === "EPIPE" ? new ReaderGone("the output's reader has gone", { cause: error }) : error;
}

/** Tells what ended a command. Returns the exit code. */
export function reportError(error: unknown): number {
  if (error instanceof ReaderGone) return 0;
  complain("error", process.env.PODWRIGHT_DEBUG ? Bun.inspect(error) : messageOf(error));
  return error instanceof Failure ? EXIT_CODES[error.kind] : EXIT_CODES.failed;
}
