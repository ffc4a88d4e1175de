import { fstatSync } from "node:fs";
import { constants } from "node:os";
import type { Readable, Writable } from "node:stream";
import type { Cancel } from "../../core/lib/clock";
import type { ProcessSession } from "../../core/model/runtime";
import { complain } from "../output";
import { outputError } from "../report-error";

const ENDING_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] as const;

/** Decides whether the command gets a terminal. As with kubectl, `-t` needs `-i`, and stdin must be a terminal. */
export function wantsTerminal({ stdin, tty }: { stdin: boolean; tty: boolean }): boolean {
  if (!tty) return false;
  if (stdin && process.stdin.isTTY) return true;
  const reason = stdin ? "input is not a terminal or the right kind of file" : "-t needs -i";
  complain("warning", `Unable to use a TTY - ${reason}`);
  return false;
}

/**
 * Warns of input without `-i`, which Compose does not need. A script is not warned: its input may be for a later
 * command.
 */
export function warnOfUnreadInput({ stdin }: { stdin: boolean }): void {
  if (stdin || !process.stderr.isTTY) return;
  const input = fstatSync(0);
  if (input.isFIFO() || input.isFile())
    complain("warning", "the command gets none of this input. To pass it on, add -i");
}

/**
 * Joins a process to this one's input and outputs. Returns its exit code, or 128 plus the signal that ended the wait.
 */
export async function relayProcess(session: ProcessSession, tty: boolean): Promise<number> {
  const interrupted = Promise.withResolvers<number>();
  const interrupt = (signal: NodeJS.Signals): void => interrupted.resolve(128 + constants.signals[signal]);
  for (const signal of ENDING_SIGNALS) process.on(signal, interrupt);
  const restoreTerminal = tty ? shareTerminal(session) : undefined;
  const stopInput = session.stdin && sendInput(session.stdin);
  try {
    const copies = [copy(session.stdout, process.stdout), copy(session.stderr, process.stderr)];
    const finished = Promise.all([session.exitCode, ...copies]).then(([exitCode]) => exitCode);
    return await Promise.race([finished, interrupted.promise]);
  } finally {
    stopInput?.();
    restoreTerminal?.();
    for (const signal of ENDING_SIGNALS) process.off(signal, interrupt);
    session.close();
  }
}

/** Waits for each write, so that nothing is left in a buffer when the command exits. */
async function copy(from: Readable, to: Writable): Promise<void> {
  for await (const chunk of from) {
    await new Promise<void>((resolve, reject) =>
      to.write(chunk, (error) => (error ? reject(outputError(error)) : resolve())),
    );
  }
}

function sendInput(input: Writable): Cancel {
  // A command may exit without reading all of it.
  input.on("error", () => {});
  process.stdin.on("error", () => input.end()).pipe(input);
  return () => process.stdin.unpipe(input).pause();
}

/** Passes keys on unchanged, Ctrl-C included, and keeps the remote terminal as large as this one. */
function shareTerminal(session: ProcessSession): Cancel {
  const screen = [process.stdout, process.stderr].find(({ isTTY }) => isTTY);
  const sendSize = (): void => screen && session.resize({ columns: screen.columns, rows: screen.rows });
  const restore = (): void => {
    process.off("exit", restore);
    screen?.off("resize", sendSize);
    process.stdin.setRawMode(false);
  };
  process.on("exit", restore);
  process.stdin.setRawMode(true);
  screen?.on("resize", sendSize);
  sendSize();
  return restore;
}
