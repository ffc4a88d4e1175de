import { SECOND } from "../lib/clock";
import { SANDBOX_NAME } from "../model/container-config";
import { sameContainer } from "../model/container-id";
import { type Container, restartsAfter, roleOf } from "../model/pod";
import { type Exit, type Instance, isBeforeStop, type ObservedContainer, type PodRecord } from "../model/record";
import type { ContainerDetails } from "../model/runtime";

const INTERRUPTED = "Interrupted";
const KILLED_CODE = 137;

/** An engine that shuts down signals all its containers at about the same time. */
const SPREAD_MS = 5 * SECOND;

/** An Observation is all of a pod's containers, as seen at one time. */
export interface Observation {
  observed: ObservedContainer[];
  now: number;
}

/** A run has completed its work if it exited with 0 and was not interrupted. */
export function isCompletion(exit: Exit | undefined): boolean {
  return exit?.code === 0 && exit.reason !== INTERRUPTED;
}

export function lostSandbox({ sandbox }: PodRecord, instance: Instance): boolean {
  return sandbox?.state !== "running" || sandbox.attempt !== instance.sandboxAttempt;
}

/**
 * Sets `withSandbox` on an exit that came no earlier than the end of its sandbox. In doubt it is set, which costs one
 * restart without back-off.
 */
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
 * judgeExit marks an exit with code 0 as Interrupted if the container should run to completion and was cut short. Many
 * programs exit with 0 when they are told to stop, and an engine may report 0 for a process that it has lost.
 */
export function judgeExit(
  record: PodRecord,
  container: Container,
  instance: Instance,
  exit: Exit,
  observation: Observation,
): Exit {
  const role = roleOf(record.pod, container);
  const runsToAnEnd = role === "init" || (role === "app" && !restartsAfter(record.pod, container, 0));
  if (exit.code !== 0 || !runsToAnEnd || !isBeforeStop(record) || instance.unhealthy) return exit;
  if (!instance.stop && !endedWithSandbox(record, instance, exit, observation)) return exit;
  const cause = instance.stop ? "was stopped" : "ended with its sandbox, as when the engine or the machine restarts";
  return {
    ...exit,
    reason: INTERRUPTED,
    message: exit.message ?? `The container ${cause}, so it may not have finished`,
  };
}

/** Tells whether the run was still going when its sandbox ended. In doubt it was, so that no unfinished work passes as done. */
function endedWithSandbox(
  { sandbox }: PodRecord,
  instance: Instance,
  { finishedAt }: Exit,
  observation: Observation,
): boolean {
  const { now, observed } = observation;
  // The agent removes a sandbox only after it has stored the exits. So someone else removed this one, at an unknown time.
  if (sandbox?.attempt === instance.sandboxAttempt && !observed.some(({ id }) => sameContainer(id, sandbox.id)))
    return true;
  const sandboxExit = sandboxExitOf(instance, observation);
  if (!sandboxExit) return false;
  const lagMs = finishedAt - Math.min(sandboxExit.finishedAt ?? now, now);
  // The agent kills the sandbox after a pod has finished. An engine that shuts down would send the stop signal first.
  return lagMs >= (sandboxExit.code === KILLED_CODE ? 0 : -SPREAD_MS);
}
