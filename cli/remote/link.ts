import { Duplex } from "node:stream";
import { Failure, messageOf } from "../../core/lib/errors";
import { failureFrom } from "../../core/server/wire";
import { decodeJson, encodeFrame, encodeJson, type Frame, readFrames } from "./frames";

const FRAME = { open: 1, reply: 2, data: 3, credit: 4, end: 5, reset: 6 };
/** A channel sends this much before its reader has taken any. So a stalled reader holds up no other channel. */
export const WINDOW_BYTES = 2 ** 20;

const CLOSED = "the other side has closed the connection";

type Send = (type: number, payload?: Uint8Array) => void;

/** A Channel is one call: a request, one reply, and a stream of bytes in each direction. */
export class Channel extends Duplex {
  readonly #reply = Promise.withResolvers<unknown>();
  readonly #closed = new AbortController();
  readonly #send: Send;
  #credit = WINDOW_BYTES;
  #owed = 0;
  #isWanted = false;
  #hasAllInput = false;
  #resumeWriter: (() => void) | undefined;

  constructor(send: Send) {
    super({ allowHalfOpen: true });
    this.#send = send;
    this.#reply.promise.catch(() => {});
    this.on("error", () => {});
  }

  get reply(): Promise<unknown> {
    return this.#reply.promise;
  }

  /** The signal aborts when either side has closed the channel, or the link is lost. */
  get signal(): AbortSignal {
    return this.#closed.signal;
  }

  receive({ type, payload }: Frame): void {
    if (type === FRAME.reply) this.#reply.resolve(decodeJson(payload));
    else if (type === FRAME.end) {
      this.#hasAllInput = true;
      this.push(null);
    } else if (type === FRAME.data) {
      this.#owed += payload.length;
      this.#isWanted = this.push(payload);
      this.#giveCredit();
    } else if (type === FRAME.credit) {
      this.#takeCredit(decodeJson(payload));
    } else this.#takeReset(decodeJson(payload));
  }

  #takeCredit(bytes: number): void {
    this.#credit += bytes;
    const resume = this.#resumeWriter;
    this.#resumeWriter = undefined;
    resume?.();
  }

  /** A peer that has sent all it had and then hangs up has not failed, so its bytes are still delivered. */
  #takeReset({ kind, message }: { kind?: string; message?: string }): void {
    if (message !== undefined || !this.#hasAllInput) this.destroy(failureFrom(kind, message ?? CLOSED));
    else if (this.readableEnded) this.destroy();
    else this.once("end", () => this.destroy());
  }

  override _read(): void {
    this.#isWanted = true;
    this.#giveCredit();
  }

  override _write(chunk: Buffer, encoding: string, done: () => void): void {
    const piece = chunk.subarray(0, this.#credit);
    this.#credit -= piece.length;
    if (piece.length > 0) this.#send(FRAME.data, piece);
    if (piece.length === chunk.length) done();
    else this.#resumeWriter = () => this._write(chunk.subarray(piece.length), encoding, done);
  }

  override _final(done: () => void): void {
    this.#send(FRAME.end);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    const message = error ? messageOf(error) : undefined;
    const kind = error instanceof Failure ? error.kind : undefined;
    if (!this.readableEnded || !this.writableFinished) this.#send(FRAME.reset, encodeJson({ kind, message }));
    this.#reply.reject(error ?? new Error(CLOSED));
    this.#closed.abort();
    done(error);
  }

  #giveCredit(): void {
    if (!this.#isWanted || this.#owed < WINDOW_BYTES / 4) return;
    this.#send(FRAME.credit, encodeJson(this.#owed));
    this.#owed = 0;
  }
}

/** A Link carries any number of channels over the stdin and stdout of one ssh command. Only the client opens them. */
export class Link {
  readonly #channels = new Map<number, Channel>();
  readonly #write: (bytes: Buffer) => void;
  #lastId = 0;
  #lost: Error | undefined;

  constructor(write: (bytes: Buffer) => void) {
    this.#write = write;
  }

  open(request: unknown): Channel {
    const id = ++this.#lastId;
    const channel = this.#add(id);
    if (this.#lost) channel.destroy(this.#lost);
    else this.#write(encodeFrame(FRAME.open, id, encodeJson(request)));
    return channel;
  }

  /** read takes frames until `source` ends. What `answer` returns or throws for a request goes back as its reply. */
  async read<Request>(
    source: AsyncIterable<Uint8Array>,
    answer?: (request: Request, channel: Channel) => Promise<unknown>,
  ): Promise<void> {
    for await (const frame of readFrames(source)) {
      if (frame.type !== FRAME.open) this.#channels.get(frame.id)?.receive(frame);
      else if (answer) {
        const channel = this.#add(frame.id);
        answer(decodeJson(frame.payload), channel).then(
          (value) => this.#send(frame.id, FRAME.reply, encodeJson(value)),
          (error) => channel.destroy(error),
        );
      }
    }
  }

  /** lose ends every channel with this error, also those that are opened later. */
  lose(error: Error): void {
    this.#lost = error;
    for (const channel of this.#channels.values()) channel.destroy(error);
  }

  #add(id: number): Channel {
    const channel = new Channel((type, payload) => this.#send(id, type, payload));
    this.#channels.set(id, channel);
    return channel.once("close", () => this.#channels.delete(id));
  }

  #send(id: number, type: number, payload?: Uint8Array): void {
    if (!this.#lost) this.#write(encodeFrame(type, id, payload));
  }
}
