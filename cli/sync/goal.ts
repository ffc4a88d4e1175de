import {
  allContainerStatuses,
  allContainers,
  isFinished,
  isReady,
  neverCompletes,
  type Pod,
  roleOf,
} from "../../core/model/pod";
import type { SyncChange } from "../../core/model/sync";
import type { PodView, Snapshot } from "../../core/model/view";

export const GOALS = ["started", "ready", "completed"] as const;
export type Goal = (typeof GOALS)[number];

/**
 * `unproven`: it has reached the goal, but with no probe to vouch for it, it may be about to crash.
 * `superseded`: a later sync has replaced or deleted it.
 */
export type GoalState = "waiting" | "unproven" | "reached" | "failed" | "superseded";

/** Waiting cannot fix these. */
const FATAL_WAITING_REASONS = new Set(["ErrImageNeverPull", "InvalidImageName", "ErrImagePull", "ImagePullBackOff"]);
/** A container may crash a few times while what it needs comes up. */
const RESTARTS_TOLERATED = 3;

export function runsForEver(pod: Pod): boolean {
  return neverCompletes(pod) && pod.spec.activeDeadlineSeconds === undefined;
}

/** A pod is gone when it neither stops nor lingers. A later change may have given its name to another pod. */
export function isGone(snapshot: Snapshot, { namespace, name }: SyncChange): boolean {
  return !snapshot.pods.some(
    ({ pod: { metadata }, lingering }) =>
      metadata.namespace === namespace && metadata.name === name && (metadata.deletionTimestamp || lingering),
  );
}

export function goalStateOf(view: PodView | undefined, goal: Goal, { agentRunning, pods }: Snapshot): GoalState {
  if (!view) return "waiting";
  const { pod, stopped } = view;
  if (isFinished(pod.status)) return !stopped ? "waiting" : pod.status.phase === "Succeeded" ? "reached" : "failed";
  if (isStuck(view, agentRunning)) return "failed";
  // The node has refused it. A pod that is on its way out may yet make room.
  const refused = pod.status.phase === "Pending" && pod.status.reason !== undefined;
  if (refused) return pods.some((other) => other.pod.metadata.deletionTimestamp) ? "waiting" : "failed";
  if (goal === "completed") return "waiting";
  const serving = allContainers(pod).filter((container) => roleOf(pod, container) !== "init");
  if (goal === "ready") {
    if (!isReady(pod.status)) return "waiting";
    return serving.every(({ readinessProbe, startupProbe }) => readinessProbe ?? startupProbe) ? "reached" : "unproven";
  }
  const statuses = allContainerStatuses(pod.status);
  const isUp = ({ name, startupProbe }: (typeof serving)[number]): boolean => {
    const { state, started } = statuses.find((status) => status.name === name) ?? {};
    return (
      state?.terminated?.exitCode === 0 ||
      (state?.running !== undefined && (started === true || startupProbe !== undefined))
    );
  };
  return serving.every(isUp) ? "unproven" : "waiting";
}

/** A pod has failed if it waits for an object that is not there, and no agent runs that could still be given it. */
export function lacksDependency(
  lacksObject: boolean | undefined,
  view: PodView | undefined,
  { agentRunning }: Snapshot,
): boolean {
  return !agentRunning && lacksObject === true && view?.setupBlocked === true;
}

/** An attempt was due when the pod was `first` seen, and none has failed since. */
export function awaitsRetry(first: PodView | undefined, view: PodView | undefined): boolean {
  if (!first || !view || isFinished(view.pod.status) || Object.keys(first.retryAt).length === 0) return false;
  return Object.entries(view.retryAt).every(([container, at]) => first.retryAt[container] === at);
}

function isStuck({ pod }: PodView, agentRunning: boolean): boolean {
  return allContainerStatuses(pod.status).some(({ state, restartCount }) => {
    const reason = state?.waiting?.reason ?? "";
    if (FATAL_WAITING_REASONS.has(reason)) return true;
    // An agent may yet be given what is missing.
    if (reason === "CreateContainerConfigError") return !agentRunning;
    const looping = reason === "CrashLoopBackOff" || reason === "RunContainerError";
    return looping && neverCompletes(pod) && restartCount >= RESTARTS_TOLERATED;
  });
}
