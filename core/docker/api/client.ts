import type { Duplex } from "node:stream";
import type Docker from "dockerode";
import { type Clock, type Deadline, MINUTE, SECOND, steadyNow, TimeoutError, withDeadline } from "../../lib/clock";
import { engineTimeout, Failure, isFailure } from "../../lib/errors";
import { type Logger, silentLogger } from "../../lib/logger";
import { readLines } from "../../lib/streams";
import { printable } from "../../lib/text";
import { compareVersions, MINIMUM_API_VERSION } from "../../model/runtime";
import { type EngineEndpoint, findEndpoint, unreachable } from "./endpoint";
import {
  engineErrorFromBody,
  engineErrorFromDockerode,
  isDockerodeStatusError,
  isEngineError,
  upgradeNotPassed,
} from "./errors";
import { EngineLiveness } from "./liveness";
import type { EngineReply, EngineRequest, EngineTransport } from "./request";
import { openTransport } from "./transport";

/** The newest API whose documentation this code follows. A newer engine is asked to speak it. */
const NEWEST_API_VERSION = "1.53";
/** To tell its version, a busy engine has to start several programs. */
const VERSION_TIMEOUT_MS = 20 * SECOND;
const READ_TIMEOUT_MS = 30 * SECOND;
const CHANGE_TIMEOUT_MS = 2 * MINUTE;

export interface EngineCall extends EngineRequest {
  /** Completes "... took longer than 30s". */
  what: string;
  signal?: AbortSignal;
}

export interface DockerodeCall {
  /** Completes "... took longer than 120s". */
  what: string;
  signal?: AbortSignal;
  timeoutMs?: number;
}

export interface EngineTarget {
  /** `unix:///path` or `tcp://host:port`. With none, the context decides. */
  host?: string;
  /** With none, the usual sockets are tried. */
  context?: string;
  /** The folder that containers mount from. With none, a local engine is trusted to see our files. */
  stateDir?: string;
}

export interface EngineConnection {
  endpoint: EngineEndpoint;
  transport: EngineTransport;
  liveness: EngineLiveness;
  engineVersion: string;
  /** The engine's newest. */
  apiVersion: string;
  /** The one that requests use. */
  negotiatedVersion: string;
  /** Loaded on first use. */
  dockerode?: Promise<Docker>;
}

/** Calls to the Engine API: connected on first use, each under a deadline, failing only with a `Failure`. */
export class EngineClient {
  #connection: Promise<EngineConnection> | undefined;

  constructor(
    readonly target: EngineTarget,
    readonly clock: Clock,
    private readonly logger: Logger = silentLogger,
  ) {}

  connection(): Promise<EngineConnection> {
    this.#connection ??= this.reconnect();
    return this.#connection;
  }

  /** Asks afresh: an engine that comes back may be another version, or on another socket. */
  async reconnect(): Promise<EngineConnection> {
    try {
      const endpoint = findEndpoint(this.target.host, process.env, this.target.context);
      const connection = await this.#timed({ what: "asking for its version" }, connect(endpoint, this.clock));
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

  json<T>(call: EngineCall): Promise<T> {
    return this.#exchange(call, async (reply, endpoint) => parseJson<T>(await readText(reply, endpoint)));
  }

  async send(call: EngineCall): Promise<void> {
    await this.#exchange(call, readText);
  }

  /** The deadline covers only the opening. The stream ends in silence when the call's signal aborts. */
  async stream(call: EngineCall): Promise<AsyncIterable<Buffer>> {
    const { signal } = call;
    return this.#exchange(call, async (reply, endpoint) => {
      // Here and not in the generator, so that it holds whether or not anyone has begun to read.
      signal?.addEventListener("abort", reply.close);
      return readChunks(reply, endpoint, signal);
    });
  }

  hijack(call: EngineCall): Promise<Duplex> {
    return this.#exchange({ ...call, hijack: true }, async (reply) => {
      if (reply.connection) return reply.connection;
      reply.close();
      throw upgradeNotPassed(call.what);
    });
  }

  /**
   * Lends dockerode for a call, under a deadline and with our errors. Pass `abortSignal` to the method, and read its
   * reply inside `use` if the deadline should cover that: dockerode waits for ever on one that is cut off.
   */
  withDockerode<T>(
    { what, signal, timeoutMs = CHANGE_TIMEOUT_MS }: DockerodeCall,
    use: (docker: Docker, abortSignal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    return this.#underDeadline({ what, signal, timeoutMs }, async (connection, abortSignal) => {
      const { endpoint, liveness, negotiatedVersion } = connection;
      connection.dockerode ??= import("./dockerode").then(({ createDockerode }) =>
        createDockerode(endpoint, negotiatedVersion),
      );
      const docker = await connection.dockerode;
      abortSignal.throwIfAborted();
      try {
        const result = await use(docker, abortSignal);
        liveness.noteReply();
        return result;
      } catch (error) {
        if (error instanceof Failure) throw error;
        if (!isDockerodeStatusError(error)) throw unreachable(endpoint, error);
        liveness.noteReply();
        throw engineErrorFromDockerode(error);
      }
    });
  }

  #exchange<T>(call: EngineCall, read: (reply: EngineReply, endpoint: EngineEndpoint) => Promise<T>): Promise<T> {
    const timeoutMs = call.method === "GET" ? READ_TIMEOUT_MS : CHANGE_TIMEOUT_MS;
    const deadline = { what: call.what, path: call.path, timeoutMs, signal: call.signal };
    return this.#underDeadline(deadline, async ({ endpoint, transport, negotiatedVersion }, signal) => {
      const reply = await transport({ ...call, path: `/v${negotiatedVersion}${call.path}` }, signal);
      await checkStatus(reply, endpoint);
      return read(reply, endpoint);
    });
  }

  async #underDeadline<T>(
    deadline: Deadline & { path?: string },
    work: (connection: EngineConnection, signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    try {
      const call = withDeadline(this.clock, deadline, async (signal) => {
        const connection = await this.connection();
        signal.throwIfAborted();
        return work(connection, signal);
      });
      return await this.#timed(deadline, call);
    } catch (error) {
      if (deadline.signal?.aborted) throw deadline.signal.reason;
      // A 400 is also how an upgraded engine refuses the old version.
      if (isFailure(error, "no-engine") || isEngineError(error, 400)) this.#connection = undefined;
      if (!(error instanceof TimeoutError)) throw error;
      // Tells one stuck call from an engine that has frozen.
      await this.reconnect();
      throw engineTimeout(error.message);
    }
  }

  /** Logs a call at debug level when it ends. Queries, bodies and error messages are left out: they may hold Secrets. */
  #timed<T>({ what, path }: { what: string; path?: string }, call: Promise<T>): Promise<T> {
    const begun = steadyNow(this.clock);
    const log = (result: string): void =>
      this.logger.debug(`Engine call: ${what}`, { path, result, ms: Math.round(steadyNow(this.clock) - begun) });
    call.then(
      () => log("ok"),
      (error) => log(error instanceof Failure ? error.kind : error instanceof TimeoutError ? "timeout" : "cancelled"),
    );
    return call;
  }
}

async function connect(endpoint: EngineEndpoint, clock: Clock): Promise<EngineConnection> {
  const liveness = new EngineLiveness(openTransport(endpoint), endpoint, clock);
  const deadline = { what: "its answer", timeoutMs: VERSION_TIMEOUT_MS };
  const { Version, ApiVersion, MinAPIVersion } = await withDeadline(clock, deadline, async (signal) => {
    const reply = await liveness.requestWhileAlive({ method: "GET", path: "/version" }, signal);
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
      { code: "engine-too-old" },
    );
  }
  let negotiatedVersion = compareVersions(ApiVersion, NEWEST_API_VERSION) < 0 ? ApiVersion : NEWEST_API_VERSION;
  if (MinAPIVersion && compareVersions(MinAPIVersion, negotiatedVersion) > 0) negotiatedVersion = MinAPIVersion;
  return {
    endpoint,
    transport: liveness.transport,
    liveness,
    engineVersion: Version,
    apiVersion: ApiVersion,
    negotiatedVersion,
  };
}

async function checkStatus(reply: EngineReply, endpoint: EngineEndpoint): Promise<void> {
  const { status } = reply;
  // 304 means "already so".
  if (status < 300 || status === 304) return;
  throw engineErrorFromBody(status, await readText(reply, endpoint));
}

async function* readChunks(reply: EngineReply, endpoint: EngineEndpoint, signal?: AbortSignal): AsyncGenerator<Buffer> {
  try {
    for await (const { buffer, byteOffset, length } of reply.chunks()) yield Buffer.from(buffer, byteOffset, length);
  } catch (error) {
    if (!signal?.aborted) throw cutOff(endpoint, error);
  } finally {
    signal?.removeEventListener("abort", reply.close);
    reply.close();
  }
}

function readText(reply: EngineReply, endpoint: EngineEndpoint): Promise<string> {
  return reply.text().catch((error) => Promise.reject(cutOff(endpoint, error)));
}

function cutOff(endpoint: EngineEndpoint, cause: unknown): Failure {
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
