import { eventually } from "./eventually";

export interface ProcessOptions {
  /** Written and then closed. `open` leaves it to the test; absent, the process reads end-of-file. */
  stdin?: string | Uint8Array | { open: true };
  env?: Record<string, string | undefined>;
  cwd?: string;
}

export interface ProcessResult {
  /** 128 plus the signal's number for a process that was killed. */
  code: number;
  stdout: string;
  stderr: string;
  /** Stdout, undecoded. */
  bytes: Buffer;
}

/** A child process whose output is collected as it comes. */
export class TestProcess {
  readonly child: Bun.Subprocess<"pipe", "pipe", "pipe">;
  readonly result: Promise<ProcessResult>;
  readonly #stdout: Uint8Array[] = [];
  readonly #stderr: Uint8Array[] = [];

  constructor(command: string[], { stdin, env, cwd }: ProcessOptions = {}) {
    this.child = Bun.spawn(command, { stdio: ["pipe", "pipe", "pipe"], env: { ...process.env, ...env }, cwd });
    if (typeof stdin === "string" || stdin instanceof Uint8Array || stdin === undefined) void this.#feed(stdin ?? "");
    this.result = Promise.all([
      this.child.exited,
      collect(this.child.stdout, this.#stdout),
      collect(this.child.stderr, this.#stderr),
    ]).then(([code]) => ({ code, stdout: this.stdout(), stderr: this.stderr(), bytes: Buffer.concat(this.#stdout) }));
  }

  get pid() {
    return this.child.pid;
  }

  get running() {
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  stdout() {
    return Buffer.concat(this.#stdout).toString();
  }

  stderr() {
    return Buffer.concat(this.#stderr).toString();
  }

  /** Stdout, then stderr. */
  log() {
    return this.stdout() + this.stderr();
  }

  /** Waits for a match on either output, for as long as the process runs. */
  async waitFor(pattern: RegExp) {
    const isDecided = () => pattern.test(this.log()) || Bun.peek.status(this.result) !== "pending";
    await eventually(isDecided, { what: `output like ${pattern}`, context: () => this.log() });
    const match = pattern.exec(this.log());
    if (!match) throw new Error(`The process ended with no output like ${pattern}:\n${this.log()}`);
    return match;
  }

  stop(signal: NodeJS.Signals = "SIGTERM") {
    if (this.running) this.child.kill(signal);
    return this.result;
  }

  async #feed(input: string | Uint8Array) {
    try {
      await this.child.stdin.write(input);
      await this.child.stdin.end();
    } catch {
      // A process may end without reading all its input.
    }
  }
}

async function collect(stream: ReadableStream<Uint8Array>, chunks: Uint8Array[]) {
  for await (const chunk of stream) chunks.push(chunk);
}
