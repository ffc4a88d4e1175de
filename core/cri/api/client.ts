import { SignsOfLife } from "../../engine/signs-of-life";
import { type Clock, MINUTE, SECOND, steadyNow, TimeoutError, withDeadline } from "../../lib/clock";
import { codeOf, engineTimeout, Failure, isFailure, messageOf } from "../../lib/errors";
import { type Logger, silentLogger } from "../../lib/logger";
import { printable } from "../../lib/text";
import { type CallName, decodeReply, encodeRequest, type ReplyOf, type RequestOf } from "./codec";
import { GrpcChannel, GrpcError, STATUS } from "./grpc";
import { CALLS } from "./messages.generated";

const READ_TIMEOUT_MS = 30 * SECOND;
export const CHANGE_TIMEOUT_MS = 2 * MINUTE;
/** CRI keeps its containers and images in this namespace of containerd's own API. */
const NAMESPACE = { "containerd-namespace": "k8s.io" };

export interface CallOptions {
  /** `what` names the call in the debug log and in "... took longer than 30s". It must hold no Secret. */
  what: string;
  timeoutMs?: number;
  signal?: AbortSignal;
  /** What the call makes is kept for as long as this lease. */
  lease?: string;
}

/** A `CriError` is a call that containerd has refused. */
export class CriError extends Failure {
  readonly status: number;

  constructor({ status, message }: GrpcError) {
    super(status === STATUS.notFound ? "not-found" : "failed", printable(message));
    this.status = status;
  }
}

export function hasStatus(error: unknown, status: number): error is CriError {
  return error instanceof CriError && error.status === status;
}

export function unlessGone(error: unknown): undefined {
  if (!isFailure(error, "not-found")) throw error;
  return undefined;
}

/** `CriClient` makes calls to containerd. It gives each a deadline, and rejects with a `Failure`. */
export class CriClient {
  readonly #channel: GrpcChannel;
  readonly liveness: SignsOfLife;

  constructor(
    /** The endpoint is `unix:///path`. */
    readonly endpoint: string,
    readonly clock: Clock,
    private readonly logger: Logger = silentLogger,
  ) {
    this.#channel = new GrpcChannel(endpoint.slice("unix://".length));
    const ping = (signal: AbortSignal): Promise<void> => this.stream("Version", {}, { signal }, () => {});
    this.liveness = new SignsOfLife(clock, ping, (cause) => this.#failureOf(cause));
  }

  async call<Name extends CallName>(
    name: Name,
    request: RequestOf<Name>,
    options: CallOptions,
  ): Promise<ReplyOf<Name>> {
    const { what, timeoutMs = READ_TIMEOUT_MS, signal, lease } = options;
    const begun = steadyNow(this.clock);
    let [reply, result]: [ReplyOf<Name> | undefined, string] = [undefined, "ok"];
    try {
      await withDeadline(this.clock, { what, timeoutMs, signal }, (deadline) =>
        this.stream(name, request, { signal: deadline, lease }, (message) => {
          reply = message;
        }),
      );
      if (!reply) throw new Failure("failed", `containerd gave no reply when ${what}`);
      return reply;
    } catch (error) {
      result = error instanceof Failure ? error.kind : error instanceof TimeoutError ? "timeout" : "cancelled";
      if (signal?.aborted || !(error instanceof TimeoutError)) throw error;
      // If all of containerd has frozen, this throws `no-engine`. Otherwise only this one call is stuck.
      await this.liveness.check();
      throw engineTimeout(error.message);
    } finally {
      // Requests and errors are left out, since they may hold Secrets.
      this.logger.debug(`Engine call: ${what}`, { path: name, result, ms: Math.round(steadyNow(this.clock) - begun) });
    }
  }

  /** Makes a call with no deadline, which may have any number of replies. */
  async stream<Name extends CallName>(
    name: Name,
    request: RequestOf<Name>,
    { signal, lease }: { signal: AbortSignal; lease?: string },
    onReply: (reply: ReplyOf<Name>) => void,
  ): Promise<void> {
    const call = {
      path: CALLS[name][0],
      request: encodeRequest(name, request),
      headers: lease ? { ...NAMESPACE, "containerd-lease": lease } : NAMESPACE,
      signal,
    };
    try {
      await this.#channel.call({ ...call, onReply: (bytes) => onReply(decodeReply(name, bytes)) });
      this.liveness.noteReply();
    } catch (error) {
      if (signal.aborted) throw signal.reason;
      if (error instanceof GrpcError) this.liveness.noteReply();
      throw this.#failureOf(error, name);
    }
  }

  /** Runs `work` under a lease, so that containerd removes what it has made afterwards, or soon after a crash. */
  async withLease<T>(what: string, work: (lease: string) => Promise<T>): Promise<T> {
    const id = `podwright-${crypto.randomUUID()}`;
    const labels = { "containerd.io/gc.expire": new Date(this.clock.now() + 60 * MINUTE).toISOString() };
    await this.call("LeasesCreate", { id, labels }, { what });
    try {
      return await work(id);
    } finally {
      await this.call("LeasesDelete", { id }, { what }).catch(() => {});
    }
  }

  #failureOf(error: unknown, name?: CallName): Failure {
    const where = `containerd at ${printable(this.endpoint)}`;
    if (error instanceof GrpcError && error.status === STATUS.unimplemented && name === "Version") {
      const wayOut = 'Install containerd 2, with no "cri" among the disabled_plugins of /etc/containerd/config.toml';
      return new Failure("no-engine", `${where} does not serve CRI v1. ${wayOut}`, { code: "engine-too-old" });
    }
    // containerd says that it is not initialized while it reads its containers back after a start.
    const isStarting = error instanceof GrpcError && /^server is not initialized/.test(error.message);
    if (error instanceof GrpcError && !isStarting) return new CriError(error);
    const code = codeOf(error) ?? "";
    const denied = code === "EACCES" || code === "EPERM";
    const advice = denied
      ? "permission denied. Run podwright as root"
      : code === "ENOENT" || code === "ECONNREFUSED"
        ? "nothing listens there. Start it (sudo systemctl start containerd), or name another with --container-runtime-endpoint"
        : printable(messageOf(error));
    return new Failure("no-engine", `cannot reach ${where}: ${advice}`, {
      cause: error,
      code: denied ? "engine-denied" : undefined,
    });
  }
}
