import { Readable, Writable } from "node:stream";
import { encodeFrame, encodeJson } from "./frames";
import type { Channel } from "./link";
import { OUTPUT, type Screens } from "./protocol";

/**
 * ClientStreams puts the client's stdin, stdout and stderr in the place of this process's. So every command works over
 * ssh as it is written. Once the channel has closed, the input is at its end and output is dropped.
 */
export class ClientStreams {
  readonly #channel: Channel;
  readonly #stdout = this.#output(OUTPUT.stdout);
  readonly #stderr = this.#output(OUTPUT.stderr);

  constructor(channel: Channel, screens: Screens) {
    this.#channel = channel;
    const setRawMode = (isRaw: boolean): void => this.send(OUTPUT.rawMode, isRaw);
    const stdin = Object.assign(Readable.from(this.#input(), { objectMode: false }), screens.stdin, { setRawMode });
    for (const [name, value] of Object.entries({ stdin, stdout: this.#stdout, stderr: this.#stderr }))
      Object.defineProperty(process, name, { value, configurable: true });
    this.resize(screens);
  }

  send(type: number, value: unknown): void {
    this.#channel.write(encodeFrame(type, 0, encodeJson(value)));
  }

  resize({ stdout, stderr }: Screens): void {
    Object.assign(this.#stdout, stdout).emit("resize");
    Object.assign(this.#stderr, stderr).emit("resize");
  }

  /** After `closeOutput`, stdout fails as a pipe with no reader does. */
  closeOutput(): void {
    const error = Object.assign(new Error("broken pipe"), { code: "EPIPE" });
    // A destroyed stream would fail later writes with an error of its own, which commands take for a fault.
    const write = (...args: unknown[]): boolean => {
      const done = args.at(-1);
      if (typeof done === "function") process.nextTick(done, error);
      return false;
    };
    Object.assign(this.#stdout, { write }).destroy(error);
  }

  async *#input(): AsyncGenerator<Buffer> {
    this.send(OUTPUT.readInput, null);
    try {
      yield* this.#channel.iterator({ destroyOnReturn: false });
    } catch {
      // The connection is lost, which the command learns by a signal.
    }
  }

  #output(type: number): Writable {
    const stream = new Writable({
      write: (chunk: Buffer, _encoding, done) => {
        const channel = this.#channel;
        if (channel.destroyed || channel.write(encodeFrame(type, 0, chunk))) return done();
        const resume = (): void => {
          channel.off("drain", resume).off("close", resume);
          done();
        };
        channel.on("drain", resume).on("close", resume);
      },
    });
    // The descriptor is the link's, which is where the bytes go.
    return Object.assign(stream, { fd: 1 }).on("error", () => {});
  }
}
