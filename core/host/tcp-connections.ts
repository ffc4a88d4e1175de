import { findAttribute, NETLINK, NLM_F_DUMP, netlink, uint32 } from "./netlink";
import { createSocketInside, type SandboxProcess, type SocketInside } from "./netns";

const SOCK_DIAG_BY_FAMILY = 20;
const [AF_INET, AF_INET6, IPPROTO_TCP] = [2, 10, 6];
const INET_DIAG_INFO = 2;
const STATE = { established: 1, synReceived: 3, finWait1: 4, closeWait: 8, lastAck: 9, listen: 10, closing: 11 };
/** In these states the queue of bytes to send also counts the closing FIN. */
const CLOSED_BY_SERVER = [STATE.finWait1, STATE.lastAck, STATE.closing];
/** The offsets are those of `struct inet_diag_msg`, which its attributes follow. */
const MESSAGE = { family: 0, state: 1, port: 4, address: 8, sendQueue: 60, size: 72 };
/** The offsets are those of `struct tcp_info`. */
const INFO = {
  retransmits: 2,
  probes: 3,
  lastSent: 44,
  lastReceived: 52,
  notSent: 144,
  segmentsIn: 152,
  segmentsOut: 156,
};
/** A peer that has left this many packets in a row unanswered has gone. That takes about 6 s. */
const MOST_UNANSWERED = 5;
const SOCKET_ID_BYTES = 48;

/** A TcpConnection is the kernel's account of one open connection, as seen from the pod. */
export interface TcpConnection {
  /** The pod's own port. */
  port: number;
  /** A process listens on that port, so the other end is a client. */
  isServed: boolean;
  isLoopback: boolean;
  /** The pod last sent data this long ago. It is Infinity if it never has. The kernel counts in ticks of 1 to 10 ms. */
  sentMsAgo: number;
  /** The pod last received data this long ago. It is Infinity if it never has. */
  receivedMsAgo: number;
  /** The pod has written bytes that a live peer has not confirmed yet. */
  isSending: boolean;
  /** Some of those bytes have not even left, because the peer or the network is slow. */
  isBackedUp: boolean;
}

let socketInside: SocketInside | undefined;

/** readConnections lists the open TCP connections in a sandbox's network. There are none once the sandbox has gone. */
export function readConnections(sandbox: SandboxProcess): TcpConnection[] {
  const listening = new Set<number>();
  const connections: Omit<TcpConnection, "isServed">[] = [];
  readSockets(sandbox, Object.values(STATE), (message) => {
    if (message[MESSAGE.state] === STATE.listen) listening.add(message.readUInt16BE(MESSAGE.port));
    else connections.push(connectionOf(message));
  });
  return connections.map((connection) => ({ ...connection, isServed: listening.has(connection.port) }));
}

/**
 * readListeningPorts lists the TCP ports that listen on more than loopback in a sandbox's network. It returns undefined
 * if that network cannot be entered.
 */
export function readListeningPorts(sandbox: SandboxProcess): number[] | undefined {
  const ports: number[] = [];
  const wasAsked = readSockets(sandbox, [STATE.listen], (message) => {
    const { port, isLoopback } = connectionOf(message);
    if (!isLoopback) ports.push(port);
  });
  return wasAsked ? ports : undefined;
}

/** readSockets reports each TCP socket that is in one of the states. It returns whether the kernel could be asked. */
function readSockets(sandbox: SandboxProcess, states: number[], onSocket: (message: Buffer) => void): boolean {
  socketInside ??= createSocketInside();
  let wasAsked = true;
  const openSocket = (family: number, type: number, protocol: number): number | undefined => {
    const socket = socketInside?.(sandbox, family, type, protocol);
    wasAsked &&= socket !== undefined;
    return socket;
  };
  const stateMask = states.reduce((mask, state) => mask | (1 << state), 0);
  for (const family of [AF_INET, AF_INET6]) {
    const wanted = Uint8Array.of(family, IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1), 0);
    const body = [wanted, uint32(stateMask), new Uint8Array(SOCKET_ID_BYTES)];
    const request = { protocol: NETLINK.sockDiag, type: SOCK_DIAG_BY_FAMILY, flags: NLM_F_DUMP, body, openSocket };
    netlink({ ...request, what: "list a pod's connections" }, onSocket);
  }
  return wasAsked;
}

function connectionOf(message: Buffer): Omit<TcpConnection, "isServed"> {
  // A connection that is still being opened has no `tcp_info`, and counts as one with no data yet.
  const info = findAttribute(message.subarray(MESSAGE.size), INET_DIAG_INFO) ?? Buffer.alloc(INFO.segmentsOut + 4);
  const ageOf = (segments: number, last: number): number =>
    info.readUInt32LE(segments) > 0 ? info.readUInt32LE(last) : Number.POSITIVE_INFINITY;
  const fin = CLOSED_BY_SERVER.includes(message.readUInt8(MESSAGE.state)) ? 1 : 0;
  const isPeerAlive = Math.max(info.readUInt8(INFO.retransmits), info.readUInt8(INFO.probes)) < MOST_UNANSWERED;
  const address = message.toString("hex", MESSAGE.address, MESSAGE.address + 16);
  return {
    port: message.readUInt16BE(MESSAGE.port),
    isLoopback: (message[MESSAGE.family] === AF_INET ? /^7f/ : /^(0{31}1$|0{20}ffff7f)/).test(address),
    sentMsAgo: ageOf(INFO.segmentsOut, INFO.lastSent),
    receivedMsAgo: ageOf(INFO.segmentsIn, INFO.lastReceived),
    isSending: isPeerAlive && message.readUInt32LE(MESSAGE.sendQueue) > fin,
    isBackedUp: isPeerAlive && info.readUInt32LE(INFO.notSent) > fin,
  };
}
