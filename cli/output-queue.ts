import { codeOf, Failure, messageOf } from "../core/lib/errors";

type Output = NodeJS.WriteStream;

/** Log lines are dropped while this many characters wait for stderr's reader. */
export const MAX_BACKLOG = 2 ** 20;

/**
 * Writes to stdout and stderr, and knows when their readers have taken everything: `process.exit` drops what a pipe had
 * no room for. If both are one pipe they take turns, so that a warning never lands in the middle of a result.
 */
export class OutputQueue {
  readonly #waiting: { output: Output; text: string }[] = [];
  #current: Output | undefined;
  #unfinished = 0;
  #idle: PromiseWithResolvers<void> | undefined;
  #lost: Error | undefined;
  #backlog = 0;
  #dropped: { count: number; notice(count: number): string } | undefined;

  write(output: Output, text: string): void {
    if (output === process.stderr) this.#backlog += text.length;
    this.#waiting.push({ output, text });
    this.#advance();
  }

  /**
   * Writes a log line to stderr. Beyond MAX_BACKLOG, lines are dropped until the reader has caught up, and then `notice`
   * says how many. An `urgent` line has as much room again, so that the error which ends a command is not lost.
   */
  log(line: string, urgent: boolean, notice: (count: number) => string): void {
    const hasRoom = urgent ? this.#backlog < 2 * MAX_BACKLOG : this.#backlog < MAX_BACKLOG && !this.#dropped;
    if (hasRoom) this.write(process.stderr, line);
    else this.#dropped = { count: (this.#dropped?.count ?? 0) + 1, notice };
  }

  /**
   * Waits for the readers. Returns a Failure if writing to stdout failed, except when its reader had closed the pipe.
   */
  async flush(): Promise<Failure | undefined> {
    if (this.#unfinished > 0) {
      this.#idle ??= Promise.withResolvers();
      await this.#idle.promise;
    }
    return this.#lost && new Failure("failed", `cannot write the output: ${messageOf(this.#lost)}`);
  }

  #advance(): void {
    for (let next = this.#waiting[0]; next; next = this.#waiting[0]) {
      const { output, text } = next;
      if (this.#unfinished > 0 && output !== this.#current && areOneFile()) return;
      this.#waiting.shift();
      this.#current = output;
      this.#unfinished++;
      output.write(text, (error) => {
        if (error && output === process.stdout && codeOf(error) !== "EPIPE") this.#lost ??= error;
        if (output === process.stderr) this.#drained(text.length);
        this.#unfinished--;
        this.#advance();
      });
    }
    if (this.#unfinished > 0) return;
    this.#idle?.resolve();
    this.#idle = undefined;
  }

  #drained(length: number): void {
    this.#backlog -= length;
    if (this.#backlog > 0 || !this.#dropped) return;
    const { count, notice } = this.#dropped;
    this.#dropped = undefined;
    this.write(process.stderr, notice(count));
  }
}

function areOneFile(): boolean {
  // Importing node:fs would slow the start of every command.
  const { fstatSync }: typeof import("node:fs") = require("node:fs");
  const [stdout, stderr] = [fstatSync(1), fstatSync(2)];
  return stdout.dev === stderr.dev && stdout.ino === stderr.ino;
}
