import { request as httpRequest, type IncomingMessage } from "node:http";
import { connect, type Socket } from "node:net";
import { type Clock, MINUTE, SECOND, systemClock, TimeoutError, withDeadline } from "../lib/clock";
import { codeOf, Failure, isFailure, messageOf } from "../lib/errors";
import type { NodeControl } from "../model/sync";
import type { NodeView, Snapshot } from "../model/view";
import { socketAddress } from "./socket-path";
import { decodeTrailer, FAILURE_TRAILER, failureFrom, KIND_HEADER, MAX_BODY_BYTES, OWN_API } from "./wire";

/** For what the agent knows by heart. */
export const ANSWER_TIMEOUT_MS = 10 * SECOND;
/** For what it may have to ask the engine: longer than the engine's own deadlines, whose messages say more. */
const WORK_TIMEOUT_MS = 5 * MINUTE;

const NOBODY_LISTENS = ["ENOENT", "ENOTDIR", "ECONNREFUSED"];

class AgentGone extends Failure {
  constructor(cause?: unknown) {
    super("failed", "lost the connection to the agent: it has stopped or is restarting", { cause });
  }
}

interface Question {
  body?: object;
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** The view of the agent that listens on this socket, or undefined when none does. */
export async function connectAgent(
  socketPath: string,
  clock: Clock = systemClock,
): Promise<(NodeView & NodeControl) | undefined> {
  async function ask<T>(
    name: string,
    question: Question,
    read: (response: IncomingMessage) => T | Promise<T>,
  ): Promise<T> {
    const { body, timeoutMs = ANSWER_TIMEOUT_MS, signal } = question;
    try {
      return await withDeadline(clock, { what: name, timeoutMs, signal }, async (deadline) =>
        read(await send(socketPath, name, body, deadline)),
      );
    } catch (error) {
      if (error instanceof Failure || signal?.aborted) throw error;
      if (!(error instanceof TimeoutError)) throw new AgentGone(error);
      throw new Failure(
        "failed",
        `the agent on ${socketPath} did not answer within ${timeoutMs / SECOND}s. If it is suspended, resume it; if it is stuck, restart it: its pods keep running.`,
      );
    }
  }
  const json = <T>(name: string, question: Question = {}): Promise<T> =>
    ask(name, question, async (response) => JSON.parse(await textOf(response)) as T);
  const stream = (name: string, question: Question & { signal: AbortSignal }): Promise<AsyncIterable<Buffer>> =>
    ask(name, question, (response) => chunksOf(response, question.signal));
  const streaming = async (): Promise<Pick<NodeView, "exec" | "attach" | "connect">> =>
    (await import("./streaming/client")).streamingClient(() => openSocket(socketPath));

  try {
    await json("ping");
  } catch (error) {
    if (error instanceof AgentGone) return undefined;
    if (!isFailure(error, "not-found")) throw error;
    throw new Failure(
      "failed",
      `the agent on ${socketPath} is another version of podwright. Restart it with this one.`,
    );
  }

  return {
    snapshot: () => json("snapshot"),
    events: (podUid) => json(podUid === undefined ? "events" : `events?${new URLSearchParams({ podUid })}`),
    report: () => json("report", { timeoutMs: WORK_TIMEOUT_MS }),
    sync: (request) => json("sync", { body: request, timeoutMs: WORK_TIMEOUT_MS }),
    probe: (target, probe) =>
      json("probe", { body: { target, probe }, timeoutMs: WORK_TIMEOUT_MS + (probe.timeoutSeconds ?? 0) * SECOND }),
    logs: (target, options, signal) =>
      stream("logs", { body: { target, options }, timeoutMs: WORK_TIMEOUT_MS, signal }),
    async *watch(signal) {
      try {
        for await (const line of linesOf(await stream("watch", { signal }))) yield JSON.parse(line) as Snapshot;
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

async function openSocket(path: string): Promise<Socket> {
  try {
    const { address, release } = socketAddress(path);
    return await new Promise<Socket>((resolve, reject) => {
      const socket = connect(address, () => resolve(socket)).on("error", reject);
    }).finally(release);
  } catch (error) {
    if (error instanceof Failure) throw error;
    const code = codeOf(error) ?? "";
    if (NOBODY_LISTENS.includes(code)) throw new AgentGone(error);
    if (code !== "EACCES" && code !== "EPERM")
      throw new Failure("failed", `cannot connect to ${path}: ${messageOf(error)}`);
    throw new Failure(
      "failed",
      `permission denied on ${path}: only the user who runs the agent may use it. Run this as that user (with sudo for root), or choose another --state-dir.`,
    );
  }
}

/** One request on a connection of its own, so no pool or proxy comes into it. Rejects unless the status is 200. */
async function send(
  path: string,
  name: string,
  body: object | undefined,
  signal: AbortSignal,
): Promise<IncomingMessage> {
  const payload = body && Buffer.from(JSON.stringify(body));
  if (payload && payload.length > MAX_BODY_BYTES) {
    throw new Failure(
      "usage",
      `the agent takes at most ${MAX_BODY_BYTES / 2 ** 20} MiB at once. Send fewer manifests at a time.`,
    );
  }
  const socket = await openSocket(path);
  if (signal.aborted) socket.destroy();
  signal.throwIfAborted();
  signal.addEventListener("abort", () => socket.destroy());
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const options = { method: payload ? "POST" : "GET", path: `${OWN_API}/${name}`, createConnection: () => socket };
    httpRequest(options, resolve).on("error", reject).end(payload);
  });
  if (response.statusCode === 200) return response;
  throw failureFrom(
    response.headers[KIND_HEADER] ?? (response.statusCode === 404 && "not-found"),
    (await textOf(response)).replace(/\n$/, ""),
  );
}

function textOf(response: IncomingMessage): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    response.on("data", (chunk) => chunks.push(chunk)).on("error", reject);
    response.on("end", () => resolve(Buffer.concat(chunks).toString()));
  });
}

/** Ends quietly when the signal aborts, whether or not anyone has begun to read. */
function chunksOf(response: IncomingMessage, signal: AbortSignal): AsyncIterable<Buffer> {
  const letGo = (): void => void response.destroy();
  signal.addEventListener("abort", letGo);
  response.on("error", letGo).once("close", () => signal.removeEventListener("abort", letGo));
  return (async function* () {
    try {
      yield* response;
    } catch (error) {
      if (signal.aborted) return;
      throw new AgentGone(error);
    }
    const failure = response.trailers[FAILURE_TRAILER];
    if (failure) throw decodeTrailer(failure);
  })();
}

async function* linesOf(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let partial = "";
  for await (const chunk of chunks) {
    const [first = "", ...others] = decoder.decode(chunk, { stream: true }).split("\n");
    const lines = [partial + first, ...others];
    partial = lines.pop() ?? "";
    yield* lines;
  }
}
