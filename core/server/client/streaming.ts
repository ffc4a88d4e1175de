import { type Duplex, PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { type Clock, MINUTE, systemClock, withDeadline } from "../../lib/clock";
import { Failure } from "../../lib/errors";
import type { ObjectName } from "../../model/pod";
import type { ProcessSession, StreamRequest } from "../../model/runtime";
import type { ContainerRef, NodeView } from "../../model/view";
import { SpdySession } from "../../spdy/session";
import type { SpdyStream } from "../../spdy/stream";
import {
  type Channel,
  type CommandProtocol,
  channelsOf,
  decodeResult,
  failureIn,
  failureOf,
  PORT_FORWARD_PROTOCOL,
  STREAM_TYPE,
} from "../streaming/protocol";
import { agentLost, requestUpgrade } from "./handshake";

const COMMAND_PROTOCOL: CommandProtocol = "v4.channel.k8s.io";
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
      const socket = await openSocket();
      givenUp.addEventListener("abort", () => socket.destroy());
      try {
        givenUp.throwIfAborted();
        const head = await requestUpgrade(socket, path, protocol);
        return await begin(new SpdySession(socket, { role: "client", clock, head }));
      } catch (error) {
        socket.destroy();
        throw error instanceof Failure ? error : agentLost(error);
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

async function beginCommand(session: SpdySession, { stdin, tty }: StreamRequest): Promise<ProcessSession> {
  const open = (channel: Channel): SpdyStream => session.open(new Map([[STREAM_TYPE, channel]]));
  // Only the agent writes to these streams. Ending our half lets them be read even after the socket has closed.
  const errors = open("error").end();
  const others = channelsOf({ stdin, tty, stdout: true, stderr: true }, COMMAND_PROTOCOL).slice(1);
  const streams = new Map(others.map((channel) => [channel, open(channel)]));
  const [stdout, stderr] = [outputOf(streams.get("stdout")), outputOf(streams.get("stderr"))];
  const outcome = text(errors).then(decodeResult);
  const exitCode = Promise.all([outcome, finished(stdout), finished(stderr)])
    .then(
      ([ending]) => ("error" in ending ? Promise.reject(new Failure("failed", ending.error)) : ending.exitCode),
      (error) => Promise.reject(agentLost(error)),
    )
    .finally(() => session.destroy());
  exitCode.catch(() => {});

  const replies = await Promise.all([...streams.values()].map((stream) => stream.reply));
  const statusCode = replies.map(failureIn).find(Boolean);
  if (statusCode) {
    const ending = await outcome;
    throw failureOf(statusCode, "error" in ending ? ending.error : "the command could not be started");
  }
  return {
    stdin: streams.get("stdin"),
    stdout,
    stderr,
    resize: ({ columns, rows }) =>
      streams.get("resize")?.write(`${JSON.stringify({ Width: columns, Height: rows })}\n`),
    exitCode,
    close: () => session.destroy(),
  };
}

/** Returns a stream's output, which ends with no error if the connection breaks. `exitCode` rejects instead. */
function outputOf(stream: SpdyStream | undefined): Readable {
  if (!stream) return Readable.from([]);
  const output = new PassThrough();
  stream.end().once("error", () => output.end());
  return stream.pipe(output);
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
