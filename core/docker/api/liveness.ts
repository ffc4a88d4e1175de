import { SignsOfLife } from "../../engine/signs-of-life";
import type { Clock } from "../../lib/clock";
import { type EngineEndpoint, unreachable } from "./endpoint";
import { pingSocket } from "./ping-socket";
import type { EngineTransport } from "./request";

/** Wraps a transport so that each of its replies counts as a sign of life. */
export function withLiveness(
  send: EngineTransport,
  endpoint: EngineEndpoint,
  clock: Clock,
): { transport: EngineTransport; liveness: SignsOfLife } {
  const transport: EngineTransport = async (request, signal) => {
    const reply = await send(request, signal);
    liveness.noteReply();
    return reply;
  };
  const ping = async (signal: AbortSignal): Promise<void> => {
    if (endpoint.kind === "unix" && (await pingSocket(endpoint.path).ping())) liveness.noteReply();
    else await (await transport({ method: "GET", path: "/_ping" }, signal)).text();
  };
  const liveness: SignsOfLife = new SignsOfLife(clock, ping, (cause) => unreachable(endpoint, cause));
  return { transport, liveness };
}
