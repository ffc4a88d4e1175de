import { MINUTE, SECOND } from "../lib/clock";
import { allContainerStatuses, allContainers, type Container, isReady, roleOf } from "../model/pod";
import { containerRecord, type PodRecord } from "../model/record";
import type { RolloutFailure } from "../model/workload";

/** With no readiness probe to vouch for it, a container must stay up this long before another pod is given up for it. */
const UNPROBED_PROOF_MS = 2 * SECOND;
/** A crash is forgiven once the container has run this long since, and twice as long as it did before. */
const STABLE_MS = MINUTE;

export type Trouble = Pick<RolloutFailure, "reason" | "message" | "container" | "containerID">;

function servingContainers({ pod }: PodRecord): Container[] {
  return allContainers(pod).filter((container) => roleOf(pod, container) !== "init");
}

export function isServing(record: PodRecord): boolean {
  return !record.deletion && isReady(record.status);
}

/** When a pod that is ready counts as available. */
export function availableAt(record: PodRecord, now: number, minReadyMs: number, needsProof: boolean): number {
  const ready = record.status?.conditions?.find(({ type }) => type === "Ready");
  const starts = servingContainers(record).map((container) => ({
    at: containerRecord(record, container.name).current?.startedAt ?? 0,
    probed: container.readinessProbe !== undefined,
  }));
  // The condition's time is cut to whole seconds, and stays as it was when the clock is set back.
  const turned = Date.parse(ready?.lastTransitionTime ?? "");
  const readyAt = Math.max(turned <= now ? turned : 0, ...starts.map(({ at }) => at));
  const proofs =
    needsProof && !starts.some(({ probed }) => probed) ? starts.map(({ at }) => at + UNPROBED_PROOF_MS) : [];
  return Math.max(minReadyMs > 0 ? readyAt + minReadyMs : 0, ...proofs);
}

/** A container's last crash, and when it is forgiven. An end that came with its sandbox's, as at a reboot, is none. */
export function lastCrash(record: PodRecord): (Trouble & { forgivenAt?: number }) | undefined {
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
      forgivenAt: ended === current ? undefined : (current?.startedAt ?? finishedAt) + Math.max(STABLE_MS, 2 * ranMs),
    };
  });
  return crashes.sort((a, b) => (a.forgivenAt ?? Number.MAX_VALUE) - (b.forgivenAt ?? Number.MAX_VALUE)).at(-1);
}

/** What keeps a pod from starting, if it says. */
export function whyWaiting(record: PodRecord): Trouble | undefined {
  const { blockedBy, status } = record;
  if (blockedBy) return { reason: blockedBy.reason, message: blockedBy.message };
  const waiting = allContainerStatuses(status).find(({ state }) => state?.waiting?.message);
  if (!waiting) return undefined;
  const { reason = "", message = "" } = waiting.state?.waiting ?? {};
  return { reason, message, container: waiting.name, containerID: containerRecord(record, waiting.name).current?.id };
}

/** The first container that runs and is not ready. */
export function whyUnready(record: PodRecord): Trouble | undefined {
  const name = allContainerStatuses(record.status).find(({ ready, state }) => !ready && state?.running)?.name;
  if (name === undefined) return undefined;
  const containerID = containerRecord(record, name).current?.id;
  return { reason: "NotReady", message: `container ${name} did not become ready`, container: name, containerID };
}
