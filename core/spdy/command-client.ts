import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { Failure } from "../lib/errors";
import type { ProcessSession, StreamRequest } from "../model/runtime";
import {
  type Channel,
  type CommandProtocol,
  type CommandResult,
  channelsOf,
  decodeResult,
  STREAM_TYPE,
} from "./channels";
import type { StreamHeaders } from "./headers";
import type { SpdySession } from "./session";
import type { SpdyStream } from "./stream";
import type { Peer } from "./upgrade";

export const COMMAND_PROTOCOL: CommandProtocol = "v4.channel.k8s.io";

export interface OpenCommand {
  process: ProcessSession;
  /** The server accepted the streams with these headers. */
  replies: StreamHeaders[];
  /** The server says here how the command ended, perhaps before its outputs have been read. */
  outcome: Promise<CommandResult>;
}

/** Opens the streams of an exec or an attach, on a session that serves nothing else. */
export async function openCommand(
  session: SpdySession,
  { stdin, tty }: StreamRequest,
  peer: Peer,
): Promise<OpenCommand> {
  const open = (channel: Channel): SpdyStream => session.open(new Map([[STREAM_TYPE, channel]]));
  // Only the server writes to these streams. Ending our half lets them be read even after the socket has closed.
  const errors = open("error").end();
  const others = channelsOf({ stdin, tty, stdout: true, stderr: true }, COMMAND_PROTOCOL).slice(1);
  const streams = new Map(others.map((channel) => [channel, open(channel)]));
  const [stdout, stderr] = [outputOf(streams.get("stdout")), outputOf(streams.get("stderr"))];
  const outcome = text(errors).then(decodeResult);
  const exitCode = Promise.all([outcome, finished(stdout), finished(stderr)])
    .then(
      ([ending]) => ("error" in ending ? Promise.reject(new Failure("failed", ending.error)) : ending.exitCode),
      (error) => Promise.reject(peer.lost(error)),
    )
    .finally(() => session.destroy());
  exitCode.catch(() => {});

  const process: ProcessSession = {
    stdin: streams.get("stdin"),
    stdout,
    stderr,
    resize: ({ columns, rows }) =>
      streams.get("resize")?.write(`${JSON.stringify({ Width: columns, Height: rows })}\n`),
    exitCode,
    close: () => session.destroy(),
  };
  return { process, outcome, replies: await Promise.all([...streams.values()].map((stream) => stream.reply)) };
}

/** Returns a stream's output, which ends with no error if the connection breaks. `exitCode` rejects instead. */
function outputOf(stream: SpdyStream | undefined): Readable {
  if (!stream) return Readable.from([]);
  const output = new PassThrough();
  stream.end().once("error", () => output.end());
  return stream.pipe(output);
}
