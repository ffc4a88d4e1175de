import type { Duplex } from "node:stream";
import type { Failure } from "../lib/errors";
import { PROTOCOL_HEADER, UPGRADE } from "./channels";

const MAX_RESPONSE_BYTES = 64 * 1024;
const END_OF_HEAD = "\r\n\r\n";

/** A `Peer` gives the errors of the server that a client speaks to: an agent, or containerd. */
export interface Peer {
  lost(cause?: unknown): Failure;
  refused(statusCode: number, body: string): Failure;
}

/** Asks to switch to SPDY. Resolves with the socket paused, and with what was read beyond the response. */
export function requestUpgrade(socket: Duplex, path: string, protocol: string, peer: Peer): Promise<Buffer> {
  const { promise, resolve, reject } = Promise.withResolvers<Buffer>();
  let received = Buffer.alloc(0);
  const onData = (chunk: Buffer): void => {
    received = Buffer.concat([received, chunk]);
    const response = parseResponse(received);
    if (response?.statusCode === 101) {
      socket.pause();
      resolve(response.body);
    } else if (response?.complete || received.length > MAX_RESPONSE_BYTES) onEnd();
  };
  const onEnd = (): void => {
    const response = parseResponse(received);
    reject(response ? peer.refused(response.statusCode, response.body.toString().trim()) : peer.lost());
  };
  // The error listener stays, as the socket may fail before its next owner has one.
  socket.on("data", onData).on("end", onEnd).on("close", onEnd).on("error", onEnd);
  const headers = ["Host: localhost", "Connection: Upgrade", `Upgrade: ${UPGRADE}`, `${PROTOCOL_HEADER}: ${protocol}`];
  socket.write([`POST ${path} HTTP/1.1`, ...headers, "Content-Length: 0"].join("\r\n") + END_OF_HEAD);
  return promise.finally(() => socket.off("data", onData).off("end", onEnd).off("close", onEnd));
}

function parseResponse(bytes: Buffer): { statusCode: number; body: Buffer; complete: boolean } | undefined {
  const end = bytes.indexOf(END_OF_HEAD);
  if (end < 0) return undefined;
  const head = bytes.toString("latin1", 0, end);
  const body = bytes.subarray(end + END_OF_HEAD.length);
  const length = Number(/^content-length: *(\d+)/im.exec(head)?.[1]);
  return { statusCode: Number(/^HTTP\/1\.[01] (\d{3})/.exec(head)?.[1]), body, complete: body.length >= length };
}
