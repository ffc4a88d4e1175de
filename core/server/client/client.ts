import { type Clock, MINUTE, SECOND, systemClock, TimeoutError, withDeadline } from "../../lib/clock";
import { Failure, isFailure } from "../../lib/errors";
import { readLines } from "../../lib/streams";
import { VERSION } from "../../lib/version";
import { LONGEST_COPY_MS } from "../../model/container-files";
import type { NodeControl } from "../../model/sync";
import type { NodeView, PodView, Snapshot } from "../../model/view";
import { shortSocketPath } from "../socket-path";
import { failureFrom, KIND_HEADER, MAX_BODY_BYTES, OWN_API } from "../wire";
import { AgentGone, socketFailure } from "./failures";
import { filesClient } from "./files";

/** This limits requests that the agent answers from memory. */
export const ANSWER_TIMEOUT_MS = 10 * SECOND;
/** This limits requests that may reach the engine. It exceeds the engine calls' deadlines, whose errors say more. */
const WORK_TIMEOUT_MS = 5 * MINUTE;

interface AgentRequest {
  body?: object;
  /** A stream to send in place of `body`. */
  upload?: AsyncIterable<Uint8Array>;
  timeoutMs?: number;
  signal?: AbortSignal;
}

/**
 * Returns a view through the agent on this socket, or undefined if none listens. Rejects for another version's agent.
 */
export async function connectAgent(
  socketPath: string,
  clock: Clock = systemClock,
): Promise<(NodeView & NodeControl) | undefined> {
  async function ask<T>(
    { timeoutMs = ANSWER_TIMEOUT_MS, signal }: AgentRequest,
    send: (deadline: AbortSignal) => Promise<T>,
  ): Promise<T> {
    try {
      return await withDeadline(clock, { what: "the agent", timeoutMs, signal }, send);
    } catch (error) {
      if (signal?.aborted) throw error;
      if (!(error instanceof TimeoutError)) throw socketFailure(socketPath, error);
      throw new Failure(
        "failed",
        `the agent on ${socketPath} did not answer within ${timeoutMs / SECOND}s. If it is suspended, resume it; if it is stuck, restart it: its pods keep running.`,
      );
    }
  }
  const json = <T>(name: string, request: AgentRequest = {}): Promise<T> =>
    ask(request, (deadline) => fetchJson<T>(socketPath, `${OWN_API}/${name}`, encode(request.body), deadline));
  const stream = (name: string, request: AgentRequest & { signal: AbortSignal }): Promise<AsyncIterable<Buffer>> =>
    ask(request, async (deadline) => {
      const { openStream } = await import("./streams");
      return openStream(socketPath, {
        route: `${OWN_API}/${name}`,
        body: request.upload ?? encode(request.body),
        deadline,
        signal: request.signal,
      });
    });
  const streaming = async (): Promise<Pick<NodeView, "exec" | "attach" | "connect">> => {
    const [{ openSocket }, { streamingClient }] = await Promise.all([import("./streams"), import("./streaming")]);
    return streamingClient(() => openSocket(socketPath), clock);
  };

  try {
    if ((await json<{ version?: string }>("ping")).version !== VERSION) throw otherVersion(socketPath);
  } catch (error) {
    if (error instanceof AgentGone) return undefined;
    throw isFailure(error, "not-found") ? otherVersion(socketPath) : error;
  }

  return {
    snapshot: () => json("snapshot"),
    pod: async ({ namespace, name }) =>
      (await json<{ view?: PodView }>(`pod?${new URLSearchParams({ namespace, name })}`)).view,
    events: (podUid) => json(podUid === undefined ? "events" : `events?${new URLSearchParams({ podUid })}`),
    report: () => json("report", { timeoutMs: WORK_TIMEOUT_MS }),
    history: () => json("history"),
    inventory: () => json("inventory"),
    stale: () => json("stale", { timeoutMs: WORK_TIMEOUT_MS }),
    sync: (request) =>
      json(`sync?${new URLSearchParams({ version: VERSION })}`, { body: request, timeoutMs: WORK_TIMEOUT_MS }),
    probe: (target, probe) =>
      json("probe", { body: { target, probe }, timeoutMs: WORK_TIMEOUT_MS + (probe.timeoutSeconds ?? 0) * SECOND }),
    reach: (pod, request) => json("reach", { body: { pod, request }, timeoutMs: WORK_TIMEOUT_MS + request.timeoutMs }),
    logs: (target, options, signal) =>
      stream("logs", { body: { target, options }, timeoutMs: WORK_TIMEOUT_MS, signal }),
    restart: (request) => json("restart", { body: request, timeoutMs: WORK_TIMEOUT_MS }),
    usage: (ids) => json("usage", { body: ids, timeoutMs: WORK_TIMEOUT_MS }),
    debug: (request) => json("debug", { body: request }),
    files: (target) =>
      filesClient(
        {
          json: (name) => json(name, { timeoutMs: WORK_TIMEOUT_MS }),
          stream: (name, signal, upload) =>
            stream(name, { upload, signal, timeoutMs: upload ? LONGEST_COPY_MS : WORK_TIMEOUT_MS }),
        },
        target,
      ),
    async *watch(signal) {
      try {
        for await (const line of readLines(await stream("watch", { signal }))) yield JSON.parse(line) as Snapshot;
        throw new AgentGone();
      } catch (error) {
        if (!signal.aborted) throw error;
      }
    },
    exec: async (target, request) => (await streaming()).exec(target, request),
    attach: async (target, request) => (await streaming()).attach(target, request),
    connect: async (pod, port, signal) => (await streaming()).connect(pod, port, signal),
  };
}

function otherVersion(socketPath: string): Failure {
  const problem = `the agent on ${socketPath} is another version of podwright than this command, which is ${VERSION}`;
  return new Failure("failed", `${problem}. Restart the agent with this version: its pods keep running.`);
}

function encode(body: object | undefined): string | undefined {
  const text = body && JSON.stringify(body);
  if (text === undefined || Buffer.byteLength(text) <= MAX_BODY_BYTES) return text;
  throw new Failure(
    "usage",
    `the agent takes at most ${MAX_BODY_BYTES / 2 ** 20} MiB at once. Send fewer manifests at a time.`,
  );
}

/** `fetch` is built in, while loading node:http takes longer than all the rest of a short command. */
async function fetchJson<T>(path: string, route: string, body: string | undefined, signal: AbortSignal): Promise<T> {
  const { address, release } = shortSocketPath(path);
  const direct = { unix: address, proxy: false, keepalive: false, timeout: false } as const;
  const response = await fetch(`http://localhost${route}`, {
    ...direct,
    method: body ? "POST" : "GET",
    body,
    signal,
  }).finally(release);
  if (response.ok) return (await response.json()) as T;
  throw failureFrom(response.headers.get(KIND_HEADER), (await response.text()).trimEnd());
}
