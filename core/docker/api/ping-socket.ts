import type { Socket } from "bun";

const REQUEST = "HEAD /_ping HTTP/1.1\r\nHost: engine\r\n\r\n";

/**
 * `PingSocket` keeps one connection open for pings. Pinging is most of what an idle agent does, and a whole HTTP
 * request costs about ten times the CPU. Any bytes that come back count as the answer.
 */
class PingSocket {
  #socket: Promise<Socket> | undefined;
  #answer: PromiseWithResolvers<boolean> | undefined;

  constructor(private readonly path: string) {}

  /**
   * Resolves with true on an answer, and with false if the connection broke. It stays pending while the engine is
   * silent.
   */
  ping(): Promise<boolean> {
    if (this.#answer) return this.#answer.promise;
    const answer = Promise.withResolvers<boolean>();
    this.#answer = answer;
    this.#socket ??= this.#connect();
    this.#socket.then(
      (socket) => socket.write(REQUEST),
      () => this.#broken(),
    );
    return answer.promise;
  }

  async #connect(): Promise<Socket> {
    const socket = await Bun.connect({
      unix: this.path,
      socket: { data: () => this.#settle(true), close: () => this.#broken(), error: () => this.#broken() },
    });
    socket.unref();
    return socket;
  }

  #broken(): void {
    this.#socket = undefined;
    this.#settle(false);
  }

  #settle(answered: boolean): void {
    this.#answer?.resolve(answered);
    this.#answer = undefined;
  }
}

const sockets = new Map<string, PingSocket>();

/** Returns the one `PingSocket` for a path, however often the client reconnects. */
export function pingSocket(path: string): PingSocket {
  return sockets.getOrInsertComputed(path, () => new PingSocket(path));
}
