import { SECOND } from "../../lib/clock";
import { Failure, type FailureKind } from "../../lib/errors";
import type { CommandProtocol } from "../../spdy/channels";
import type { StreamHeaders } from "../../spdy/headers";
import { STATUS_OF_KIND } from "../wire";

// What the streaming routes and their client add to `spdy/channels.ts`.

/** This maps each WebSocket subprotocol to the one that it is a form of. A client may also name none. */
export const WEBSOCKET_PROTOCOLS = {
  "v4.channel.k8s.io": "v4.channel.k8s.io",
  "v4.base64.channel.k8s.io": "v4.channel.k8s.io",
  "channel.k8s.io": "channel.k8s.io",
  "base64.channel.k8s.io": "channel.k8s.io",
} as const satisfies Record<string, CommandProtocol>;
export type WebSocketProtocol = keyof typeof WEBSOCKET_PROTOCOLS;

/** A client has this long to open all the streams of a command, or both streams of a forwarded connection. */
export const STREAM_CREATION_TIMEOUT_MS = 30 * SECOND;

export function statusCodeOf(error: unknown): number {
  return STATUS_OF_KIND[error instanceof Failure ? error.kind : "failed"];
}

export function failureOf(statusCode: number, message: string): Failure {
  const kind = (Object.keys(STATUS_OF_KIND) as FailureKind[]).find((each) => STATUS_OF_KIND[each] === statusCode);
  return new Failure(kind ?? "failed", message);
}

// The protocol has no way to say "started" or "connected". So the routes answer a client's last stream only once they
// know, and after a failure add this header, which other clients ignore. The words follow on the error stream.
const FAILURE_HEADER = "podwright-failure";

export function failedReply(error: unknown): StreamHeaders {
  return new Map([[FAILURE_HEADER, String(statusCodeOf(error))]]);
}

/** Returns the status code that `failedReply` put in a reply, if any. */
export function failureIn(reply: StreamHeaders): number | undefined {
  return reply.has(FAILURE_HEADER) ? Number(reply.get(FAILURE_HEADER)) : undefined;
}
