import { SECOND, sleep, systemClock } from "../core/lib/clock";

const SIGNALS = ["SIGINT", "SIGTERM"];
const READER_TIMEOUT_MS = 5 * SECOND;

const interrupted = new AbortController();

/** Aborts on the first Ctrl-C or SIGTERM, so that the command can end in good order. A second one ends it at once. */
export function interruption(): AbortSignal {
  for (const signal of SIGNALS) process.once(signal, () => interrupted.abort());
  return interrupted.signal;
}

/** Aborts as `interruption` does, and also on SIGHUP, which may come twice: from the shell and from the kernel. */
export function interruptionOrHangUp(): AbortSignal {
  process.on("SIGHUP", () => interrupted.abort());
  return interruption();
}

/**
 * Resolves when a finished command must stop waiting for its readers: never, as for a pager, unless it was interrupted.
 * After this call a signal ends the process at once.
 */
export function outputDeadline(): Promise<void> {
  for (const signal of [...SIGNALS, "SIGHUP"]) process.removeAllListeners(signal);
  return interrupted.signal.aborted ? sleep(systemClock, READER_TIMEOUT_MS) : new Promise(() => {});
}

/** Aborts on Ctrl-C, and when nobody reads the output any more, as after `| head`. */
export function watchEnd(): AbortSignal {
  const unread = new AbortController();
  process.stdout.once("error", () => unread.abort());
  return AbortSignal.any([interruption(), unread.signal]);
}

export function whenAborted(signal: AbortSignal): Promise<undefined> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve(undefined);
    else signal.addEventListener("abort", () => resolve(undefined));
  });
}
