import type { Socket } from "bun";
import type { Cancel } from "../../lib/clock";
import type { Client } from "./responder";
import { framed, frameReader } from "./wire";

const IDLE_SECONDS = 10;
const MOST_CONNECTIONS = { all: 1000, ofOneClient: 500 };
/** A client that leaves this much unread is cut off. */
const MOST_UNSENT_BYTES = 1024 * 1024;

export interface Handler {
  serves(address: string): boolean;
  respond(message: Buffer, client: Client): Buffer | Promise<Buffer> | undefined;
}

export interface ListenAddress {
  hostname: string;
  port: number;
}

/** A Stream is the state of one TCP connection. */
interface Stream {
  client: string;
  read(chunk: Buffer): Buffer[];
  unsent: Buffer;
  /** This many queries have yet to get their replies. */
  open: number;
  /** The client has closed its side. */
  ended?: boolean;
}

export async function listenUdp(address: ListenAddress, handler: Handler): Promise<Cancel> {
  const listener = await Bun.udpSocket({
    ...address,
    socket: {
      data(socket, message, port, client) {
        whenReady(handler.respond(message, { address: client, transport: "udp" }), (reply) => {
          try {
            socket.send(reply, port, client);
          } catch {
            // The kernel reports here that some client has gone, often an earlier one. So this reply gets a second try.
            Promise.try(() => socket.send(reply, port, client)).catch(() => {});
          }
        });
      },
      error() {},
    },
  });
  return () => listener.close();
}

export function listenTcp(address: ListenAddress, handler: Handler): Cancel {
  const streams = new Set<Stream>();
  const hasRoom = (client: string): boolean =>
    streams.size < MOST_CONNECTIONS.all &&
    [...streams].filter((stream) => stream.client === client).length < MOST_CONNECTIONS.ofOneClient;
  const listener = Bun.listen<Stream>({
    ...address,
    allowHalfOpen: true,
    socket: {
      open(socket) {
        const client = socket.remoteAddress;
        socket.data = { client, read: frameReader(), unsent: Buffer.alloc(0), open: 0 };
        if (!handler.serves(client) || !hasRoom(client)) return socket.terminate();
        streams.add(socket.data);
        socket.timeout(IDLE_SECONDS);
      },
      data(socket, chunk) {
        const stream = socket.data;
        for (const message of stream.read(chunk)) {
          socket.timeout(IDLE_SECONDS);
          const reply = handler.respond(message, { address: stream.client, transport: "tcp" });
          if (!reply) return socket.terminate();
          stream.open++;
          whenReady(reply, (bytes) => {
            stream.open--;
            stream.unsent = Buffer.concat([stream.unsent, framed(bytes)]);
            flush(socket);
          });
        }
      },
      end(socket) {
        socket.data.ended = true;
        flush(socket);
      },
      drain: flush,
      timeout: (socket) => socket.terminate(),
      close: (socket) => void streams.delete(socket.data),
      error() {},
    },
  });
  return () => listener.stop(true);
}

function flush(socket: Socket<Stream>): void {
  const stream = socket.data;
  if (stream.unsent.length > 0) stream.unsent = stream.unsent.subarray(Math.max(0, socket.write(stream.unsent)));
  if (stream.unsent.length > MOST_UNSENT_BYTES) socket.terminate();
  else if (stream.ended && stream.open === 0 && stream.unsent.length === 0) socket.end();
}

function whenReady(reply: Buffer | Promise<Buffer> | undefined, send: (reply: Buffer) => void): void {
  if (reply instanceof Promise) void reply.then(send);
  else if (reply) send(reply);
}
