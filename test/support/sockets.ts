import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { Duplex, type Readable } from "node:stream";

/** Two ends of a connection in memory, with half-close and back-pressure. Destroying one closes the other. */
export function socketPair(): [Duplex, Duplex] {
  const blocked = new Map<Duplex, () => void>();
  const end = (other: () => Duplex): Duplex =>
    new Duplex({
      read() {
        const resume = blocked.get(this);
        blocked.delete(this);
        resume?.();
      },
      write(chunk, _encoding, done) {
        queueMicrotask(() => {
          blocked.set(other(), done);
          if (other().push(chunk) && blocked.delete(other())) done();
        });
      },
      final(done) {
        other().push(null);
        done();
      },
      destroy(error, done) {
        if (!this.writableFinished || !this.readableEnded) setImmediate(() => other().destroy());
        done(error);
      },
    });
  const a: Duplex = end(() => b);
  const b: Duplex = end(() => a);
  return [a, b];
}

export async function dial(port: number, host = "127.0.0.1") {
  const socket = connect({ host, port, allowHalfOpen: true }).on("error", () => {});
  await once(socket, "connect");
  return socket;
}

/** A server on a free loopback port. */
export async function listen(onConnection: (socket: Socket) => void, host = "127.0.0.1") {
  const sockets = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    sockets.add(socket);
    onConnection(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
  });
  await once(server.listen(0, host), "listening");
  return {
    port: (server.address() as AddressInfo).port,
    sockets,
    [Symbol.dispose]() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

/** Everything up to the end. Unlike iterating, it leaves the other direction open. */
export async function readAll(stream: Readable) {
  const chunks: Buffer[] = [];
  await once(stream.on("data", (chunk) => chunks.push(chunk)).resume(), "end");
  return Buffer.concat(chunks);
}

/** Sends a request, closes the write side, and reads the reply. */
export async function exchange(connection: Duplex, request: string | Buffer) {
  return (await readAll(connection.end(request))).toString("latin1");
}

/** Resolves however the stream closes. */
export async function closed(stream: Duplex) {
  if (!stream.closed) await new Promise((resolve) => stream.on("error", () => {}).once("close", resolve));
}
