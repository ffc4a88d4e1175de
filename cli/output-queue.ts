import { codeOf, Failure, messageOf } from "../core/lib/errors";

type Output = NodeJS.WriteStream;

/**
 * Writes to stdout and stderr, and knows when all has been taken: `process.exit` drops what a pipe had no room for.
 * The two take turns, as they may be one pipe, where a warning would otherwise land in the middle of a result.
 */
export class OutputQueue {
  readonly #waiting: { output: Output; text: string }[] = [];
  #current: Output | undefined;
  #unfinished = 0;
  #idle: PromiseWithResolvers<void> | undefined;
  #lost: Error | undefined;

  write(output: Output, text: string): void {
    this.#waiting.push({ output, text });
    this.#advance();
  }

  /** Waits for the readers. Returns why a result was lost, unless its reader had just left. */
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
      if (this.#unfinished > 0 && output !== this.#current) return;
      this.#waiting.shift();
      this.#current = output;
      this.#unfinished++;
      output.write(text, (error) => {
        if (error && output === process.stdout && codeOf(error) !== "EPIPE") this.#lost ??= error;
        this.#unfinished--;
        this.#advance();
      });
    }
    if (this.#unfinished > 0) return;
    this.#idle?.resolve();
    this.#idle = undefined;
  }
}
