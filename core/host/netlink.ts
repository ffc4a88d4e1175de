import { closeSync } from "node:fs";
import { getSystemErrorName } from "node:util";
import { openLibc } from "./libc";

const [AF_NETLINK, SOCK_RAW, SOCK_CLOEXEC, MSG_DONTWAIT] = [16, 3, 0o2000000, 0x40];
const [NLMSG_ERROR, NLMSG_DONE] = [2, 3];
const [NLM_F_REQUEST, NLM_F_ACK, NLA_F_NESTED] = [1, 4, 0x8000];
const HEADER_BYTES = 16;
const REPLY_BYTES = 64 * 1024;

export const NLM_F_DUMP = 0x300;
export const NLM_F_CREATE = 0x400;
export const NETLINK = { route: 0, sockDiag: 4, netfilter: 12 };

const bind = () =>
  openLibc({
    socket: { args: ["int", "int", "int"], returns: "int" },
    send: { args: ["int", "ptr", "usize", "int"], returns: "int" },
    recv: { args: ["int", "ptr", "usize", "int"], returns: "int" },
  });
let bound: ReturnType<typeof bind> | undefined;

const aligned = (length: number): number => (length + 3) & ~3;

export interface NetlinkRequest {
  /** `what` completes the message "cannot ...". */
  what: string;
  protocol: number;
  type: number;
  flags?: number;
  body: Uint8Array[];
  /** These error codes mean that there was nothing to do, and are ignored. */
  harmless?: string[];
  /** This makes the socket in another network namespace. If it returns undefined, there is nobody to ask. */
  openSocket?(family: number, type: number, protocol: number): number | undefined;
}

/**
 * Asks the kernel, and gives the body of each answer to `onAnswer`, which must copy what it keeps. The kernel answers
 * within the call that asks, so nothing here waits.
 */
export function netlink(request: NetlinkRequest, onAnswer?: (body: Buffer) => void): void {
  netlinkEach(request, [request.body], onAnswer);
}

/** Sends the same request with each of several bodies, on one socket. */
export function netlinkEach(
  { what, protocol, type, flags = 0, harmless = [], openSocket }: Omit<NetlinkRequest, "body">,
  bodies: Uint8Array[][],
  onAnswer?: (body: Buffer) => void,
): void {
  if (bodies.length === 0) return;
  bound ??= bind();
  const { libc, errno } = bound;
  const failure = (number: number): Error => {
    const code = getSystemErrorName(-number);
    return Object.assign(new Error(`cannot ${what}: ${code}`), { code });
  };
  const socket = (openSocket ?? libc.socket)(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
  if (socket === undefined) return;
  if (socket < 0) throw failure(errno());
  const reply = Buffer.allocUnsafe(REPLY_BYTES);
  const ask = (body: Uint8Array[]): void => {
    const message = Buffer.concat([Buffer.alloc(HEADER_BYTES), ...body]);
    message.writeUInt32LE(message.length, 0);
    message.writeUInt16LE(type, 4);
    message.writeUInt16LE(flags | NLM_F_REQUEST | NLM_F_ACK, 6);
    if (libc.send(socket, message, message.length, 0) < 0) throw failure(errno());
    for (;;) {
      const size = libc.recv(socket, reply, reply.length, MSG_DONTWAIT);
      if (size < 0) throw failure(errno());
      for (let at = 0; at < size; at += aligned(reply.readUInt32LE(at))) {
        const answer = reply.subarray(at + HEADER_BYTES, at + reply.readUInt32LE(at));
        if (![NLMSG_ERROR, NLMSG_DONE].includes(reply.readUInt16LE(at + 4))) {
          onAnswer?.(answer);
          continue;
        }
        const number = -answer.readInt32LE(0);
        if (number === 0 || harmless.includes(getSystemErrorName(-number))) return;
        throw failure(number);
      }
    }
  };
  try {
    for (const body of bodies) ask(body);
  } finally {
    closeSync(socket);
  }
}

export function attribute(type: number, value: Uint8Array): Buffer {
  const bytes = Buffer.alloc(aligned(4 + value.length));
  bytes.writeUInt16LE(4 + value.length, 0);
  bytes.writeUInt16LE(type, 2);
  bytes.set(value, 4);
  return bytes;
}

export function nested(type: number, ...attributes: Uint8Array[]): Buffer {
  return attribute(type | NLA_F_NESTED, Buffer.concat(attributes));
}

export function uint32(value: number): Uint8Array {
  return new Uint8Array(Uint32Array.of(value).buffer);
}

/** Returns the value that a path of types leads to, through nested attributes. */
export function findAttribute(bytes: Buffer, type: number, ...deeper: number[]): Buffer | undefined {
  for (let at = 0; at + 4 <= bytes.length; at += aligned(bytes.readUInt16LE(at))) {
    if ((bytes.readUInt16LE(at + 2) & ~NLA_F_NESTED) !== type) continue;
    const value = bytes.subarray(at + 4, at + bytes.readUInt16LE(at));
    const [next, ...rest] = deeper;
    return next === undefined ? value : findAttribute(value, next, ...rest);
  }
  return undefined;
}
