import type { Duplex, Readable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { SECOND } from "../../lib/clock";
import { messageOf, quietly } from "../../lib/errors";
import type { ProcessSession, TerminalSize } from "../../model/runtime";
import {
  type Channel,
  type Channels,
  type CommandProtocol,
  type CommandResult,
  channelsOf,
  encodeResult,
  STREAM_TYPE,
} from "../../spdy/channels";
import { ProtocolError } from "../../spdy/limits";
import { SpdySession } from "../../spdy/session";
import type { SpdyStream } from "../../spdy/stream";
import { failedReply, STREAM_CREATION_TIMEOUT_MS } from "./protocol";
import { sessionEnd, type Upgraded } from "./upgraded";

const MAX_RESIZE_MESSAGE_LENGTH = 1024;

export interface CommandRequest {
  type: "exec" | "attach";
  protocol: CommandProtocol;
  channels: Channels;
  start(): Promise<ProcessSession>;
}

type Streams = ReadonlyMap<Channel, Duplex>;

/** Waits for the client's streams, then joins them to a process. Nothing runs for a client that never opens them. */
export async function serveCommand({ socket, head, clock }: Upgraded, request: CommandRequest): Promise<void> {
  const expected = channelsOf(request.channels, request.protocol);
  const streams = new Map<Channel, SpdyStream>();
  const missing = (): Channel[] => expected.filter((channel) => !streams.has(channel));
  const cancelTimeout = clock.after(STREAM_CREATION_TIMEOUT_MS, () => {
    const within = `${STREAM_CREATION_TIMEOUT_MS / SECOND}s`;
    session.destroy(new ProtocolError(`the client did not open its ${missing().join(", ")} streams within ${within}`));
  });
  const onStream = (stream: SpdyStream): void => {
    const channel = missing().find((each) => each === stream.headers.get(STREAM_TYPE));
    if (!channel) return void stream.destroy();
    streams.set(channel, stream);
    if (missing().length > 0) return void stream.accept();
    cancelTimeout();
    const start = async (): Promise<ProcessSession> => {
      try {
        const process = await request.start();
        for (const each of streams.values()) each.accept();
        return process;
      } catch (error) {
        for (const each of streams.values()) each.accept(failedReply(error));
        throw error;
      }
    };
    runCommand(streams, { ...request, start }, session.ended).then(() => session.close());
  };
  const session = new SpdySession(socket, { role: "server", clock, head, onStream });
  await sessionEnd(session).finally(cancelTimeout);
}

/** Joins the streams to a process, and ends them with its outcome. It never rejects. */
export async function runCommand(
  streams: Streams,
  { type, protocol, start }: CommandRequest,
  gone: AbortSignal,
): Promise<void> {
  let outcome: CommandResult;
  try {
    const exitCode = await join(streams, await start(), gone);
    // As with the kubelet, an attach succeeds however the container ends. kubectl would print the logs a second time.
    outcome = { exitCode: type === "exec" ? exitCode : 0 };
  } catch (error) {
    outcome = { error: messageOf(error) };
  }
  // Clients read the outcome only after the outputs have ended.
  await Promise.all([finish(streams.get("stdout")), finish(streams.get("stderr"))]);
  await finish(streams.get("error"), encodeResult(outcome, protocol));
}

async function join(streams: Streams, process: ProcessSession, gone: AbortSignal): Promise<number> {
  const [stdin, resize] = [streams.get("stdin"), streams.get("resize")];
  const letGo = (): void => process.close();
  gone.addEventListener("abort", letGo);
  if (gone.aborted) letGo();
  // Input that nobody reads would hold up the socket.
  for (const channel of ["error", "stdout", "stderr"] as const) streams.get(channel)?.resume();
  if (stdin && process.stdin) {
    const input = process.stdin;
    const discard = (): void => void stdin.unpipe(input).resume();
    stdin.once("error", () => input.end()).pipe(input);
    input.on("error", discard).on("close", discard);
  }
  if (resize) readSizes(resize, (size) => process.resize(size));
  try {
    const [exitCode] = await Promise.all([
      process.exitCode,
      copy(process.stdout, streams.get("stdout")),
      copy(process.stderr, streams.get("stderr")),
    ]);
    return exitCode;
  } finally {
    gone.removeEventListener("abort", letGo);
    letGo();
  }
}

function copy(output: Readable, stream: Duplex | undefined): Promise<void> {
  if (!stream) return finished(output.resume());
  stream.once("error", (error) => output.destroy(error));
  return pipeline(output, stream, { end: false });
}

async function finish(stream: Duplex | undefined, text?: string): Promise<void> {
  if (stream) await finished(stream.end(text || undefined), { readable: false }).catch(() => {});
}

/** The stream carries JSON objects such as `{"Width":80,"Height":24}`, cut anywhere. Nonsense ends the resizing. */
function readSizes(stream: Duplex, onSize: (size: TerminalSize) => void): void {
  let pending = "";
  stream.on("data", (chunk: Buffer) => {
    const messages = (pending + chunk.toString()).split("}");
    pending = messages.pop() ?? "";
    const sizes = messages.map((message) => parseSize(`${message}}`));
    const latest = sizes.at(-1);
    if (pending.length > MAX_RESIZE_MESSAGE_LENGTH || sizes.includes(undefined)) stream.destroy();
    else if (latest) onSize(latest);
  });
}

function parseSize(message: string): TerminalSize | undefined {
  const fits = (value: number): boolean => Number.isInteger(value) && value >= 0 && value <= 0xffff;
  const { Width: columns, Height: rows } = quietly(() => JSON.parse(message)) ?? {};
  return fits(columns) && fits(rows) ? { columns, rows } : undefined;
}
