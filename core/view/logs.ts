import type { Clock } from "../lib/clock";
import { Failure, isFailure } from "../lib/errors";
import { type ContainerID, parseContainerID } from "../model/container-id";
import { EVICTED } from "../model/eviction";
import { type LogOptions, sinceMsOf, validateLogOptions } from "../model/log-options";
import { containerNamed, containerStatusNamed, isFinished, type Pod } from "../model/pod";
import type { ContainerLogs, ContainerReader } from "../model/runtime";
import type { ContainerRef, NodeState, NodeView, PodLocator } from "../model/view";
import { readKeptLog } from "./kept-logs";

export interface LogDeps extends Pick<NodeState, "maskSecrets" | "past"> {
  runtime: ContainerLogs & ContainerReader;
  clock: Clock;
  locate: PodLocator;
}

export function containerLogs({ runtime, clock, locate, maskSecrets, past }: LogDeps): NodeView["logs"] {
  /** A run that is asked for by ID may belong to a pod that has been replaced, so the runtime vouches for it. */
  async function confirm(id: ContainerID, { namespace, name, container }: ContainerRef): Promise<void> {
    const identity = (await runtime.inspect(id))?.identity;
    if (identity?.namespace !== namespace || identity.podName !== name || identity.container !== container)
      throw new Failure("not-found", `that run of container "${container}" in pod "${name}" is gone`);
  }

  /** Reads a run's log from the engine, or else the end that was kept when its container was removed. */
  async function read(id: ContainerID, target: ContainerRef, options: LogOptions, signal: AbortSignal) {
    const { follow, timestamps, tailLines, instance, complete } = options;
    const range = { timestamps, tailLines, sinceMs: sinceMsOf(options, clock.now()) };
    try {
      if (instance) await confirm(id, target);
      return await runtime.logs(id, { ...range, follow, signal });
    } catch (error) {
      // Any error counts: the engine also refuses a container that it is removing, and a kept log needs no engine.
      const kept = readKeptLog(past, id, target, { ...range, complete });
      if (kept) return kept;
      throw error;
    }
  }

  const open: NodeView["logs"] = async (target, options, signal) => {
    validateLogOptions(options);
    const { limitBytes, instance, previous = false } = options;
    const id = instance ?? chooseInstance((await locate(target)).pod, target.container, previous);
    try {
      const chunks = await read(id, target, options, signal);
      return limitBytes === undefined ? chunks : limited(chunks, { bytesLeft: limitBytes });
    } catch (error) {
      if (instance || !isFailure(error, "not-found")) throw error;
      const cause =
        (await locate(target)).pod.status.reason === EVICTED
          ? "the pod was evicted, and its containers were removed"
          : 'its container was removed from the engine, as "docker container prune" does';
      throw new Failure(
        "failed",
        `the log of container "${target.container}" in pod "${target.name}" is gone: ${cause}`,
      );
    }
  };

  async function* masked(pod: Pod, chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    // The log is masked as a whole, because a value may lie across two chunks.
    yield Buffer.from(maskSecrets(pod, Buffer.concat(await Array.fromAsync(chunks)).toString()));
  }

  return async (target, options, signal) => {
    if (!options.hideSecrets) return open(target, options, signal);
    const { pod } = await locate(target);
    // The run is named, so that the log is this pod's even if another pod takes the name meanwhile.
    const instance = options.instance ?? chooseInstance(pod, target.container, options.previous ?? false);
    return masked(pod, await open(target, { ...options, instance, follow: false }, signal));
  };
}

/** The running or ended instance; while the container waits to run again, the one that ended last. */
function chooseInstance(pod: Pod, container: string, previous: boolean): ContainerID {
  containerNamed(pod, container);
  const { state, lastState, containerID } = containerStatusNamed(pod, container) ?? {};
  const last = lastState?.terminated?.containerID;
  const current = state?.running ? containerID : state?.terminated?.containerID;
  const id = parseContainerID((previous ? last : current || last) ?? "");
  if (id) return id;

  const subject = `container "${container}" in pod "${pod.metadata.name}"`;
  if (previous) throw new Failure("failed", `${subject} has no previous run: it has not restarted`);
  if (state?.terminated || isFinished(pod.status)) {
    throw new Failure("failed", `${subject} has no log: it never started${because(state?.terminated ?? pod.status)}`);
  }
  throw new Failure("failed", `${subject} is waiting to start${because(state?.waiting ?? pod.status)}`);
}

function because({ reason, message }: { reason?: string; message?: string } = {}): string {
  return [reason, message].flatMap((part) => (part ? `: ${part}` : [])).join("");
}

/** Stops reading when the budget is spent. Several logs may share one. */
export async function* limited(
  chunks: AsyncIterable<Uint8Array>,
  budget: { bytesLeft: number },
): AsyncGenerator<Uint8Array> {
  if (budget.bytesLeft === 0) return;
  for await (const chunk of chunks) {
    const part = chunk.subarray(0, budget.bytesLeft);
    budget.bytesLeft -= part.length;
    yield part;
    if (budget.bytesLeft === 0) return;
  }
}
