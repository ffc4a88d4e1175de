import { SECOND } from "../lib/clock";
import type { PodRecord } from "../model/record";
import type { ReplicatedSpec, Rollout } from "../model/workload";
import { type Alarm, type ControllerInput, uidOf } from "./controller";
import { contentOf } from "./generation";
import { isAvailable, lastCrash, type Problem, whyUnready, whyWaiting } from "./pod-health";
import { firstProblem, type PodProblem } from "./rollout-failure";
import type { Slot } from "./slots";

const DEFAULT_PROGRESS_DEADLINE_SECONDS = 600;

/** RolloutProgress says how far a rollout has come, before the strategy takes its next step. */
export interface RolloutProgress {
  /** This is stored while `underWay` is true, and the next reconcile continues from it. */
  rollout: Rollout;
  /** The revision and the number of replicas that the rollout ends with. */
  goal: string;
  /** These are the updated pods of the slots that have no old pod any more. */
  updated: PodRecord[];
  /** Every slot has an updated, available pod, and no new pod has an unresolved crash. */
  done: boolean;
  /** The rollout has not ended. A pod that fails after the end makes the workload Degraded, and starts no rollout. */
  underWay: boolean;
  /** No further new pod has become available for `deadlineMs`, which is progressDeadlineSeconds. */
  overdue: boolean;
  deadlineMs: number;
  /** A new pod has crashed, and has not run long enough since. This halts the rollout. */
  crash?: PodProblem;
  /** The crash, or else why a new pod cannot start, or else (once overdue) why one is not Ready. */
  problem?: PodProblem;
  isAvailable(record: PodRecord | undefined): boolean;
  /** The pod was created since this rollout began, and is not being deleted. */
  isNew(record: PodRecord): boolean;
}

export function assessProgress(
  spec: ReplicatedSpec,
  input: ControllerInput,
  slots: Slot[],
  alarm: Alarm,
): RolloutProgress {
  const { template, pods, records, state, now, unobserved } = input;
  const revision = contentOf(template.metadata.uid);
  const goal = `${revision}*${pods.length}`;
  const continued = state.rollout?.revision === revision ? state.rollout : undefined;
  const earlier = earlierPods(records, continued);
  const isNew = (record: PodRecord): boolean => !record.deletion && !earlier.has(uidOf(record));
  // `replacing` stays true after the last old pod has gone, until the new pods are available.
  const replacing = slots.some(({ old }) => old) || (state.rollout?.replacing ?? inheritsSurplus(input));
  const available = (record: PodRecord | undefined): boolean => isAvailable(record, spec, replacing, alarm);

  const updated = slots.flatMap(({ old, updated }) => (updated && !old ? updated : []));
  const newPods = replacing ? records.filter(isNew) : updated;
  const crash = firstProblem(replacing ? newPods : [], (record) => unresolvedCrash(record, alarm));
  const done = updated.filter(available).length === slots.length && !crash && !(unobserved && replacing);
  const underWay = !done && (replacing || state.completed !== goal);

  const { progress, progressAt } = lastProgress(spec, continued, newPods.filter(available).length, now);
  const deadlineMs = (spec.progressDeadlineSeconds ?? DEFAULT_PROGRESS_DEADLINE_SECONDS) * SECOND;
  const overdue = underWay && progressAt !== undefined && alarm.due(progressAt + deadlineMs);
  const problem = crash ?? firstProblem(newPods, whyWaiting) ?? firstProblem(overdue ? newPods : [], whyUnready);
  const rollout = { revision, earlier: [...earlier], replacing, progress, progressAt };
  return { rollout, goal, updated, done, underWay, overdue, deadlineMs, crash, problem, isAvailable: available, isNew };
}

/**
 * A workload that is put back, as when a rename is undone, may find pods that have lingered since its last rollout. Those
 * beyond its replicas may be the only ones that serve, so they go as in a rollout, and not at once as in a scale-down.
 */
function inheritsSurplus({ state, pods, records }: ControllerInput): boolean {
  const isSurplus = ({ pod, deletion }: PodRecord): boolean =>
    !deletion && !pods.some(({ metadata }) => metadata.name === pod.metadata.name);
  return state.completed === undefined && records.some(isSurplus);
}

/** Returns the UIDs of the pods that existed when the rollout began and still do. */
function earlierPods(records: PodRecord[], continued: Rollout | undefined): Set<string> {
  const live = new Set(records.filter(({ deletion }) => !deletion).map(uidOf));
  return continued ? live.intersection(new Set(continued.earlier)) : live;
}

function unresolvedCrash(record: PodRecord, alarm: Alarm): Problem | undefined {
  const crash = lastCrash(record);
  return crash?.recoveredAt !== undefined && alarm.due(crash.recoveredAt) ? undefined : crash;
}

/**
 * Progress means that more new pods are available than ever before in this rollout, so a pod that keeps turning Ready
 * and not Ready does not put off the progress deadline. The deadline starts again after a pause.
 */
function lastProgress(
  { paused }: ReplicatedSpec,
  continued: Rollout | undefined,
  availableNewPods: number,
  now: number,
): Pick<Rollout, "progress" | "progressAt"> {
  const progress = Math.max(availableNewPods, continued?.progress ?? 0);
  const unchangedSince = progress === continued?.progress ? continued.progressAt : undefined;
  return { progress, progressAt: paused ? undefined : (unchangedSince ?? now) };
}
