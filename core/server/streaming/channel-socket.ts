import type { IncomingMessage } from "node:http";
import { Duplex } from "node:stream";
import { type WebSocket, WebSocketServer } from "ws";
import type { Clock } from "../../lib/clock";
import { IDLE_TIMEOUT_MS, STREAM_BUFFER_BYTES, TICK_MS } from "../../spdy/limits";
import type { Upgraded } from "./upgraded";

/** A message is held whole, unlike a SPDY frame. The kubelet has the same limit. */
const MAX_MESSAGE_BYTES = 32 * 2 ** 20;
const BASE64_FIRST_CHANNEL = "0".charCodeAt(0);
const NORMAL_CLOSURE = 1000;

/**
 * Answers the WebSocket handshake, and gives undefined if it was malformed. `protocol` is empty if the client named
 * none.
 */
export function openChannelSocket(
  request: IncomingMessage,
  { socket, head, clock }: Upgraded,
  protocol: string,
): Promise<ChannelSocket | undefined> {
  const server = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: MAX_MESSAGE_BYTES,
    handleProtocols: () => protocol,
  });
  return new Promise((resolve) => {
    socket.once("close", () => resolve(undefined));
    server.handleUpgrade(request, socket, head, (webSocket) =>
      resolve(new ChannelSocket(webSocket, protocol.includes("base64."), clock)),
    );
  });
}

/** Kubernetes' streams over a WebSocket: each message begins with its channel's number. None can be closed alone. */
export class ChannelSocket {
  readonly #channels = new Map<number, Duplex>();
  /** `#full` holds the channels whose input buffer is full. The socket is not read while there are any. */
  readonly #full = new Set<Duplex>();
  readonly #ending = new AbortController();
  #quietMs = 0;

  readonly ended = this.#ending.signal;

  constructor(
    private readonly socket: WebSocket,
    private readonly base64: boolean,
    readonly clock: Clock,
  ) {
    const tick = (): void => {
      cancelTick = clock.after(TICK_MS, tick);
      this.#quietMs += TICK_MS;
      if (this.#quietMs >= IDLE_TIMEOUT_MS) socket.terminate();
      // A socket that is not read learns only by writing that its peer has gone.
      else if (this.#full.size > 0) socket.ping();
    };
    let cancelTick = clock.after(TICK_MS, tick);
    socket.on("message", (message: Buffer) => this.#receive(message));
    socket.on("ping", () => (this.#quietMs = 0));
    socket.on("error", () => socket.terminate());
    socket.once("close", () => {
      cancelTick();
      this.#ending.abort();
      for (const channel of this.#channels.values()) channel.destroy(new Error("the client has closed the WebSocket"));
    });
  }

  /** Messages for a channel that nobody has asked for are dropped. */
  channel(number: number): Duplex {
    const channel = new Duplex({
      highWaterMark: STREAM_BUFFER_BYTES,
      read: () => this.#hasRoom(channel),
      write: (chunk: Buffer, _encoding, done) => this.send(number, chunk, done),
    });
    channel.on("error", () => {}).once("close", () => this.#hasRoom(channel));
    this.#channels.set(number, channel);
    return channel;
  }

  /** `sent` is called when the socket has taken the message. */
  send(number: number, data: Buffer, sent?: (error?: Error) => void): void {
    this.#quietMs = 0;
    const message = this.base64
      ? String.fromCharCode(BASE64_FIRST_CHANNEL + number) + data.toString("base64")
      : Buffer.concat([Buffer.of(number), data]);
    this.socket.send(message, sent);
  }

  close(): void {
    // The client's answer to the closing may lie behind input that nobody wants any more.
    for (const channel of this.#channels.values()) channel.destroy();
    this.socket.close(NORMAL_CLOSURE);
  }

  #receive(message: Buffer): void {
    this.#quietMs = 0;
    const [first] = message;
    if (first === undefined) return;
    const channel = this.#channels.get(this.base64 ? first - BASE64_FIRST_CHANNEL : first);
    const data = this.base64 ? Buffer.from(message.toString("latin1", 1), "base64") : message.subarray(1);
    if (!channel || channel.destroyed || data.length === 0 || channel.push(data)) return;
    this.#full.add(channel);
    this.socket.pause();
  }

  #hasRoom(channel: Duplex): void {
    if (this.#full.delete(channel) && this.#full.size === 0) this.socket.resume();
  }
}
