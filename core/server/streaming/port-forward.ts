import type { Duplex } from "node:stream";
import { type Clock, SECOND, withDeadline } from "../../lib/clock";
import { messageOf } from "../../lib/errors";
import { splice } from "../../lib/splice";
import { SpdySession } from "../../spdy/session";
import type { SpdyStream } from "../../spdy/stream";
import { type StreamPair, StreamPairing } from "./pairing";
import { failedReply } from "./protocol";
import { sessionEnd, type Upgraded } from "./upgraded";

/** This must be less than the 30 s that kubectl waits for a stream to be answered. */
export const CONNECT_TIMEOUT_MS = 25 * SECOND;

export type Connect = (port: number, signal: AbortSignal) => Promise<Duplex>;

/** Forwards each pair of streams that the client opens to a port of one pod. */
export function servePortForward({ socket, head, clock }: Upgraded, connect: Connect): Promise<void> {
  const pairing = new StreamPairing(clock);
  let connections = 0;
  const onStream = (stream: SpdyStream): void => {
    const pair = pairing.add(stream);
    if (!pair) return;
    connections++;
    forward(pair, connect, clock).then(() => connections--);
  };
  // A pod that does not read one connection would otherwise freeze all that share its socket.
  const onStalled = (stream: SpdyStream): void => {
    if (connections > 1) stream.destroy();
  };
  return sessionEnd(new SpdySession(socket, { role: "server", clock, head, onStream, onStalled }));
}

/**
 * Any text on the error stream ends kubectl's whole session. So it gets only the reason why no connection could be
 * made, which the user cannot learn otherwise. A connection that breaks later is just reset.
 */
async function forward({ port, data, error }: StreamPair, connect: Connect, clock: Clock): Promise<void> {
  const abandoned = new AbortController();
  const abandon = (): void => abandoned.abort();
  data.once("close", abandon);
  try {
    const connection = await connectInTime(connect, port, clock, abandoned.signal);
    data.off("close", abandon).accept();
    await splice(data, connection);
  } catch (reason) {
    if (!abandoned.signal.aborted) error.write(messageOf(reason));
    data.accept(failedReply(reason));
    data.leave();
  }
  // kubectl waits for this before it lets go of the connection.
  error.leave();
}

export function connectInTime(connect: Connect, port: number, clock: Clock, signal: AbortSignal): Promise<Duplex> {
  const deadline = { what: `connecting to port ${port}`, timeoutMs: CONNECT_TIMEOUT_MS, signal };
  return withDeadline(clock, deadline, async (timed) => {
    const opened = await connect(port, timed);
    return timed.aborted ? opened.destroy() : opened;
  });
}
