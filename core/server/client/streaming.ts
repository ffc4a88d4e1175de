import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { type Clock, MINUTE, systemClock, withDeadline } from "../../lib/clock";
import { Failure } from "../../lib/errors";
import type { ObjectName } from "../../model/pod";
import type { ProcessSession, StreamRequest } from "../../model/runtime";
import type { ContainerRef, NodeView } from "../../model/view";
import { PORT_FORWARD_PROTOCOL, STREAM_TYPE } from "../../spdy/channels";
import { COMMAND_PROTOCOL, openCommand } from "../../spdy/command-client";
import { SpdySession } from "../../spdy/session";
import type { SpdyStream } from "../../spdy/stream";
import { type Peer, requestUpgrade } from "../../spdy/upgrade";
import { failureIn, failureOf } from "../streaming/protocol";
import { MAX_HEADER_BYTES } from "../wire";

export const AGENT: Peer = {
  // This is not an `AgentGone`, on which callers retry, because a command must not run twice.
  lost: (cause) =>
    new Failure("failed", "lost the connection to the agent. It may have stopped or restarted.", { cause }),
  refused: (statusCode, body) => failureOf(statusCode, body || `the agent answered with status ${statusCode}`),
};

/** The path's limit leaves room for the other headers. */
const MAX_PATH_BYTES = MAX_HEADER_BYTES - 1024;
/** This is longer than the agent's own deadlines, so that its more exact message arrives first. */
const SETUP_TIMEOUT_MS = MINUTE;

/**
 * The streaming routes as a view. Every call has a socket of its own: SPDY as Kubernetes speaks it has no flow control,
 * so on a shared one a stalled connection would hold up the rest.
 */
export function streamingClient(
  openSocket: () => Promise<Duplex>,
  clock: Clock = systemClock,
): Pick<NodeView, "exec" | "attach" | "connect"> {
  function setUp<T>(
    { path, protocol, signal }: { path: string; protocol: string; signal?: AbortSignal },
    begin: (session: SpdySession) => Promise<T>,
  ): Promise<T> {
    const deadline = { what: "waiting for the agent", timeoutMs: SETUP_TIMEOUT_MS, signal };
    return withDeadline(clock, deadline, async (givenUp) => {
      // The agent would hang up in the middle of a longer request, and its answer could be lost.
      if (path.length > MAX_PATH_BYTES) {
        const wayOut = "Send it as input instead: exec -i POD -- sh";
        throw new Failure("usage", `the command is too long for the agent (1 MiB, URL-encoded). ${wayOut}`);
      }
      const socket = await openSocket();
      givenUp.addEventListener("abort", () => socket.destroy());
      try {
        givenUp.throwIfAborted();
        const head = await requestUpgrade(socket, path, protocol, AGENT);
        return await begin(new SpdySession(socket, { role: "client", clock, head }));
      } catch (error) {
        socket.destroy();
        throw error instanceof Failure ? error : AGENT.lost(error);
      }
    });
  }

  function command(route: string, target: ContainerRef, request: StreamRequest, words: string[]) {
    const query = new URLSearchParams(words.map((word): [string, string] => ["command", word]));
    if (request.stdin) query.set("input", "1");
    query.set("output", "1");
    query.set(request.tty ? "tty" : "error", "1");
    const path = `${pathOf(route, target)}/${encodeURIComponent(target.container)}?${query}`;
    return setUp({ path, protocol: COMMAND_PROTOCOL }, (session) => beginCommand(session, request));
  }

  return {
    exec: (target, request) => command("exec", target, request, request.command),
    attach: (target, request) => command("attach", target, request, []),
    connect: (pod, port, signal) =>
      setUp({ path: pathOf("portForward", pod), protocol: PORT_FORWARD_PROTOCOL, signal }, (session) =>
        beginConnection(session, port),
      ),
  };
}

function pathOf(route: string, { namespace, name }: ObjectName): string {
  return `/${route}/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}`;
}

async function beginCommand(session: SpdySession, request: StreamRequest): Promise<ProcessSession> {
  const { process, replies, outcome } = await openCommand(session, request, AGENT);
  const statusCode = replies.map(failureIn).find(Boolean);
  if (!statusCode) return process;
  const ending = await outcome;
  throw failureOf(statusCode, "error" in ending ? ending.error : "the command could not be started");
}

async function beginConnection(session: SpdySession, port: number): Promise<Duplex> {
  const open = (type: string): SpdyStream =>
    session.open(new Map(Object.entries({ [STREAM_TYPE]: type, port: String(port), requestid: "0" })));
  const errors = open("error").end();
  const data = open("data");
  const statusCode = failureIn(await data.reply);
  if (statusCode) throw failureOf(statusCode, await text(errors));
  errors.resume();
  // After a clean end the last bytes may still be on their way. The agent ends the error stream once it has them.
  data.once("close", () => {
    if (data.readableEnded && data.writableFinished && !errors.closed) errors.once("close", () => session.destroy());
    else session.destroy();
  });
  return data;
}
