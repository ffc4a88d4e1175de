import type { Duplex } from "node:stream";
import { type Clock, systemClock } from "../../core/lib/clock";
import { AGENT } from "../../core/server/client/streaming";
import { SpdySession } from "../../core/spdy/session";
import { requestUpgrade } from "../../core/spdy/upgrade";

/** A bare client of the streaming routes, for tests that choose each stream themselves. */
export async function spdyClient(socket: Duplex, path: string, protocol: string, clock: Clock = systemClock) {
  const head = await requestUpgrade(socket, path, protocol, AGENT);
  const session = new SpdySession(socket, { role: "client", clock, head });
  return {
    socket,
    session,
    open: (streamtype: string, headers: Record<string, string | number> = {}) =>
      session.open(new Map(Object.entries({ streamtype, ...headers }).map(([name, value]) => [name, String(value)]))),
    [Symbol.dispose]: () => session.destroy(),
  };
}
