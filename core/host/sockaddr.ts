import { isIPv4, isIPv6 } from "node:net";
import { getSystemErrorName } from "node:util";
import { Failure } from "../lib/errors";
import { printable } from "../lib/text";

const AF_INET = 2;
const AF_INET6 = 10;

export interface Sockaddr {
  /** For messages. */
  text: string;
  family: number;
  /** Linux's `struct sockaddr_in` or `sockaddr_in6`. */
  bytes: Buffer;
}

export function socketAddress(host: string, port: number): Sockaddr {
  if (!Number.isInteger(port) || port < 1 || port > 65535) {
    throw new Failure("usage", `${port} is not a port: use 1 to 65535`);
  }
  const v4 = isIPv4(host);
  if (!v4 && (!isIPv6(host) || host.includes("%"))) {
    throw new Failure("usage", `"${printable(host)}" is not an IP address`);
  }
  const family = v4 ? AF_INET : AF_INET6;
  const bytes = Buffer.alloc(v4 ? 16 : 28);
  bytes.writeUInt16LE(family, 0);
  bytes.writeUInt16BE(port, 2);
  if (v4) bytes.set(host.split(".").map(Number), 4);
  else for (const [index, group] of ipv6Groups(host).entries()) bytes.writeUInt16BE(group, 8 + 2 * index);
  return { text: v4 ? `${host}:${port}` : `[${host}]:${port}`, family, bytes };
}

/** Shaped like Node's own, from Linux's error number. */
export function socketError(operation: string, errno: number, { text }: Sockaddr): Error {
  const code = getSystemErrorName(-errno);
  return Object.assign(new Failure("failed", `${operation} ${code} ${text}`), { code });
}

function ipv6Groups(host: string): number[] {
  // A URL rewrites a dotted ending as two groups.
  const halves = new URL(`http://[${host}]`).hostname.slice(1, -1).split("::");
  const [head = [], tail = []] = halves.map((half) => (half ? half.split(":") : []));
  const zeros = Array<string>(8 - head.length - tail.length).fill("0");
  return [...head, ...zeros, ...tail].map((group) => Number.parseInt(group, 16));
}
