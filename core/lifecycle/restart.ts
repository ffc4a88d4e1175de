import { backoffMs } from "../lib/backoff";
import { MINUTE } from "../lib/clock";
import { allContainers, type Container, type Pod, restartPolicyOf, restartsAfter, roleOf } from "../model/pod";
import { type Policy, RETRY_MS } from "../model/policy";
import { containerRecord, type Instance, type PodRecord } from "../model/record";
import { isCompletion } from "./interruption";
import { resizeNeedsRestart } from "./resize";

/** A run this long resets the back-off, so the next restart comes at once. */
const BACKOFF_RESET_MS = 10 * MINUTE;

/** A pod whose sandbox has ended gets a new one, unless it is meant to run once and no container asks for more. */
export function getsNewSandbox(pod: Pod): boolean {
  const mayRestart = (container: Container): boolean =>
    roleOf(pod, container) !== "sidecar" &&
    (restartPolicyOf(pod, container) !== "Never" ||
      !!(container.restartPolicy && container.restartPolicyRules?.length));
  return restartPolicyOf(pod) !== "Never" || allContainers(pod).some(mayRestart);
}

/** A run that was stopped for being unhealthy has failed, whatever its exit code. */
export function hasFailed({ exit, unhealthy }: Instance): boolean {
  return exit !== undefined && (!isCompletion(exit) || unhealthy !== undefined);
}

/**
 * An instance is outdated if the API server has since given its container another image, or a size that needs a
 * restart.
 */
export function isOutdated(container: Container, instance: Instance): boolean {
  const { image } = instance;
  const newImage = image !== undefined && container.image !== undefined && image !== container.image;
  return newImage || resizeNeedsRestart(container, instance);
}

/** Once a status shows the container as terminated with this code, an API server refuses any that shows it otherwise. */
export function terminationIsFinal(pod: Pod, container: Container, exitCode: number): boolean {
  const role = roleOf(pod, container);
  // The API server of Kubernetes 1.34 judges an init container by the pod's policy, even if it has its own.
  if (role === "init" && !restartsAfter(pod, { name: container.name }, exitCode)) return true;
  return role === "ephemeral" || !restartsAfter(pod, container, exitCode);
}

/** Tells whether the container has ended and its policy asks for another run. */
export function wantsRestart(record: PodRecord, container: Container): boolean {
  const { current } = containerRecord(record, container.name);
  const role = roleOf(record.pod, container);
  if (!current?.exit || record.stage !== "active" || role === "ephemeral") return false;
  if (hasFailed(current) && restartPolicyOf(record.pod, container) !== "Never") return true;
  if (current.stop?.outdated) return true;
  // An init container that has completed runs again only in a new sandbox, whatever its policy and rules say.
  if (role === "init" && isCompletion(current.exit)) return current.sandboxAttempt !== record.sandbox?.attempt;
  return restartsAfter(record.pod, container, current.exit.code);
}

/** Returns the back-off step for the restart after this ended instance. Step 0 restarts at once. */
export function backoffStepAfter(pod: Pod, container: Container, instance: Instance): number {
  const { startedAt, exit } = instance;
  const ranLong = startedAt !== undefined && exit !== undefined && exit.finishedAt - startedAt >= BACKOFF_RESET_MS;
  const initialized = roleOf(pod, container) === "init" && exit?.code === 0;
  const replaced = instance.stop?.outdated || isOutdated(container, instance);
  return ranLong || initialized || exit?.withSandbox || replaced ? 0 : instance.backoffStep;
}

export interface Restart {
  delayMs: number;
  at: number;
}

/** Returns when an ended container restarts, if it does. */
export function pendingRestart(record: PodRecord, container: Container, policy: Policy): Restart | undefined {
  const { current } = containerRecord(record, container.name);
  if (!current?.exit || !wantsRestart(record, container)) return undefined;
  const delayMs = backoffMs(backoffStepAfter(record.pod, container, current), RETRY_MS, policy.maxRestartBackoffMs);
  return { delayMs, at: current.exit.finishedAt + delayMs };
}
