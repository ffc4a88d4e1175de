import { type Clock, SECOND, sleep } from "../../core/lib/clock";
import { codeOf, Failure, messageOf } from "../../core/lib/errors";
import type { Write } from "./output";

const READER_CHECK_MS = SECOND;

/** Returns a writer for stdout. A failed write aborts `finished`: with a Failure, unless the reader closed the pipe. */
export function stdoutWriter(finished: AbortController): Write {
  return (bytes) =>
    new Promise((resolve, reject) => {
      process.stdout.write(bytes, (error) => {
        if (!error) return resolve();
        finished.abort(
          codeOf(error) === "EPIPE" ? error : new Failure("failed", `cannot write the log: ${messageOf(error)}`),
        );
        reject(error);
      });
    });
}

/**
 * Aborts when stdout's reader leaves, so that `logs -f | grep -m1 ready` ends even if the container never writes again.
 */
export async function abortWhenReaderLeaves(finished: AbortController, clock: Clock): Promise<void> {
  if (process.platform !== "linux" || process.stdout.isTTY) return;
  const { hangUpCheck } = await import("../../core/host/hang-up");
  const hasLeft = hangUpCheck(process.stdout.fd);
  while (!finished.signal.aborted && !hasLeft() && !process.stdout.destroyed)
    await sleep(clock, READER_CHECK_MS, finished.signal);
  finished.abort();
}
