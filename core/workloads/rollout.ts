import { SECOND } from "../lib/clock";
import { formatDuration } from "../lib/duration";
import type { Pod } from "../model/pod";
import type { PodRecord } from "../model/record";
import type { ReplicatedWorkload, WorkloadStatus } from "../model/workload";
import { Alarm, type ControllerInput, type ControllerResult, listed, uidOf, type WantedPod } from "./controller";
import { contentOf, sameContent } from "./generation";
import { availableAt, isServing, lastCrash, whyUnready, whyWaiting } from "./pod-health";
import { failureOf, failureOfAbandoned, firstTrouble, type PodTrouble } from "./rollout-failure";
import { pendingRestarts, type Slot } from "./slots";

const DEFAULT_PROGRESS_DEADLINE_SECONDS = 600;

/** A rollout as it stands, for a strategy to take its next step from. */
export interface RolloutView {
  /** The names that the manifest has, in order. */
  slots: Slot[];
  /** Old pods are being replaced, or the last of the new ones have yet to prove themselves. */
  replacing: boolean;
  /** No pod that may be good is given up now. */
  held: boolean;
  /** The new version is known to be in trouble. */
  failing: boolean;
  isAvailable(record: PodRecord | undefined): boolean;
  /** Made since this rollout began. */
  isNew(record: PodRecord): boolean;
  /** Nothing is lost with its old pod: that is not ready, and never was or is only being restarted. */
  isExpendable(slot: Slot): boolean;
}

export interface Step {
  pods: WantedPod[];
  /** Copies of a version that has proven itself. */
  proven?: Pod[];
}

/** What Deployments and StatefulSets share: follows a rollout, lets `strategy` choose the pods, and reports. */
export function followRollout(
  { spec }: ReplicatedWorkload,
  { pods, records, state, now, unobserved }: ControllerInput,
  slots: Slot[],
  strategy: (view: RolloutView) => Step,
): ControllerResult {
  const alarm = new Alarm(now);
  const revision = contentOf(pods[0]?.metadata.uid ?? "");
  const goal = `${revision}*${pods.length}`;
  const continued = state.rollout?.revision === revision ? state.rollout : undefined;
  const live = records.filter(({ deletion }) => !deletion);
  const earlier = new Set(live.map(uidOf)).intersection(new Set(continued?.earlier ?? live.map(uidOf)));
  const replacing = slots.some(({ old }) => old) || (state.rollout?.replacing ?? false);

  const hasPassed = (record: PodRecord | undefined, needsProof: boolean): boolean =>
    record !== undefined &&
    isServing(record) &&
    alarm.due(availableAt(record, now, (spec.minReadySeconds ?? 0) * SECOND, needsProof));
  const isAvailable = (record: PodRecord | undefined): boolean => hasPassed(record, replacing);
  const isNew = (record: PodRecord): boolean => !record.deletion && !earlier.has(uidOf(record));
  const updated = slots.flatMap(({ old, current }) => (current && !old ? current : []));
  const newPods = replacing ? records.filter(isNew) : updated;
  const crash = firstTrouble(replacing ? newPods : [], (record) => {
    const last = lastCrash(record);
    return last && (last.forgivenAt === undefined || !alarm.due(last.forgivenAt)) ? last : undefined;
  });

  const done = updated.filter(isAvailable).length === slots.length && !crash && !(unobserved && replacing);
  const underWay = !done && (replacing || state.completed !== goal);
  const progress = Math.max(newPods.filter(isAvailable).length, continued?.progress ?? 0);
  const progressAt = spec.paused ? undefined : ((progress === continued?.progress ? continued.progressAt : now) ?? now);
  const deadlineMs = (spec.progressDeadlineSeconds ?? DEFAULT_PROGRESS_DEADLINE_SECONDS) * SECOND;
  const overdue = underWay && progressAt !== undefined && alarm.due(progressAt + deadlineMs);
  const trouble = crash ?? firstTrouble(newPods, whyWaiting) ?? firstTrouble(overdue ? newPods : [], whyUnready);

  const proven = new Set(state.proven);
  const step = strategy({
    slots,
    replacing: replacing && underWay,
    held: unobserved || crash !== undefined,
    failing: replacing && (trouble !== undefined || overdue),
    isAvailable,
    isNew,
    isExpendable: ({ old, next }) =>
      old !== undefined && !unobserved && !isServing(old) && (!proven.has(uidOf(old)) || sameContent(old.pod, next)),
  });
  for (const record of records) if (!proven.has(uidOf(record)) && hasPassed(record, true)) proven.add(uidOf(record));
  for (const pod of step.proven ?? []) proven.add(pod.metadata.uid);

  let { failure } = state;
  if (state.rollout && !continued) failure = failureOfAbandoned(state.rollout, records, failure, now);
  if (replacing && trouble) failure = failureOf(trouble, revision, failure, now);
  if (done && failure?.revision === revision) failure = undefined;

  const wanted = new Set(step.pods.map(uidOf));
  const settled = !underWay && step.pods.length === slots.length && records.every((one) => wanted.has(uidOf(one)));
  const condition = conditionOf({ paused: spec.paused, crash, trouble, overdue, deadlineMs, settled, done });
  const manifestContents = new Set(pods.map(({ metadata }) => contentOf(metadata.uid)));
  const stillProven = [...proven].filter(
    (uid) => wanted.has(uid) || slots.some(({ old }) => old && uidOf(old) === uid),
  );
  return {
    pods: step.pods,
    state: {
      restarts: pendingRestarts(state, records),
      proven: stillProven.length > 0 ? stillProven : undefined,
      rollout: underWay ? { revision, earlier: [...earlier], replacing, progress, progressAt } : undefined,
      completed: done ? goal : state.completed,
      failure,
    },
    status: {
      ...condition,
      replicas: slots.length,
      ready: records.filter(isServing).length,
      upToDate: updated.filter((record) => manifestContents.has(contentOf(uidOf(record)))).length,
      available: records.filter(isAvailable).length,
      pods: listed(step.pods),
      lastFailure: failure,
    },
    wakeAt: alarm.wakeAt,
  };
}

interface Signs {
  paused?: boolean;
  crash?: PodTrouble;
  trouble?: PodTrouble;
  overdue: boolean;
  deadlineMs: number;
  /** No pod is still to come or to go. */
  settled: boolean;
  done: boolean;
}

function conditionOf(signs: Signs): Pick<WorkloadStatus, "condition" | "reason" | "message"> {
  const { trouble } = signs;
  const message = trouble && `pod ${trouble.pod}: ${trouble.message}`;
  if (signs.paused) return { condition: "Paused" };
  if (signs.crash) return { condition: "Stalled", reason: signs.crash.reason, message };
  if (signs.overdue) {
    const stall = `no progress for ${formatDuration(signs.deadlineMs)}`;
    return {
      condition: "Stalled",
      reason: "ProgressDeadlineExceeded",
      message: message ? `${stall}: ${message}` : stall,
    };
  }
  const condition = !signs.settled ? "Progressing" : signs.done ? "Available" : "Degraded";
  return { condition, reason: trouble?.reason, message };
}
