import { STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";

// A request for an upgrade comes with a bare socket, and no ServerResponse to answer on.

export function responseHead(status: number, headers: string[]): string {
  return [`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, ...headers, "", ""].join("\r\n");
}

/** Answers in plain text, and hangs up. */
export function refuseUpgrade(socket: Duplex, status: number, message: string, headers: string[] = []): void {
  const body = `${message}\n`;
  const head = responseHead(status, [
    "Connection: close",
    "Content-Type: text/plain; charset=utf-8",
    "X-Content-Type-Options: nosniff",
    `Content-Length: ${Buffer.byteLength(body)}`,
    ...headers,
  ]);
  socket.end(head + body, () => socket.destroy());
}
