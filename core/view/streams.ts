import type { Duplex } from "node:stream";
import { codeOf, Failure, isFailure, messageOf } from "../lib/errors";
import { Semaphore } from "../lib/semaphore";
import { type ContainerID, parseContainerID } from "../model/container-id";
import {
  AWAITING_ATTACH,
  allContainers,
  type ContainerState,
  containerNamed,
  containerStatusNamed,
  fullName,
  type ObjectName,
} from "../model/pod";
import type { ContainerStreams } from "../model/runtime";
import { traitsOf } from "../model/source-traits";
import type { NodeView, PodLocator, PodView } from "../model/view";

/** Without root each dial is a `docker exec`, and a hundred at once swamp the engine until none gets through. */
const DIALS_AT_ONCE = 4;

interface StreamDeps {
  runtime: ContainerStreams;
  locate: PodLocator;
}

/** Live connections into pods. Each looks its pod up anew, and so reaches a restarted or replaced one. */
export function containerStreams({ runtime, locate }: StreamDeps): Pick<NodeView, "exec" | "attach" | "connect"> {
  // A queue for each port, so that one which does not answer holds up no other.
  const queues = new Map<string, { turns: Semaphore; users: number }>();

  async function connect(name: ObjectName, port: number, signal: AbortSignal): Promise<Duplex> {
    const key = `${fullName(name)}:${port}`;
    const queue = queues.getOrInsertComputed(key, () => ({ turns: new Semaphore(DIALS_AT_ONCE), users: 0 }));
    queue.users++;
    try {
      return await queue.turns.take(() => dial(name, port, signal));
    } finally {
      if (--queue.users === 0) queues.delete(key);
    }
  }

  async function dial(name: ObjectName, port: number, signal: AbortSignal): Promise<Duplex> {
    signal.throwIfAborted();
    const { pod, sandbox } = await locate(name);
    if (!sandbox) throw podNotRunning(pod);
    let firstError: unknown;
    for (const host of new Set(["127.0.0.1", "::1", pod.status.podIP || "127.0.0.1"])) {
      try {
        return await runtime.dial({ sandbox, host, port, signal });
      } catch (error) {
        if (signal.aborted || isFailure(error, "no-engine") || isFailure(error, "not-found")) throw error;
        // The first says the most: ::1 also fails just because the pod has no IPv6.
        firstError ??= error;
      }
    }
    throw dialFailure(pod, port, firstError);
  }

  return {
    async exec(target, request) {
      const view = await locate(target);
      const id = runningContainer(view, target.container);
      return runtime.exec(id, traitsOf(view).asKubelet ? { ...request, asKubelet: true } : request);
    },
    attach: async (target, request) =>
      runtime.attach(runningContainer(await locate(target), target.container), request),
    connect,
  };
}

export function podNotRunning({ metadata: { name }, status }: PodView["pod"]): Failure {
  const phase = status.phase === "Running" ? "its network is down" : `it is ${status.phase ?? "Pending"}`;
  return new Failure("failed", `pod ${name} is not running: ${phase}. See why with: podwright status ${name}`);
}

function runningContainer({ pod }: PodView, container: string): ContainerID {
  const { name } = pod.metadata;
  containerNamed(pod, container);
  const status = containerStatusNamed(pod, container);
  const reachable = status?.state?.running || status?.state?.waiting?.reason === AWAITING_ATTACH;
  const id = reachable && parseContainerID(status.containerID ?? "");
  if (id) return id;
  throw new Failure(
    "failed",
    `container ${container} of pod ${name} is not running: ${describe(status?.state)}. ` +
      `See why with: podwright status ${name}`,
  );
}

function describe(state: ContainerState | undefined): string {
  if (state?.terminated) return `it ended with exit code ${state.terminated.exitCode}`;
  return state?.waiting?.reason ? `it is waiting (${state.waiting.reason})` : "it has not started";
}

function dialFailure(pod: PodView["pod"], port: number, cause: unknown): Failure {
  const where = `port ${port} of pod ${pod.metadata.name}`;
  if (codeOf(cause) !== "ECONNREFUSED") {
    return new Failure("failed", `cannot connect to ${where}: ${messageOf(cause)}`, { cause });
  }
  const declared = allContainers(pod).flatMap(({ ports }) => ports?.map(({ containerPort }) => containerPort) ?? []);
  const hint = declared.length > 0 && !declared.includes(port) ? `. Its manifest names: ${declared.join(", ")}` : "";
  return new Failure("failed", `connection refused: nothing listens on ${where}${hint}`, { cause });
}
