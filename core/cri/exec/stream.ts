import { createConnection } from "node:net";
import { type Clock, SECOND, withDeadline } from "../../lib/clock";
import { Failure } from "../../lib/errors";
import { printable } from "../../lib/text";
import type { StreamRequest } from "../../model/runtime";
import { COMMAND_PROTOCOL, type OpenCommand, openCommand } from "../../spdy/command-client";
import { SpdySession } from "../../spdy/session";
import { type Peer, requestUpgrade } from "../../spdy/upgrade";

const CONTAINERD: Peer = {
  lost: (cause) => new Failure("failed", "the connection to the process was closed", { cause }),
  refused: (statusCode, body) =>
    new Failure("failed", `containerd refused the stream (${statusCode}): ${printable(body)}`),
};

/** Opens the URL that containerd has given for an exec or an attach. It speaks SPDY there, since WebSocket cannot end stdin. */
export function openStream(url: string, request: StreamRequest, clock: Clock): Promise<OpenCommand> {
  const { protocol, hostname, port, pathname } = new URL(url);
  if (protocol !== "http:")
    throw new Failure("failed", "podwright cannot use containerd's enable_tls_streaming. Turn it off");
  return withDeadline(clock, { what: "connecting to the process", timeoutMs: 30 * SECOND }, async (signal) => {
    const socket = createConnection({ host: hostname.replace(/^\[|\]$/g, ""), port: Number(port), noDelay: true });
    signal.addEventListener("abort", () => socket.destroy());
    try {
      const head = await requestUpgrade(socket, pathname, COMMAND_PROTOCOL, CONTAINERD);
      return await openCommand(
        new SpdySession(socket, { role: "client", clock, head, endsByReset: true }),
        request,
        CONTAINERD,
      );
    } catch (error) {
      socket.destroy();
      throw error instanceof Failure ? error : CONTAINERD.lost(error);
    }
  });
}
