import { formatDuration } from "../lib/duration";
import { type Pod, WORKLOAD_ANNOTATION } from "../model/pod";
import type { ReplicatedSpec, ReplicatedWorkload, WorkloadStatus } from "../model/workload";
import { Alarm, type ControllerInput, type ControllerResult, podSummaries, uidOf, type WantedPod } from "./controller";
import { contentOf, sameContent } from "./generation";
import { isAvailable, isServing } from "./pod-health";
import { lastFailure } from "./rollout-failure";
import { assessProgress, type RolloutProgress } from "./rollout-progress";
import { pendingRestarts, type Slot } from "./slots";

/** RolloutView is what a strategy knows when it chooses the pods. */
export interface RolloutView extends Pick<RolloutProgress, "isAvailable" | "isNew"> {
  /** There is one slot for each replica, lowest ordinal first. */
  slots: Slot[];
  /** Old pods remain, or the pods that replaced them are not all available yet. Mere scaling does not set this. */
  replacing: boolean;
  /**
   * A new pod has crashed, or the records are not yet checked against the engine. While this is true, a rolling update
   * replaces only the old pods that are `isFreeToReplace`.
   */
  halted: boolean;
  /** A new pod has crashed or cannot start, or the progress deadline has passed. */
  failing: boolean;
  /**
   * The slot's old pod is not Ready, and either was never available or has the same spec as its replacement (a
   * restart). Replacing it costs no availability, so no limit applies, not even while the rollout is `halted`.
   */
  isFreeToReplace(slot: Slot): boolean;
  /**
   * The workload has changed its kind, and pods of the old kind write to a folder that the new ones need. No new pod
   * starts until they have all ended, so a rolling update would wait for ever.
   */
  awaitsOldWriters: boolean;
}

/** Step is a strategy's answer. */
export interface Step {
  pods: WantedPod[];
  /** These new pods are copies of a version that already runs, so they count as `everAvailable` from the start. */
  copies?: Pod[];
}

/**
 * followRollout is the part that Deployments and StatefulSets share. It assesses the rollout, lets `strategy` choose
 * the pods, and works out the next state and the status. Only the strategy decides which pod stops.
 */
export function followRollout(
  { spec }: ReplicatedWorkload,
  input: ControllerInput,
  slots: Slot[],
  strategy: (view: RolloutView) => Step,
): ControllerResult {
  const { records, state, now } = input;
  const alarm = new Alarm(now);
  const progress = assessProgress(spec, input, slots, alarm);
  const step = strategy(viewOf(input, slots, progress));
  const failure = lastFailure(input, progress);
  return {
    pods: step.pods,
    state: {
      restarts: pendingRestarts(state, records),
      everAvailable: nextEverAvailable(spec, input, slots, step, alarm),
      rollout: progress.underWay ? progress.rollout : undefined,
      completed: progress.done ? progress.goal : state.completed,
      failure,
    },
    status: { ...statusOf(spec, input, slots, progress, step), lastFailure: failure },
    wakeAt: alarm.wakeAt,
  };
}

function viewOf(input: ControllerInput, slots: Slot[], progress: RolloutProgress): RolloutView {
  const { state, unobserved, records, template } = input;
  const labelOf = ({ metadata }: Pod): string | undefined => metadata.annotations?.[WORKLOAD_ANNOTATION];
  const { rollout, underWay, crash, problem, overdue } = progress;
  const everAvailable = new Set(state.everAvailable);
  return {
    slots,
    replacing: rollout.replacing && underWay,
    halted: unobserved || crash !== undefined,
    failing: rollout.replacing && (problem !== undefined || overdue),
    isAvailable: progress.isAvailable,
    isNew: progress.isNew,
    awaitsOldWriters: records.some(
      ({ pod, deletion }) =>
        !deletion &&
        labelOf(pod) !== labelOf(template) &&
        slots.some(({ desired }) => input.writeToOneFolder(pod, desired)),
    ),
    isFreeToReplace: ({ old, desired }) => {
      if (!old || unobserved || isServing(old)) return false;
      return !everAvailable.has(uidOf(old)) || sameContent(old.pod, desired);
    },
  };
}

/** Adds the pods that have become available to `everAvailable`, and drops those that are neither wanted nor old. */
function nextEverAvailable(
  spec: ReplicatedSpec,
  { state, records }: ControllerInput,
  slots: Slot[],
  { pods, copies = [] }: Step,
  alarm: Alarm,
): string[] | undefined {
  const uids = new Set(state.everAvailable);
  for (const record of records) {
    if (!uids.has(uidOf(record)) && isAvailable(record, spec, true, alarm)) uids.add(uidOf(record));
  }
  for (const pod of copies) uids.add(pod.metadata.uid);
  const inUse = new Set([...pods, ...slots.flatMap(({ old }) => old ?? [])].map(uidOf));
  const kept = [...uids].filter((uid) => inUse.has(uid));
  return kept.length > 0 ? kept : undefined;
}

function statusOf(
  { paused }: ReplicatedSpec,
  { pods, records }: ControllerInput,
  slots: Slot[],
  progress: RolloutProgress,
  step: Step,
): WorkloadStatus {
  const wanted = new Set(step.pods.map(uidOf));
  const settled =
    !progress.underWay && step.pods.length === slots.length && records.every((record) => wanted.has(uidOf(record)));
  // A partition or OnDelete leaves pods on an earlier template. Their slots are updated, but they are not up to date.
  const latest = new Set(pods.map(({ metadata }) => contentOf(metadata.uid)));
  return {
    ...(paused ? { condition: "Paused" } : conditionOf(progress, settled)),
    replicas: slots.length,
    ready: records.filter(isServing).length,
    upToDate: progress.updated.filter((record) => latest.has(contentOf(uidOf(record)))).length,
    available: records.filter(progress.isAvailable).length,
    pods: podSummaries(step.pods),
  };
}

/** `settled` is true when no pod is still to be created or removed. */
function conditionOf(
  { crash, problem, overdue, deadlineMs, done }: RolloutProgress,
  settled: boolean,
): Pick<WorkloadStatus, "condition" | "reason" | "message"> {
  const message = problem && `pod ${problem.pod}: ${problem.message}`;
  if (crash) return { condition: "Stalled", reason: crash.reason, message };
  if (overdue) {
    const stall = `no progress for ${formatDuration(deadlineMs)}`;
    return {
      condition: "Stalled",
      reason: "ProgressDeadlineExceeded",
      message: message ? `${stall}: ${message}` : stall,
    };
  }
  const condition = !settled ? "Progressing" : done ? "Available" : "Degraded";
  return { condition, reason: problem?.reason, message };
}
