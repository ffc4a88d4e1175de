import type { Cancel } from "../../lib/clock";
import type { Exchange } from "./forwarder";
import { framed, frameReader, isReplyTo } from "./wire";

/** A UDP socket takes new queries for this long. So a busy server opens few, and no source port lasts long enough to guess. */
const REUSE_MS = 100;

interface Server {
  hostname: string;
  port: number;
}

interface Listener {
  receive(message: Buffer): void;
  fail(): void;
}

/** A Channel is a socket to one server, with at most one query under way. */
interface Channel {
  listener?: Listener;
  send(query: Buffer): void;
  close: Cancel;
  /** It may take another query. */
  reusable?: boolean;
}

/** Returns an Exchange with `port` of each server. */
export function socketExchange(port: number): Exchange {
  const idleByServer = new Map<string, Set<Channel>>();
  return (query, hostname, transport, done) => {
    const idle = idleByServer.getOrInsert(hostname, new Set());
    let channel: Channel | undefined;
    let state: "waiting" | "answered" | "over" = "waiting";
    const finish = (reply?: Buffer): void => {
      if (state !== "waiting") return;
      state = reply ? "answered" : "over";
      done(reply);
    };
    const use = (opened: Channel): void => {
      channel = opened;
      opened.listener = { receive: (message) => isReplyTo(query, message) && finish(message), fail: () => finish() };
      if (state === "waiting") Promise.try(opened.send, query).catch(() => finish());
      else opened.close();
    };
    const [spare] = transport === "udp" ? idle : [];
    if (spare) {
      idle.delete(spare);
      use(spare);
    } else {
      const opening = transport === "udp" ? openUdp({ hostname, port }, idle) : openTcp({ hostname, port });
      opening.then(use, () => finish());
    }
    return () => {
      // A socket whose reply has not come is closed, so that a late one is never taken for the next query's.
      if (state === "answered" && channel?.reusable) idle.add(channel);
      else channel?.close();
      state = "over";
      channel = undefined;
    };
  };
}

async function openUdp(server: Server, idle: Set<Channel>): Promise<Channel> {
  const channel: Channel = { send: (query) => socket.send(query), close: () => socket.close(), reusable: true };
  const socket = await Bun.udpSocket({
    hostname: server.hostname.includes(":") ? "::" : "0.0.0.0",
    connect: server,
    socket: { data: (_, message) => channel.listener?.receive(message), error: () => channel.listener?.fail() },
  });
  setTimeout(() => {
    channel.reusable = false;
    if (idle.delete(channel)) socket.close();
  }, REUSE_MS);
  return channel;
}

async function openTcp(server: Server): Promise<Channel> {
  const channel: Channel = { send: (query) => socket.write(framed(query)), close: () => socket.terminate() };
  const read = frameReader();
  const fail = (): void => channel.listener?.fail();
  const socket = await Bun.connect({
    ...server,
    socket: {
      data(_, chunk) {
        for (const message of read(chunk)) channel.listener?.receive(message);
      },
      close: fail,
      error: fail,
    },
  });
  return channel;
}
