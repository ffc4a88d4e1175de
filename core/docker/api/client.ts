import type { Readable } from "node:stream";
import type Docker from "dockerode";
import type { SignsOfLife } from "../../engine/signs-of-life";
import { type Clock, type Deadline, MINUTE, SECOND, steadyNow, TimeoutError, withDeadline } from "../../lib/clock";
import { engineTimeout, Failure, isFailure } from "../../lib/errors";
import { type Logger, silentLogger } from "../../lib/logger";
import { printable } from "../../lib/text";
import { compareVersions, MINIMUM_API_VERSION } from "../../model/engine";
import { type EngineEndpoint, findEndpoint, unreachable } from "./endpoint";
import { isEngineError } from "./errors";
import { withLiveness } from "./liveness";
import { checkStatus, type EngineReply, parseJson, readChunks, readText, replyOf } from "./reply";
import type { EngineRequest, EngineTransport } from "./request";
import { openTransport } from "./transport";

/** The newest API whose documentation this code follows. A newer engine is asked to speak it. */
const NEWEST_API_VERSION = "1.53";
/** To tell its version, a busy engine has to start several programs. */
const VERSION_TIMEOUT_MS = 20 * SECOND;
export const READ_TIMEOUT_MS = 30 * SECOND;
const CHANGE_TIMEOUT_MS = 2 * MINUTE;

interface Call {
  /** `what` names the call in the debug log and in "... took longer than 30s". It must hold no Secret. */
  what: string;
  signal?: AbortSignal;
}

export type EngineCall = Call & EngineRequest;
export type DockerodeCall = Call & { timeoutMs?: number };
type DockerodeUse<T> = (docker: Docker, abortSignal: AbortSignal) => Promise<T>;

export interface EngineTarget {
  /** `host` is `unix:///path` or `tcp://host:port`. If it is absent, `context` decides. */
  host?: string;
  /** `context` names a Docker context. If it is absent too, the usual sockets are tried. */
  context?: string;
  /**
   * `stateDir` is the folder that containers mount from. If it is absent, a local engine is assumed to see our files.
   */
  stateDir?: string;
}

export interface EngineConnection {
  endpoint: EngineEndpoint;
  transport: EngineTransport;
  liveness: SignsOfLife;
  engineVersion: string;
  /** `apiVersion` is the newest version that the engine speaks. */
  apiVersion: string;
  /** `negotiatedVersion` is the version that requests use. */
  negotiatedVersion: string;
  /** `dockerode` is loaded on first use. */
  dockerode?: Promise<Docker>;
}

/**
 * `EngineClient` makes calls to the Engine API. It connects on first use, gives each call a deadline, and rejects with
 * a `Failure`.
 */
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

  /**
   * Finds the engine and asks for its version again: one that comes back may be another version, or on another socket.
   */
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

  /** Opens a streaming reply. The deadline covers only the opening, and an abort ends the stream with no error. */
  stream(call: EngineCall): Promise<AsyncIterable<Buffer>> {
    return this.#exchange(call, async (reply, endpoint) => readChunks(reply, endpoint, call.signal));
  }

  /** Lends dockerode to `use`, under a deadline, and loads it the first time. Pass `abortSignal` on to its method. */
  withDockerode<T>({ what, signal, timeoutMs = CHANGE_TIMEOUT_MS }: DockerodeCall, use: DockerodeUse<T>): Promise<T> {
    return this.#underDeadline({ what, signal, timeoutMs }, async (connection, abortSignal) => {
      const { endpoint, liveness, negotiatedVersion } = connection;
      connection.dockerode ??= import("./dockerode").then(({ openDockerode }) =>
        openDockerode(endpoint, negotiatedVersion, () => liveness.noteReply()),
      );
      const docker = await connection.dockerode;
      abortSignal.throwIfAborted();
      return use(docker, abortSignal).catch((error) => {
        throw error instanceof Failure ? error : unreachable(endpoint, error);
      });
    });
  }

  /** Does what `stream` does, for one of dockerode's methods. */
  streamWithDockerode(call: DockerodeCall, open: DockerodeUse<unknown>): Promise<AsyncIterable<Buffer>> {
    return this.withDockerode(call, async (docker, abortSignal) => {
      const { endpoint } = await this.connection();
      return readChunks(replyOf((await open(docker, abortSignal)) as Readable), endpoint, call.signal);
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
      // If the whole engine has frozen, this throws `no-engine`. Otherwise only this one call is stuck.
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
  const { transport, liveness } = withLiveness(openTransport(endpoint), endpoint, clock);
  const deadline = { what: "its answer", timeoutMs: VERSION_TIMEOUT_MS };
  const { Version, ApiVersion, MinAPIVersion } = await withDeadline(clock, deadline, async (signal) => {
    const reply = await liveness.whileAlive((alive) => transport({ method: "GET", path: "/version" }, alive), signal);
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
    transport,
    liveness,
    engineVersion: Version,
    apiVersion: ApiVersion,
    negotiatedVersion,
  };
}
