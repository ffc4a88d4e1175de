import { isIPv4, isIPv6 } from "node:net";
import { getSystemErrorName } from "node:util";
import { Failure } from "../lib/errors";
import { ipBytes } from "../lib/ip-bytes";
import { printable } from "../lib/text";

const AF_INET = 2;
const AF_INET6 = 10;

export interface Sockaddr {
  /** The text is for messages. */
  text: string;
  family: number;
  /** The bytes are Linux's `struct sockaddr_in` or `sockaddr_in6`. */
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
  bytes.set(ipBytes(host), v4 ? 4 : 8);
  return { text: v4 ? `${host}:${port}` : `[${host}]:${port}`, family, bytes };
}

/** Turns Linux's error number into an error that looks like Node's own. */
export function socketError(operation: string, errno: number, { text }: Sockaddr): Error {
  const code = getSystemErrorName(-errno);
  return Object.assign(new Failure("failed", `${operation} ${code} ${text}`), { code });
}
