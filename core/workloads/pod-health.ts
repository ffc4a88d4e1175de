import { MINUTE, SECOND } from "../lib/clock";
import { allContainerStatuses, allContainers, type Container, isReady, roleOf } from "../model/pod";
import { containerRecord, type PodRecord } from "../model/record";
import type { ReplicatedSpec, RolloutFailure } from "../model/workload";
import type { Alarm } from "./controller";

/** A pod with no readiness probe is Ready as soon as it starts. In a rollout it must also stay up for this long. */
const UNPROBED_UPTIME_MS = 2 * SECOND;
/** A container has recovered from a crash once it stays up this long, or twice its last run if that is longer. */
const STABLE_MS = MINUTE;

export type Problem = Pick<RolloutFailure, "reason" | "message" | "container" | "containerID">;

function servingContainers({ pod }: PodRecord): Container[] {
  return allContainers(pod).filter((container) => roleOf(pod, container) !== "init");
}

/** A pod is serving when it is Ready and is not being deleted. */
export function isServing(record: PodRecord): boolean {
  return !record.deletion && isReady(record.status);
}

/** A pod is available when it has been serving for minReadySeconds. `needsUptime` applies UNPROBED_UPTIME_MS too. */
export function isAvailable(
  record: PodRecord | undefined,
  { minReadySeconds = 0 }: Pick<ReplicatedSpec, "minReadySeconds">,
  needsUptime: boolean,
  alarm: Alarm,
): boolean {
  if (!record || !isServing(record)) return false;
  return alarm.due(availableAt(record, alarm.now, minReadySeconds * SECOND, needsUptime));
}

function availableAt(record: PodRecord, now: number, minReadyMs: number, needsUptime: boolean): number {
  const ready = record.status?.conditions?.find(({ type }) => type === "Ready");
  const starts = servingContainers(record).map((container) => ({
    at: containerRecord(record, container.name).current?.startedAt ?? 0,
    probed: container.readinessProbe !== undefined,
  }));
  // The condition's time is cut to whole seconds, and stays as it was when the clock is set back.
  const transitionAt = Date.parse(ready?.lastTransitionTime ?? "");
  const readyAt = Math.max(transitionAt <= now ? transitionAt : 0, ...starts.map(({ at }) => at));
  const uptimes =
    needsUptime && !starts.some(({ probed }) => probed) ? starts.map(({ at }) => at + UNPROBED_UPTIME_MS) : [];
  return Math.max(minReadyMs > 0 ? readyAt + minReadyMs : 0, ...uptimes);
}

/**
 * lastCrash returns the crash that the pod will recover from last. `recoveredAt` is absent while the container is down.
 * A container that ended together with its sandbox, as at a reboot, has not crashed.
 */
export function lastCrash(record: PodRecord): (Problem & { recoveredAt?: number }) | undefined {
  const crashes = servingContainers(record).flatMap(({ name }) => {
    const { current, previous } = containerRecord(record, name);
    const ended = current?.exit ? current : previous;
    const { sandbox } = record;
    if (!ended?.exit || sandbox?.state !== "running" || ended.sandboxAttempt !== sandbox.attempt) return [];
    const { code, reason, finishedAt } = ended.exit;
    const ranMs = finishedAt - (ended.startedAt ?? finishedAt);
    const how = ended.unhealthy
      ? `failed its ${ended.unhealthy} ${ended.unhealthy === "postStart" ? "hook" : "probe"}`
      : `exited with code ${code} (${reason})`;
    return {
      reason: "ContainerCrashed",
      message: `container ${name} ${how}`,
      container: name,
      containerID: ended.id,
      recoveredAt: ended === current ? undefined : (current?.startedAt ?? finishedAt) + Math.max(STABLE_MS, 2 * ranMs),
    };
  });
  return crashes.sort((a, b) => (a.recoveredAt ?? Number.MAX_VALUE) - (b.recoveredAt ?? Number.MAX_VALUE)).at(-1);
}

/** Returns what keeps a pod from starting, such as a failed pull, if its record or status gives a message. */
export function whyWaiting(record: PodRecord): Problem | undefined {
  const { blockedBy, status } = record;
  if (blockedBy) return { reason: blockedBy.reason, message: blockedBy.message };
  const waiting = allContainerStatuses(status).find(({ state }) => state?.waiting?.message);
  if (!waiting) return undefined;
  const { reason = "", message = "" } = waiting.state?.waiting ?? {};
  return { reason, message, container: waiting.name, containerID: containerRecord(record, waiting.name).current?.id };
}

/** whyCannotStart is like `whyWaiting`, but leaves out what passes by itself: a back-off, or a wait for a folder. */
export function whyCannotStart(record: PodRecord): Problem | undefined {
  const { blockedBy, sandboxFailure, containers } = record;
  const failure = sandboxFailure ?? Object.values(containers).find(({ stepFailure }) => stepFailure)?.stepFailure;
  const cause = blockedBy && !blockedBy.awaits ? blockedBy : failure;
  return cause && { reason: cause.reason, message: cause.message };
}

/** Names the first container that runs and is not Ready. */
export function whyUnready(record: PodRecord): Problem | undefined {
  const name = allContainerStatuses(record.status).find(({ ready, state }) => !ready && state?.running)?.name;
  if (name === undefined) return undefined;
  const containerID = containerRecord(record, name).current?.id;
  return { reason: "NotReady", message: `container ${name} did not become ready`, container: name, containerID };
}
