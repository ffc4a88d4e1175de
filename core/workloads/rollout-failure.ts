import { SECOND } from "../lib/clock";
import { sameContainer } from "../model/container-id";
import type { PodRecord } from "../model/record";
import type { Rollout, RolloutFailure } from "../model/workload";
import type { ControllerInput } from "./controller";
import { type Problem, whyUnready } from "./pod-health";

/** A pod that is not Ready when its version is replaced counts as a failure only if it is at least this old. */
const MIN_AGE_TO_FAIL_MS = 5 * SECOND;

export type PodProblem = Problem & Pick<RolloutFailure, "pod" | "uid">;

export function firstProblem(
  records: PodRecord[],
  problemOf: (record: PodRecord) => Problem | undefined,
): PodProblem | undefined {
  for (const record of records) {
    const problem = problemOf(record);
    if (!problem) continue;
    const { reason, message, container, containerID } = problem;
    return { pod: record.pod.metadata.name, uid: record.pod.metadata.uid, reason, message, container, containerID };
  }
  return undefined;
}

/**
 * Returns why the last bad version failed. That survives a rollback, and is dropped if the version succeeds after all.
 */
export function lastFailure(
  { state, records, now }: ControllerInput,
  { rollout: { revision, replacing }, problem, done }: { rollout: Rollout; problem?: PodProblem; done: boolean },
): RolloutFailure | undefined {
  let { failure } = state;
  if (state.rollout && state.rollout.revision !== revision) {
    failure = failureOfAbandoned(state.rollout, records, failure, now);
  }
  if (replacing && problem) failure = failureOf(problem, revision, failure, now);
  return done && failure?.revision === revision ? undefined : failure;
}

/** Returns `last` if it is the same failure, so that the log lines that were read for it are kept. */
function failureOf(
  problem: PodProblem,
  revision: string,
  last: RolloutFailure | undefined,
  now: number,
): RolloutFailure {
  const sameRun = problem.containerID ? sameContainer(problem.containerID, last?.containerID) : !last?.containerID;
  return last?.uid === problem.uid && last.message === problem.message && sameRun
    ? last
    : { ...problem, revision, at: now };
}

/**
 * A pod that runs and never turns Ready reports no error. Its failure is recorded when an edit abandons its rollout.
 */
function failureOfAbandoned(
  { revision, earlier, replacing }: Rollout,
  records: PodRecord[],
  last: RolloutFailure | undefined,
  now: number,
): RolloutFailure | undefined {
  if (!replacing || last?.revision === revision) return last;
  const tried = records.filter(
    ({ pod, createdAt }) => !earlier.includes(pod.metadata.uid) && now - createdAt >= MIN_AGE_TO_FAIL_MS,
  );
  const problem = firstProblem(tried, whyUnready);
  return problem ? failureOf(problem, revision, last, now) : last;
}
