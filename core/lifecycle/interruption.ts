import { SECOND } from "../lib/clock";
import { SANDBOX_NAME } from "../model/container-config";
import { type Container, graceSecondsOf, restartPolicyOf, roleOf } from "../model/pod";
import { type Exit, type Instance, isBeforeStop, type ObservedContainer, type PodRecord } from "../model/record";
import type { ContainerDetails } from "../model/runtime";

const INTERRUPTED = "Interrupted";
const KILLED_CODE = 137;

/** An engine that shuts down signals all its containers at about the same time. */
const SPREAD_MS = 5 * SECOND;
/** What it gives those that it finds still running when it starts, whatever their own grace period. */
const ENGINE_GRACE_SECONDS = 10;

/** All of a pod's containers, as seen at one time. */
export interface Observation {
  observed: ObservedContainer[];
  now: number;
}

/** Whether a run did its work. */
export function isCompletion(exit: Exit | undefined): boolean {
  return exit?.code === 0 && exit.reason !== INTERRUPTED;
}

export function lostSandbox({ sandbox }: PodRecord, instance: Instance): boolean {
  return sandbox?.state !== "running" || sandbox.attempt !== instance.sandboxAttempt;
}

/** Marks an exit that came no earlier than the end of its sandbox. In doubt it does, which costs one early restart. */
export function markSandboxLoss(record: PodRecord, instance: Instance, exit: Exit, observation: Observation): Exit {
  if (!lostSandbox(record, instance) || instance.unhealthy) return exit;
  const sandboxEnd = sandboxExitOf(instance, observation)?.finishedAt ?? 0;
  return exit.finishedAt >= Math.min(sandboxEnd, observation.now) - SPREAD_MS ? { ...exit, withSandbox: true } : exit;
}

function sandboxExitOf({ sandboxAttempt }: Instance, { observed }: Observation): ContainerDetails["exit"] {
  return observed.find(({ identity }) => identity.container === SANDBOX_NAME && identity.attempt === sandboxAttempt)
    ?.details?.exit;
}

/**
 * Many programs exit with 0 when they are told to stop, and an engine may report 0 for a process that it has lost.
 * Where 0 would mean that the work is done, such an exit is marked.
 */
export function judgeExit(
  record: PodRecord,
  container: Container,
  instance: Instance,
  exit: Exit,
  observation: Observation,
): Exit {
  const role = roleOf(record.pod, container);
  const runsToAnEnd = role === "init" || (role === "app" && restartPolicyOf(record.pod) !== "Always");
  if (exit.code !== 0 || !runsToAnEnd || !isBeforeStop(record) || instance.unhealthy) return exit;
  if (!instance.stop && !endedWithSandbox(record, instance, exit, observation)) return exit;
  const cause = instance.stop ? "was stopped" : "ended with its sandbox, as when the engine or the machine restarts";
  return {
    ...exit,
    reason: INTERRUPTED,
    message: exit.message ?? `The container ${cause}, so it may not have finished`,
  };
}

function endedWithSandbox(
  { pod }: PodRecord,
  instance: Instance,
  { finishedAt }: Exit,
  observation: Observation,
): boolean {
  const { now } = observation;
  const sandboxExit = sandboxExitOf(instance, observation);
  if (!sandboxExit) return false;
  const lagMs = finishedAt - Math.min(sandboxExit.finishedAt ?? now, now);
  // That is how the agent removes the sandbox of a finished pod. An engine that shuts down asks first.
  if (lagMs < 0 && sandboxExit.code === KILLED_CODE) return false;
  return lagMs >= -SPREAD_MS && lagMs <= Math.max(graceSecondsOf(pod), ENGINE_GRACE_SECONDS) * SECOND + SPREAD_MS;
}
