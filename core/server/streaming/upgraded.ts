import type { Duplex } from "node:stream";
import type { Clock } from "../../lib/clock";
import { ProtocolError } from "../../spdy/limits";
import type { SpdySession } from "../../spdy/session";

/** A socket that has switched from HTTP to SPDY, or is about to switch to WebSocket. */
export interface Upgraded {
  socket: Duplex;
  /** `head` holds the bytes that were read beyond the HTTP headers. */
  head: Buffer;
  clock: Clock;
}

/** Settles when the session is over, and rejects if the peer was at fault. */
export async function sessionEnd({ ended }: SpdySession): Promise<void> {
  if (!ended.aborted) await new Promise((resolve) => ended.addEventListener("abort", resolve, { once: true }));
  if (ended.reason instanceof ProtocolError) throw ended.reason;
}
