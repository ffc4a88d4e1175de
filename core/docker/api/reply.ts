import type { Readable } from "node:stream";
import { Failure } from "../../lib/errors";
import { readLines } from "../../lib/streams";
import { type EngineEndpoint, unreachable } from "./endpoint";
import { engineErrorFromBody } from "./errors";

/** An `EngineReply` is a reply whose headers have arrived. Read its body once, by `text` or by `chunks`. */
export interface EngineReply {
  status: number;
  text(): Promise<string>;
  chunks(): AsyncIterable<Uint8Array>;
  /** `close` gives up the connection. It must follow `chunks`. */
  close(): void;
}

/** Wraps a `node:http` response, or a connection that the engine has handed over. */
export function replyOf(stream: Readable & { statusCode?: number }): EngineReply {
  // Whoever reads the stream meets the error again. Until then it must not count as unhandled.
  stream.on("error", () => {});
  return {
    status: stream.statusCode ?? 200,
    text: async () => Buffer.concat(await Array.fromAsync(stream)).toString(),
    chunks: () => stream,
    close: () => void stream.destroy(),
  };
}

/** Throws an `EngineError` for an error status. A 304 is no error: it means that there was nothing to do. */
export async function checkStatus(reply: EngineReply, endpoint: EngineEndpoint): Promise<void> {
  const { status } = reply;
  if (status >= 300 && status !== 304) throw engineErrorFromBody(status, await readText(reply, endpoint));
}

/** Streams a reply's body. An abort closes the reply, even before the first read, and ends the stream with no error. */
export function readChunks(reply: EngineReply, endpoint: EngineEndpoint, signal?: AbortSignal): AsyncIterable<Buffer> {
  signal?.addEventListener("abort", reply.close);
  return (async function* () {
    try {
      for await (const { buffer, byteOffset, length } of reply.chunks()) yield Buffer.from(buffer, byteOffset, length);
    } catch (error) {
      if (!signal?.aborted) throw cutOff(endpoint, error);
    } finally {
      signal?.removeEventListener("abort", reply.close);
      reply.close();
    }
  })();
}

export function readText(reply: EngineReply, endpoint: EngineEndpoint): Promise<string> {
  return reply.text().catch((error) => Promise.reject(cutOff(endpoint, error)));
}

function cutOff(endpoint: EngineEndpoint, cause: unknown): Failure {
  return unreachable(endpoint, new Error("its reply was cut off", { cause }));
}

export function parseJson<T>(text: string): T {
  try {
    return JSON.parse(text);
  } catch {
    // The text is not quoted, since it may hold a container's environment.
    throw new Failure("failed", "the engine's reply is not JSON");
  }
}

/** Parses a stream that has one JSON object on each line. */
export async function* jsonLines<T>(chunks: AsyncIterable<Buffer>): AsyncGenerator<T> {
  for await (const line of readLines(chunks)) yield parseJson<T>(line);
}
