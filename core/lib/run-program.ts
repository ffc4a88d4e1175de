import { type Clock, type Deadline, withDeadline } from "./clock";
import { readBounded } from "./streams";

export interface ProgramRun {
  command: string[];
  /** This is the program's whole environment. By default it gets this process's. */
  env?: Record<string, string | undefined>;
  stdin?: string;
  /** stderr is dropped unless this is set. */
  captureStderr?: boolean;
  /** The limit applies to stdout and to stderr, each. */
  maxOutputBytes: number;
  onOverflow: "kill" | "discard";
  /**
   * Set this for a program that may prompt. Any other gets a process group of its own, so that Ctrl-C does not cut it
   * short and a kill ends its children too.
   */
  sharesTerminal?: boolean;
}

export interface ProgramResult {
  /** The code is 128 plus the signal's number if a signal ended the program. */
  exitCode: number;
  signalCode: string | number | null;
  stdout: string;
  stderr: string;
  /** The program printed more than the limit, so `stdout` is only the beginning. */
  overflowed: boolean;
}

/** Rejects when the program cannot be started, and kills it and rejects when time runs out or the signal aborts. */
export function runProgram(clock: Clock, deadline: Deadline, run: ProgramRun): Promise<ProgramResult> {
  const { command, env = process.env, stdin, captureStderr, maxOutputBytes, onOverflow, sharesTerminal } = run;
  return withDeadline(clock, deadline, async (signal) => {
    const child = Bun.spawn(command, {
      stdio: [stdin === undefined ? "ignore" : Buffer.from(stdin), "pipe", captureStderr ? "pipe" : "ignore"],
      env,
      detached: !sharesTerminal,
    });
    const kill = (): void => (sharesTerminal ? child.kill("SIGKILL") : killGroup(child.pid));
    signal.addEventListener("abort", kill);
    const read = async (output: ReadableStream<Uint8Array>): Promise<Buffer> => {
      const kept = await readBounded(output.values({ preventCancel: true }), maxOutputBytes);
      if (kept.length <= maxOutputBytes) return kept;
      if (onOverflow === "kill") {
        kill();
        await output.cancel();
      } else await output.pipeTo(new WritableStream());
      return kept;
    };
    const [exitCode, stdout, stderr] = await Promise.all([
      child.exited,
      read(child.stdout),
      child.stderr ? read(child.stderr) : "",
    ]);
    return {
      exitCode,
      signalCode: child.signalCode,
      stdout: stdout.toString(),
      stderr: stderr.toString(),
      overflowed: stdout.length > maxOutputBytes,
    };
  });
}

/** Ends a process that was spawned detached, and all that it has started. */
export function killGroup(leader: number): void {
  try {
    process.kill(-leader, "SIGKILL");
  } catch {
    // The group has just ended.
  }
}
