import { allContainerStatuses, isFinished } from "../../core/model/pod";
import type { PodView, Snapshot } from "../../core/model/view";
import type { WorkloadStatus } from "../../core/model/workload";
import type { Goal, GoalState } from "./goal";

/** A pod that a workload wants. It has no view until its turn has come. */
export interface Member {
  name: string;
  upToDate: boolean;
  view?: PodView;
  goalState: GoalState;
}

const has = (members: Member[], goalState: GoalState): boolean => members.some((one) => one.goalState === goalState);

/** Of a workload that runs for ever. With `stallIsOld`, its stall is from before the command, and may yet clear. */
export function rolloutState(
  status: WorkloadStatus,
  members: Member[],
  goal: Goal,
  { agentRunning, stallIsOld }: Pick<Snapshot, "agentRunning"> & { stallIsOld: boolean },
): GoalState {
  const { condition, replicas, ready, available } = status;
  if (condition === "Stalled" && !stallIsOld) return "failed";
  const awaited = members.filter(({ upToDate }) => upToDate || condition === "Paused");
  if (has(awaited, "waiting")) return "waiting";
  // A pod that is about to be available lets the rollout go on, and that may make room for the one that is stuck.
  if (has(awaited, "failed")) return ready > available && condition !== "Paused" ? "waiting" : "failed";
  const allStarted = awaited.length === members.length && members.length >= replicas;
  // With no agent, nothing else would take the surge pods away.
  const mayLeave = goal === "started" && allStarted && (agentRunning || members.length === replicas);
  if (condition !== "Available" && condition !== "Paused" && !mayLeave) return "waiting";
  return has(awaited, "unproven") ? "unproven" : "reached";
}

/** Of a Job, or one run of a CronJob. A pod that has failed says nothing: the Job may allow for that. */
export function jobState({ condition, job }: WorkloadStatus, members: Member[], goal: Goal): GoalState {
  if (condition === "Suspended") return goal === "completed" ? "failed" : "reached";
  if (condition !== "Running") return job?.active ? "waiting" : condition === "Complete" ? "reached" : "failed";
  const open = members.filter(({ view }) => !isFinished(view?.pod.status));
  if (open.length === 0 || has(open, "waiting")) return "waiting";
  return has(open, "failed") ? "failed" : "unproven";
}

/** Differs from one stall to the next. */
export function stallOf({ condition, reason, lastFailure }: WorkloadStatus): string | undefined {
  if (condition !== "Stalled") return undefined;
  return reason === "ContainerCrashed" ? `${reason} ${lastFailure?.containerID?.id}` : reason;
}

/** Whether the pod that stalled a rollout is being tried again, as against still being in the run that failed. */
export function isRetrying({ lastFailure }: WorkloadStatus, members: Member[]): boolean {
  const { uid, containerID } = lastFailure ?? {};
  const view = members.find((member) => member.view?.pod.metadata.uid === uid)?.view;
  if (!view) return false;
  return (
    !containerID || !allContainerStatuses(view.pod.status).some((one) => one.containerID?.endsWith(containerID.id))
  );
}
