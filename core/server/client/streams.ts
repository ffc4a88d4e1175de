import { request as httpRequest, type IncomingMessage } from "node:http";
import { connect, type Socket } from "node:net";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { shortSocketPath } from "../socket-path";
import { decodeTrailer, FAILURE_TRAILER, failureFrom, KIND_HEADER } from "../wire";
import { AgentGone, socketFailure } from "./failures";

export async function openSocket(path: string): Promise<Socket> {
  try {
    const { address, release } = shortSocketPath(path);
    return await new Promise<Socket>((resolve, reject) => {
      const socket = connect(address, () => resolve(socket)).on("error", reject);
    }).finally(release);
  } catch (error) {
    throw socketFailure(path, error);
  }
}

export interface StreamCall {
  route: string;
  body?: string | AsyncIterable<Uint8Array>;
  /** `deadline` cancels the wait for the response. */
  deadline: AbortSignal;
  /** `signal` ends the stream with no error. */
  signal: AbortSignal;
}

/** A response's body, read no faster than its consumer, on a connection of its own. */
export async function openStream(
  path: string,
  { route, body, deadline, signal }: StreamCall,
): Promise<AsyncIterable<Buffer>> {
  const socket = await openSocket(path);
  if (deadline.aborted) socket.destroy();
  deadline.throwIfAborted();
  deadline.addEventListener("abort", () => socket.destroy());
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const options = { method: body ? "POST" : "GET", path: route, createConnection: () => socket };
    const request = httpRequest(options, resolve).on("error", reject);
    if (typeof body !== "object") request.end(body);
    else Readable.from(body, { objectMode: false }).on("error", reject).pipe(request);
  });
  if (response.statusCode !== 200) throw failureFrom(response.headers[KIND_HEADER], (await text(response)).trimEnd());

  // This is set up outside the generator, so that an abort works even before the first read.
  const letGo = (): void => void response.destroy();
  signal.addEventListener("abort", letGo);
  response.on("error", letGo).once("close", () => signal.removeEventListener("abort", letGo));
  return chunksOf(response, signal);
}

async function* chunksOf(response: IncomingMessage, signal: AbortSignal): AsyncGenerator<Buffer> {
  try {
    yield* response;
  } catch (error) {
    if (signal.aborted) return;
    throw new AgentGone(error);
  }
  const failure = response.trailers[FAILURE_TRAILER];
  if (failure) throw decodeTrailer(failure);
}
