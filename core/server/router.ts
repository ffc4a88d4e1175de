import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import { setImmediate } from "node:timers/promises";
import { type Clock, sleep, systemClock } from "../lib/clock";
import { Failure, messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { readBounded } from "../lib/streams";
import { encodeTrailer, FAILURE_TRAILER, KIND_HEADER, MAX_BODY_BYTES, STATUS_OF_KIND } from "./wire";

export interface Call {
  request: IncomingMessage;
  query: URLSearchParams;
  /** The decoded segments that stood for `*` in the route's path. */
  params: string[];
  /** `signal` aborts when the reply is complete or the client has gone. */
  signal: AbortSignal;
}

export type Reply =
  | { json: unknown }
  | { text: string; type?: string; status?: number }
  | {
      stream: AsyncIterable<Uint8Array | string>;
      type: string;
      /** `failureInTrailer` reports a late failure in a trailer. Without it, a late failure breaks the connection. */
      failureInTrailer?: boolean;
    };

export interface Route {
  methods: string[];
  /** `*` stands for one segment. A closing slash in the request makes no difference. */
  path: string;
  handle(call: Call): Reply | Promise<Reply>;
}

/** A Failure with another status than its kind implies. */
export class HttpFailure extends Failure {
  constructor(
    readonly status: number,
    { kind, message }: Pick<Failure, "kind" | "message">,
  ) {
    super(kind, message);
  }
}

const DRAIN_CHECK_MS = 100;
const PLAIN_TEXT = "text/plain; charset=utf-8";

/** Returns a request handler for the routes. It checks no rights, so any listener can serve any set of routes. */
export function routeRequests(routes: Route[], logger: Logger, clock: Clock = systemClock): RequestListener {
  return async (request, response) => {
    const finished = new AbortController();
    const { signal } = finished;
    response.once("close", () => finished.abort());
    response.setHeader("x-content-type-options", "nosniff");
    const [path = "", search] = (request.url ?? "").split(/\?(.*)/s);
    try {
      const { route, params } = findRoute(routes, path, request, response);
      await send(
        response,
        await route.handle({ request, query: new URLSearchParams(search), params, signal }),
        clock,
        signal,
      );
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Failure)) logger.warn("A request failed", { path, error: messageOf(error) });
      if (response.headersSent) return void response.destroy();
      const failure = asFailure(error);
      response.setHeader(KIND_HEADER, failure.kind);
      const status = failure instanceof HttpFailure ? failure.status : STATUS_OF_KIND[failure.kind];
      // The rest of an oversized body is not worth reading.
      if (status === 413) response.setHeader("connection", "close");
      sendWhole(response, status, PLAIN_TEXT, `${failure.message}\n`);
    }
  };
}

function asFailure(error: unknown): Failure {
  return error instanceof Failure ? error : new Failure("failed", messageOf(error));
}

function findRoute(
  routes: Route[],
  path: string,
  { method = "" }: IncomingMessage,
  response: ServerResponse,
): { route: Route; params: string[] } {
  const segments = path.replace(/\/$/, "").split("/");
  for (const route of routes) {
    const pattern = route.path.split("/");
    if (pattern.length !== segments.length) continue;
    if (!pattern.every((part, index) => (part === "*" ? segments[index] !== "" : part === segments[index]))) continue;
    if (route.methods.includes(method)) {
      return { route, params: segments.filter((_, index) => pattern[index] === "*").map(decodeSegment) };
    }
    response.setHeader("allow", route.methods.join(", "));
    throw new HttpFailure(405, {
      kind: "usage",
      message: `${route.methods.join(" or ")} is allowed here, not ${method}`,
    });
  }
  throw new Failure("not-found", "no such route");
}

function decodeSegment(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    throw new Failure("usage", "the path has a malformed % escape");
  }
}

async function send(response: ServerResponse, reply: Reply, clock: Clock, signal: AbortSignal): Promise<void> {
  if ("json" in reply) return sendWhole(response, 200, "application/json", JSON.stringify(reply.json));
  if ("text" in reply) return sendWhole(response, reply.status ?? 200, reply.type ?? PLAIN_TEXT, reply.text);
  response.writeHead(200, { "content-type": reply.type });
  response.flushHeaders();
  try {
    for await (const chunk of reply.stream) if (!response.write(chunk)) await drained(response, clock, signal);
  } catch (error) {
    if (!reply.failureInTrailer || signal.aborted) throw error;
    response.addTrailers({ [FAILURE_TRAILER]: encodeTrailer(asFailure(error)) });
  }
  // An API server that passes a log on to a WebSocket drops the bytes that it reads together with the end. It reads one
  // TLS record at a time, so the end must leave in a record of its own. Bun sends what was written as its loop
  // turns, and only the second immediate is sure to come after that.
  await setImmediate();
  await setImmediate();
  if (response.writableLength > 0) await drained(response, clock, signal);
  response.end();
}

/** Bun 1.5 now and then empties a response's buffer without `drain` or a write's callback, so this also looks. */
async function drained(response: ServerResponse, clock: Clock, signal: AbortSignal): Promise<void> {
  const woken = new AbortController();
  const wake = (): void => woken.abort();
  response.once("drain", wake).once("close", wake);
  do await sleep(clock, DRAIN_CHECK_MS, woken.signal);
  while (!woken.signal.aborted && !signal.aborted && response.writableLength > 0);
  response.off("drain", wake).off("close", wake);
  signal.throwIfAborted();
}

function sendWhole(response: ServerResponse, status: number, type: string, body: string): void {
  response.writeHead(status, { "content-type": type, "content-length": Buffer.byteLength(body) });
  response.end(body);
}

export async function readJson(request: IncomingMessage, limit = MAX_BODY_BYTES): Promise<unknown> {
  const tooLarge = (): Failure =>
    new HttpFailure(413, { kind: "usage", message: `the request is larger than ${limit} bytes` });
  if (Number(request.headers["content-length"]) > limit) throw tooLarge();
  const body = await readBounded(request.iterator({ destroyOnReturn: false }), limit);
  if (body.length > limit) throw tooLarge();
  try {
    return JSON.parse(body.toString());
  } catch {
    // The parser's own message would quote the body, which may hold a Secret.
    throw new Failure("usage", "the request's body is not JSON");
  }
}
