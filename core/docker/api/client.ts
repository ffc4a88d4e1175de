import type { Duplex } from "node:stream";
import { type Clock, MINUTE, SECOND, TimeoutError, withDeadline } from "../../lib/clock";
import { Failure, isFailure } from "../../lib/errors";
import { readLines } from "../../lib/streams";
import { printable, truncate } from "../../lib/text";
import { compareVersions, MINIMUM_API_VERSION } from "../../model/runtime";
import { type Endpoint, findEndpoint, unreachable } from "./endpoint";
import { EngineLiveness } from "./liveness";
import { type EngineRequest, openTransport, type Reply, type Transport } from "./transport";

/** The newest API whose documentation this code follows. A newer engine is asked to speak it. */
const NEWEST_API_VERSION = "1.53";
/** To tell its version, a busy engine has to start several programs. */
const GREETING_TIMEOUT_MS = 20 * SECOND;
const READ_TIMEOUT_MS = 30 * SECOND;
const CHANGE_TIMEOUT_MS = 2 * MINUTE;

export interface Call extends EngineRequest {
  /** Completes "... took longer than 30s". */
  what: string;
  signal?: AbortSignal;
}

export interface Connection {
  endpoint: Endpoint;
  transport: Transport;
  liveness: EngineLiveness;
  engineVersion: string;
  /** The engine's newest. */
  apiVersion: string;
  /** The one that requests use. */
  spokenVersion: string;
}

/** The engine answered, and said no. */
export class EngineError extends Failure {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(status === 404 ? "not-found" : "failed", message);
  }
}

export function isEngineError(error: unknown, status: number): error is EngineError {
  return error instanceof EngineError && error.status === status;
}

/** For `catch`, where a thing that is gone is no error. */
export function unlessGone(error: unknown): undefined {
  if (!isFailure(error, "not-found")) throw error;
}

/** Calls to the Engine API: connected on first use, each under a deadline, failing only with a `Failure`. */
export class Engine {
  #connection: Promise<Connection> | undefined;

  constructor(
    private readonly host: string | undefined,
    readonly clock: Clock,
  ) {}

  connection(): Promise<Connection> {
    this.#connection ??= this.reconnect();
    return this.#connection;
  }

  /** Asks afresh: an engine that comes back may be another version, or on another socket. */
  async reconnect(): Promise<Connection> {
    try {
      const connection = await connect(findEndpoint(this.host, process.env), this.clock);
      this.#connection = Promise.resolve(connection);
      return connection;
    } catch (error) {
      this.#connection = undefined;
      throw error;
    }
  }

  async ping(): Promise<void> {
    await (await this.connection()).liveness.check();
  }

  json<T>(call: Call): Promise<T> {
    return this.#exchange(call, async (reply, endpoint) => parseJson<T>(await readText(reply, endpoint)));
  }

  async send(call: Call): Promise<void> {
    await this.#exchange(call, readText);
  }

  /** The deadline covers only the opening. The stream ends in silence when the call's signal aborts. */
  async stream(call: Call): Promise<AsyncIterable<Buffer>> {
    const { signal } = call;
    return this.#exchange(call, async (reply, endpoint) => {
      // Here and not in the generator, so that it holds whether or not anyone has begun to read.
      signal?.addEventListener("abort", reply.close);
      return readChunks(reply, endpoint, signal);
    });
  }

  hijack(call: Call): Promise<Duplex> {
    return this.#exchange({ ...call, hijack: true }, async (reply) => {
      if (reply.connection) return reply.connection;
      reply.close();
      throw new Failure("failed", `${call.what} failed: something between here and the engine does not pass upgrades`);
    });
  }

  async #exchange<T>(call: Call, read: (reply: Reply, endpoint: Endpoint) => Promise<T>): Promise<T> {
    const timeoutMs = call.method === "GET" ? READ_TIMEOUT_MS : CHANGE_TIMEOUT_MS;
    try {
      return await withDeadline(this.clock, { what: call.what, timeoutMs, signal: call.signal }, async (signal) => {
        const { endpoint, transport, spokenVersion } = await this.connection();
        signal.throwIfAborted();
        const reply = await transport({ ...call, path: `/v${spokenVersion}${call.path}` }, signal);
        await checkStatus(reply, endpoint);
        return read(reply, endpoint);
      });
    } catch (error) {
      if (call.signal?.aborted) throw call.signal.reason;
      // A 400 is also how an upgraded engine refuses the old version.
      if (isFailure(error, "no-engine") || isEngineError(error, 400)) this.#connection = undefined;
      if (!(error instanceof TimeoutError)) throw error;
      // Tells one stuck call from an engine that has frozen.
      await this.reconnect();
      throw new Failure("failed", error.message);
    }
  }
}

async function connect(endpoint: Endpoint, clock: Clock): Promise<Connection> {
  const liveness = new EngineLiveness(openTransport(endpoint), endpoint, clock);
  const greeting = { what: "its answer", timeoutMs: GREETING_TIMEOUT_MS };
  const { Version, ApiVersion, MinAPIVersion } = await withDeadline(clock, greeting, async (signal) => {
    const reply = await liveness.watchOver({ method: "GET", path: "/version" }, signal);
    await checkStatus(reply, endpoint);
    const version = parseJson<Record<string, string | undefined> | null>(await readText(reply, endpoint));
    if (!/^\d+\.\d+$/.test(version?.ApiVersion ?? "")) throw new Error("what answers there is not a Docker engine");
    return version as { Version: string; ApiVersion: string; MinAPIVersion?: string };
  }).catch((error) => {
    throw isFailure(error, "no-engine") ? error : unreachable(endpoint, error);
  });
  if (compareVersions(ApiVersion, MINIMUM_API_VERSION) < 0) {
    throw new Failure(
      "no-engine",
      `the engine at ${printable(endpoint.url)} has API version ${ApiVersion}, and podwright needs ${MINIMUM_API_VERSION}: upgrade to Docker 20.10 or later`,
    );
  }
  let spokenVersion = compareVersions(ApiVersion, NEWEST_API_VERSION) < 0 ? ApiVersion : NEWEST_API_VERSION;
  if (MinAPIVersion && compareVersions(MinAPIVersion, spokenVersion) > 0) spokenVersion = MinAPIVersion;
  return {
    endpoint,
    transport: liveness.transport,
    liveness,
    engineVersion: Version,
    apiVersion: ApiVersion,
    spokenVersion,
  };
}

async function checkStatus(reply: Reply, endpoint: Endpoint): Promise<void> {
  const { status } = reply;
  // 304 means "already so".
  if (status < 300 || status === 304) return;
  const text = await readText(reply, endpoint);
  let message = `HTTP ${status}: ${printable(truncate(text.trim(), 200))}`;
  try {
    message = JSON.parse(text).message.trim();
  } catch {
    // A proxy's answer, or another server's.
  }
  throw new EngineError(status, message);
}

async function* readChunks(reply: Reply, endpoint: Endpoint, signal?: AbortSignal): AsyncGenerator<Buffer> {
  try {
    for await (const { buffer, byteOffset, length } of reply.chunks()) yield Buffer.from(buffer, byteOffset, length);
  } catch (error) {
    if (!signal?.aborted) throw cutOff(endpoint, error);
  } finally {
    signal?.removeEventListener("abort", reply.close);
    reply.close();
  }
}

function readText(reply: Reply, endpoint: Endpoint): Promise<string> {
  return reply.text().catch((error) => Promise.reject(cutOff(endpoint, error)));
}

function cutOff(endpoint: Endpoint, cause: unknown): Failure {
  return unreachable(endpoint, new Error("its reply was cut off", { cause }));
}

function parseJson<T>(text: string): T {
  try {
    return JSON.parse(text);
  } catch {
    // Not quoted: it may hold a container's environment.
    throw new Failure("failed", "the engine's reply is not JSON");
  }
}

/** The objects of a stream that ends a line after each. */
export async function* jsonLines<T>(chunks: AsyncIterable<Buffer>): AsyncGenerator<T> {
  for await (const line of readLines(chunks)) yield parseJson<T>(line);
}
