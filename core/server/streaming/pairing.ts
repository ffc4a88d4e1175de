import type { Cancel, Clock } from "../../lib/clock";
import { STREAM_TYPE } from "../../spdy/channels";
import type { SpdyStream } from "../../spdy/stream";
import { STREAM_CREATION_TIMEOUT_MS } from "./protocol";

/** One socket may have this many unpaired streams. kubectl has one for each connection that it is still opening. */
export const MAX_UNPAIRED_STREAMS = 256;

/** The two streams of one forwarded connection. */
export interface StreamPair {
  port: number;
  data: SpdyStream;
  error: SpdyStream;
}

/** Matches error and data streams by their connection's ID, in whatever order they arrive. */
export class StreamPairing {
  readonly #clock: Clock;
  readonly #waiting = new Map<string, { stream: SpdyStream; forget: Cancel }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Returns the pair that this stream completes, if any. A stream that can never be paired is refused. */
  add(stream: SpdyStream): StreamPair | undefined {
    const type = stream.headers.get(STREAM_TYPE);
    const id = connectionIdOf(stream);
    const partner = this.#waiting.get(id);
    const fits = partner ? partner.stream.headers.get(STREAM_TYPE) !== type : this.#waiting.size < MAX_UNPAIRED_STREAMS;
    if (!fits || !portOf(stream) || (type !== "data" && type !== "error")) return void stream.destroy();
    // Clients send nothing on it, and what is not read would hold up the socket.
    if (type === "error") stream.resume().accept();
    if (!partner) return void this.#hold(id, stream);
    partner.forget();
    const [data, error] = type === "data" ? [stream, partner.stream] : [partner.stream, stream];
    return { port: portOf(data), data, error };
  }

  #hold(id: string, stream: SpdyStream): void {
    const forget = (): void => {
      cancelTimeout();
      stream.off("close", forget);
      this.#waiting.delete(id);
    };
    const cancelTimeout = this.#clock.after(STREAM_CREATION_TIMEOUT_MS, () => {
      forget();
      stream.destroy();
    });
    this.#waiting.set(id, { stream, forget });
    stream.on("close", forget).accept();
  }
}

function connectionIdOf({ id, headers }: SpdyStream): string {
  const named = headers.get("requestid") || headers.get("connectionid");
  // Old clients send no request ID, but open the data stream right after the error stream.
  return named ? `named ${named}` : `pseudo ${headers.get(STREAM_TYPE) === "data" ? id - 2 : id}`;
}

/** Returns the stream's port, or 0 if it names no valid one. */
function portOf({ headers }: SpdyStream): number {
  const text = headers.get("port") ?? "";
  return /^\d{1,5}$/.test(text) && Number(text) <= 0xffff ? Number(text) : 0;
}
