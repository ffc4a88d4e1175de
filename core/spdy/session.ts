import type { Duplex } from "node:stream";
import { type Cancel, type Clock, SECOND, steadyNow } from "../lib/clock";
import { formatDuration } from "../lib/duration";
import { messageOf } from "../lib/errors";
import { encodeFrame, type Frame, FrameParser, GOAWAY_PROTOCOL_ERROR, RESET_STATUS } from "./frames";
import { HeaderDecoder, HeaderEncoder, type StreamHeaders } from "./headers";
import {
  FRAME_TIMEOUT_MS,
  IDLE_TIMEOUT_MS,
  MAX_STREAMS,
  MAX_UNSENT_CONTROL_FRAMES,
  ProtocolError,
  STALL_TIMEOUT_MS,
  TICK_MS,
} from "./limits";
import { SpdyStream } from "./stream";

export interface SessionOptions {
  role: "client" | "server";
  clock: Clock;
  /** What was read from the socket along with the HTTP upgrade. */
  head?: Buffer;
  /** Kubernetes' own servers cancel each stream when they are done, and that is no failure. */
  endsByReset?: boolean;
  /** The peer opened a stream: accept or destroy it. Without this, all are refused. */
  onStream?(stream: SpdyStream): void;
  /** This stream has long gone unread, and holds up the others. Called again while that lasts. */
  onStalled?(stream: SpdyStream): void;
}

/**
 * SPDY/3.1 over one socket, as Kubernetes speaks it: without flow control. The only back-pressure is the socket's, so
 * while one stream is full no stream receives anything.
 */
export class SpdySession {
  readonly #socket: Duplex;
  readonly #options: SessionOptions;
  readonly #parser = new FrameParser();
  readonly #encoder = new HeaderEncoder();
  readonly #decoder = new HeaderDecoder();
  readonly #streams = new Map<number, SpdyStream>();
  /** Since when. */
  readonly #full = new Map<SpdyStream, number>();
  readonly #ended = new AbortController();
  #waitingForRoom: (() => void)[] = [];
  #unsentControlFrames = 0;
  /** A client's streams and pings have odd IDs, a server's even ones. */
  readonly #parity: number;
  #nextId: number;
  #lastPeerId = 0;
  #heardAt: number;
  #cancelTick: Cancel;

  constructor(socket: Duplex, options: SessionOptions) {
    this.#socket = socket;
    this.#options = options;
    this.#nextId = options.role === "client" ? 1 : 2;
    this.#parity = this.#nextId % 2;
    this.#heardAt = steadyNow(options.clock);
    this.#cancelTick = options.clock.after(TICK_MS, () => this.#tick());
    const lost = (): void => this.destroy(connectionReset("the connection was closed"));
    socket.on("error", (error) => this.destroy(error));
    socket.on("end", lost).on("close", lost);
    socket.on("drain", () => this.#drained());
    // Not at once: the callbacks may refer to this session.
    queueMicrotask(() => {
      if (options.head) this.#receive(options.head);
      socket.on("data", (chunk: Buffer) => this.#receive(chunk));
      if (this.#full.size === 0) socket.resume();
      if (socket.destroyed || socket.readableEnded) lost();
    });
  }

  /** Aborts when the session is over. The reason is a ProtocolError if the peer was at fault. */
  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  open(headers: StreamHeaders): SpdyStream {
    const stream = this.#add(this.#nextId, headers, "us");
    this.#nextId += 2;
    if (this.ended.aborted) stream.abort(this.ended.reason);
    this.#send({ type: "syn-stream", streamId: stream.id, fin: false, block: this.#encoder.encode(headers) });
    return stream;
  }

  /**
   * Sends what is queued and leaves it to the peer to hang up. Closing first could cost a slow peer its unread input,
   * as soon as it sent a ping.
   */
  close(): void {
    if (this.ended.aborted) return;
    this.#end(connectionReset("the connection was closed"));
    this.#socket.end();
  }

  destroy(reason: Error = connectionReset("the connection was closed")): void {
    this.#end(reason);
    this.#cancelTick();
    this.#socket.destroy();
  }

  #end(reason: Error): void {
    if (this.ended.aborted) return;
    this.#ended.abort(reason);
    for (const stream of [...this.#streams.values()]) stream.abort(reason);
    this.#waitingForRoom = [];
  }

  #fail(error: ProtocolError): void {
    if (!this.ended.aborted) {
      this.#socket.write(
        encodeFrame({ type: "goaway", lastStreamId: this.#lastPeerId, status: GOAWAY_PROTOCOL_ERROR }),
      );
    }
    this.destroy(error);
  }

  #receive(chunk: Buffer): void {
    this.#heardAt = steadyNow(this.#options.clock);
    if (this.ended.aborted) return;
    try {
      for (const frame of this.#parser.parse(chunk)) {
        this.#handle(frame);
        if (this.ended.aborted) return;
      }
    } catch (error) {
      this.#fail(error instanceof ProtocolError ? error : new ProtocolError(messageOf(error), { cause: error }));
    }
  }

  #handle(frame: Frame): void {
    // A GOAWAY only forbids new streams. The peer then closes the socket.
    if (frame.type === "goaway") return;
    if (frame.type === "ping") {
      if (frame.id % 2 !== this.#parity) this.#ping(frame.id);
      return;
    }
    if (frame.type === "syn-stream") this.#opened(frame.streamId, this.#decoder.decode(frame.block));
    // Frames may still arrive for a stream that we have reset. Their header blocks count all the same.
    const stream = this.#streams.get(frame.streamId);
    switch (frame.type) {
      case "reset":
        if (this.#options.endsByReset && frame.status === RESET_STATUS.cancel) stream?.receiveFin();
        else stream?.abort(connectionReset("the other end reset the connection"));
        return;
      case "data":
        stream?.receiveData(frame.data);
        break;
      case "syn-reply":
      case "headers": {
        const headers = this.#decoder.decode(frame.block);
        if (frame.type === "syn-reply") stream?.receiveReply(headers);
        break;
      }
    }
    if (frame.fin) stream?.receiveFin();
  }

  #opened(id: number, headers: StreamHeaders): void {
    if (id % 2 === this.#parity || id <= this.#lastPeerId) {
      throw new ProtocolError(`the peer may not open stream ${id} after stream ${this.#lastPeerId}`);
    }
    this.#lastPeerId = id;
    const { onStream } = this.#options;
    if (onStream && this.#streams.size < MAX_STREAMS) onStream(this.#add(id, headers, "peer"));
    else this.#send({ type: "reset", streamId: id, status: RESET_STATUS.refused });
  }

  #add(id: number, headers: StreamHeaders, openedBy: "us" | "peer"): SpdyStream {
    const stream: SpdyStream = new SpdyStream(id, headers, openedBy, {
      send: (frame, onRoom) => this.#send(frame, onRoom),
      reply: (reply) => this.#send({ type: "syn-reply", streamId: id, fin: false, block: this.#encoder.encode(reply) }),
      setFull: (full) => this.#setFull(stream, full),
      release: () => this.#streams.delete(id),
    });
    this.#streams.set(id, stream);
    return stream;
  }

  #setFull(stream: SpdyStream, full: boolean): void {
    if (full && !this.#full.has(stream)) {
      this.#full.set(stream, steadyNow(this.#options.clock));
      this.#socket.pause();
    } else if (!full && this.#full.delete(stream) && this.#full.size === 0) {
      this.#heardAt = steadyNow(this.#options.clock);
      this.#socket.resume();
    }
  }

  #send(frame: Frame, onRoom?: () => void): void {
    if (this.ended.aborted) return;
    if (this.#socket.write(encodeFrame(frame))) onRoom?.();
    else if (onRoom) this.#waitingForRoom.push(onRoom);
    else if (++this.#unsentControlFrames > MAX_UNSENT_CONTROL_FRAMES) {
      this.#fail(new ProtocolError(`the peer has left ${MAX_UNSENT_CONTROL_FRAMES} replies unread`));
    }
  }

  #ping(id: number): void {
    // A peer may pause for hours. Pings are then dropped, lest they use up its allowance.
    if (this.#unsentControlFrames < MAX_STREAMS) this.#send({ type: "ping", id });
  }

  #drained(): void {
    this.#unsentControlFrames = 0;
    for (const onRoom of this.#waitingForRoom.splice(0)) onRoom();
  }

  #tick(): void {
    const { clock, role, onStalled } = this.#options;
    this.#cancelTick = clock.after(TICK_MS, () => this.#tick());
    const paused = this.#full.size > 0;
    const silentMs = paused ? 0 : steadyNow(clock) - this.#heardAt;
    if (this.#parser.midFrame && !this.ended.aborted && silentMs >= FRAME_TIMEOUT_MS) {
      this.#fail(new ProtocolError(`a frame stayed incomplete for ${FRAME_TIMEOUT_MS / SECOND}s`));
    } else if (silentMs >= IDLE_TIMEOUT_MS) {
      this.#fail(new ProtocolError(`the peer was silent for ${formatDuration(IDLE_TIMEOUT_MS)}`));
    } else if (role === "client" || paused) {
      // A client shows that it is alive. And a socket that is not read shows a lost peer only when written to.
      this.#ping(2 - this.#parity);
    }
    for (const [stream, since] of [...this.#full])
      if (steadyNow(clock) - since >= STALL_TIMEOUT_MS) onStalled?.(stream);
  }
}

function connectionReset(message: string): Error {
  return Object.assign(new Error(message), { code: "ECONNRESET" });
}
