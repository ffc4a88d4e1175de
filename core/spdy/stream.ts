import { Duplex } from "node:stream";
import { type Frame, RESET_STATUS } from "./frames";
import type { StreamHeaders } from "./headers";
import { ProtocolError, STREAM_BUFFER_BYTES } from "./limits";

/** Short enough that streams take turns on the socket. */
const DATA_FRAME_BYTES = 64 * 1024;

/** What a stream needs of its session. */
export interface StreamLink {
  /** `onRoom` is called once the socket can take more. */
  send(frame: Frame, onRoom?: () => void): void;
  reply(headers: StreamHeaders): void;
  setFull(full: boolean): void;
  /** No further frame concerns this stream. */
  release(): void;
}

type WriteCallback = (error?: Error | null) => void;

/** One stream of a session. `end()` half-closes it and `destroy()` resets it. */
export class SpdyStream extends Duplex {
  readonly #link: StreamLink;
  readonly #reply = Promise.withResolvers<StreamHeaders>();
  #owesReply: boolean;
  #sentFin = false;
  #receivedFin = false;
  #released = false;

  constructor(
    readonly id: number,
    readonly headers: StreamHeaders,
    openedBy: "us" | "peer",
    link: StreamLink,
  ) {
    super({ allowHalfOpen: true, highWaterMark: STREAM_BUFFER_BYTES });
    this.#link = link;
    this.#owesReply = openedBy === "peer";
    // A peer may reset a stream that nobody is using yet, which must not bring the process down.
    this.on("error", () => {});
    this.#reply.promise.catch(() => {});
  }

  /** Of a stream that we opened: the headers with which the peer accepted it. */
  get reply(): Promise<StreamHeaders> {
    return this.#reply.promise;
  }

  /** Answers the peer that opened it. Writing or ending does so too. */
  accept(headers: StreamHeaders = new Map()): void {
    if (!this.#owesReply || this.#released) return;
    this.#owesReply = false;
    this.#link.reply(headers);
  }

  /** Ends our half and forgets the stream, without the reset that could cost the peer what it has not read yet. */
  leave(): void {
    this.resume().end(() => {
      this.#release();
      this.destroy();
    });
  }

  receiveReply(headers: StreamHeaders): void {
    this.#reply.resolve(headers);
  }

  receiveData(data: Buffer): void {
    if (data.length === 0) return;
    if (this.#receivedFin) throw new ProtocolError(`stream ${this.id} has data after its end`);
    if (!this.push(data) && !this.#released) this.#link.setFull(true);
  }

  receiveFin(): void {
    if (this.#receivedFin) return;
    this.#receivedFin = true;
    this.#link.setFull(false);
    if (this.#sentFin) this.#release();
    this.push(null);
  }

  /** The peer reset it, or the session is gone. */
  abort(reason: Error): void {
    this.#release();
    // What arrived just before still reaches a reader that keeps up, as with a TCP reset.
    setImmediate(() => this.destroy(reason));
  }

  override _read(): void {
    this.#link.setFull(false);
  }

  override _write(chunk: Buffer, encoding: BufferEncoding, done: WriteCallback): void {
    this.accept();
    const [data, rest] = [chunk.subarray(0, DATA_FRAME_BYTES), chunk.subarray(DATA_FRAME_BYTES)];
    const next = (): void => (rest.length > 0 ? this._write(rest, encoding, done) : done());
    if (this.#released) done();
    else this.#link.send({ type: "data", streamId: this.id, fin: false, data }, next);
  }

  override _final(done: WriteCallback): void {
    // An aborted stream must not look finished. It is about to be destroyed.
    if (this.#released) return;
    this.accept();
    this.#sentFin = true;
    this.#link.send({ type: "data", streamId: this.id, fin: true, data: Buffer.alloc(0) });
    if (this.#receivedFin) this.#release();
    done();
  }

  override _destroy(error: Error | null, done: WriteCallback): void {
    const status = this.#owesReply ? RESET_STATUS.refused : RESET_STATUS.cancel;
    if (!this.#released) this.#link.send({ type: "reset", streamId: this.id, status });
    this.#release();
    this.#reply.reject(error ?? new Error("the stream was closed before the peer answered"));
    done(error);
  }

  #release(): void {
    if (this.#released) return;
    this.#released = true;
    this.#link.setFull(false);
    this.#link.release();
  }
}
