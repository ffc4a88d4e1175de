import { SECOND } from "../lib/clock";
import { DEFAULT_BACKOFF_LIMIT, limitsOf, withLimitsInUid } from "../manifests/workload-pods";
import { hasStopped, type PodRecord } from "../model/record";
import type { JobResult, JobSpec, JobState, WorkloadStatus } from "../model/workload";
import { Alarm, type ControllerInput, type ControllerResult, podSummaries, type WantedPod } from "./controller";
import { contentOf, lineageOf, sameContent, withGeneration } from "./generation";
import { backoffEnd, endOf, nextBackoff } from "./job-backoff";
import { hasUsedAllTries, type Index, indexOf, triesBefore } from "./job-index";
import { meetsSuccessPolicy } from "./job-policies";
import { isServing, whyCannotStart } from "./pod-health";

const SUCCESS_POLICY = "SuccessPolicy";
const OVER_THE_LIMIT = { reason: "BackoffLimitExceeded", message: "Job has reached the specified backoff limit" };

type JobInput = Pick<ControllerInput, "template" | "pods" | "records" | "now" | "unobserved" | "readOnly"> & {
  state: { job?: JobState };
};

/** Tally says how a Job's indexes stand. */
interface Tally {
  indexes: Index[];
  /** These are the records of each index's last pod. */
  records: PodRecord[];
  succeeded: Set<number>;
  failed: Set<number>;
  /** These indexes have work left: a pod that has not ended, or a try to come. */
  unfinished: Index[];
}

/**
 * reconcileJob runs one pod for each index, `parallelism` at a time, replaces those that fail, and applies the Job's
 * limits and policies.
 *
 * Example: completions 4, parallelism 2, backoffLimit 2 and restartPolicy Never.
 *
 *   What has happened       Succeeded   Failures   Decision
 *   The Job is created      none        0          Run job-0 and job-1
 *   job-0 succeeds          0           0          Start job-2. job-0 is kept for its logs
 *   job-1 fails             0           1          Replace job-1 by a new pod after a back-off of 10 s
 *   job-1 fails again       0           2          The same after 20 s, since 2 is within the limit
 *   job-2 fails             0           3          3 > backoffLimit, so the Job has failed. Never start job-3
 */
export function reconcileJob(spec: JobSpec, input: JobInput): ControllerResult {
  const alarm = new Alarm(input.now);
  const stored = startingState(spec, input);
  const reopened = isReopened(spec, stored);
  const earlierResult = reopened ? undefined : stored.result;
  const tally = tallyOf(spec, input, stored);
  const suspended = !earlierResult && (spec.suspend === true || spec.parallelism === 0);

  // The deadline runs on under `parallelism: 0`. Only `suspend` stops it.
  const startedAt = suspended && spec.suspend ? undefined : activeSince(input, stored, tally, reopened);
  const deadline = (startedAt ?? Infinity) + (spec.activeDeadlineSeconds ?? Infinity) * SECOND;
  const result = earlierResult ?? resultOf(spec, input, tally, deadline, alarm);
  const expired = result && (stored.expired || isPastTtl(spec, input, result, alarm)) ? true : undefined;

  const job = { ...withProgress(stored, tally), startedAt, result, expired };
  const toRun = result || suspended ? [] : indexesToRun(spec, input, job, tally, alarm);
  const pods = expired ? [] : wantedPods(tally, toRun, result);
  const status = statusOf(input, job, tally, pods, suspended);
  return { pods, state: { job }, status, wakeAt: alarm.wakeAt };
}

/** Raising `completions` reopens a Job that is complete. No other edit outside the template does. */
function isReopened({ completions = 0 }: JobSpec, { result, succeeded }: JobState): boolean {
  if (result?.condition !== "Complete" || result.reason === SUCCESS_POLICY) return false;
  return succeeded.filter((index) => index < completions).length < completions;
}

function tallyOf(spec: JobSpec, input: JobInput, stored: JobState): Tally {
  const byName = Map.groupBy(input.records, ({ pod }) => pod.metadata.name);
  const pinned = stored.limits && !Bun.deepEquals(stored.limits, limitsOf(spec)) ? stored.limits : undefined;
  const indexes = input.pods.map((written, index) => {
    const first = withGeneration(pinned ? withLimitsInUid(written, pinned) : written, stored.generation);
    return indexOf(spec, stored, index, first, byName.get(written.metadata.name) ?? []);
  });
  const ended = (earlier: number[], hasEnded: (one: Index) => boolean): Set<number> =>
    new Set([
      ...earlier.filter((index) => index < (spec.completions ?? Infinity)),
      ...indexes.filter(hasEnded).map(({ index }) => index),
    ]);
  const succeeded = ended(stored.succeeded, ({ record }) => record?.outcome?.phase === "Succeeded");
  const failed = ended(stored.failed, (one) => hasFailedForGood(spec, one));
  // With no `completions` the pods are a pool of workers. Once one has succeeded, no other is started or replaced.
  const drained = spec.completions === undefined && succeeded.size > 0;
  const unfinished = indexes.filter(
    ({ index, record }) => !succeeded.has(index) && !failed.has(index) && (record !== undefined || !drained),
  );
  const records = indexes.flatMap(({ record, previous }) => record ?? previous ?? []);
  return { indexes, records, succeeded, failed, unfinished };
}

/** As on Kubernetes, failed pods and the restarts in running pods are each held against the limit by themselves. */
function isOverLimit(indexes: Index[], limit = Infinity): boolean {
  return sumOf(indexes, ({ tries }) => tries.failures) > limit || sumOf(indexes, ({ restarts }) => restarts) > limit;
}

function sumOf(indexes: Index[], count: (one: Index) => number): number {
  return indexes.reduce((sum, one) => sum + count(one), 0);
}

function hasFailedForGood({ backoffLimitPerIndex }: JobSpec, one: Index): boolean {
  const { record, verdict } = one;
  if (record?.outcome?.phase === "Succeeded") return false;
  return (
    isOverLimit([one], backoffLimitPerIndex) || verdict?.action === "FailIndex" || (!!record && hasUsedAllTries(record))
  );
}

/** Adds the tally to the state. An index that an edit has taken away is remembered, in case it is put back. */
function withProgress(stored: JobState, { indexes, succeeded, failed }: Tally): JobState {
  const tries = indexes.filter((one) => one.tries.pods > 0).map((one) => [one.index, one.tries]);
  return {
    ...stored,
    succeeded: [...new Set([...stored.succeeded, ...succeeded])],
    failed: [...new Set([...stored.failed, ...failed])],
    tries: tries.length > 0 ? { ...stored.tries, ...Object.fromEntries(tries) } : stored.tries,
    backoff: nextBackoff(stored, indexes),
  };
}

/** Returns the time that activeDeadlineSeconds counts from. A Job that is resumed or reopened counts from now. */
function activeSince({ state, now }: JobInput, stored: JobState, { records }: Tally, reopened: boolean): number {
  if (state.job?.revision === stored.revision) return reopened ? now : (stored.startedAt ?? now);
  // Nothing is stored for this revision, but its pods may already run, as after an upgrade.
  return Math.min(now, ...records.map(({ startTime }) => startTime ?? now));
}

function isPastTtl(spec: JobSpec, { records, readOnly }: JobInput, result: JobResult, alarm: Alarm): boolean {
  if (spec.ttlSecondsAfterFinished === undefined || readOnly || !records.every(hasStopped)) return false;
  return alarm.due(result.at + spec.ttlSecondsAfterFinished * SECOND);
}

/**
 * Returns the indexes that `parallelism` has room for: first those that run, and then new ones. A back-off takes up room.
 * So a lower `parallelism` stops the pods of the highest indexes, which counts as no failure.
 */
function indexesToRun(spec: JobSpec, input: JobInput, job: JobState, { unfinished }: Tally, alarm: Alarm): Index[] {
  // A waiting record goes before a new index, because it may have containers too, as after the loss of the database.
  const rank = ({ record, previous }: Index): number => {
    if (!record) return previous ? 3 : 4;
    return record.outcome ? 1 : record.stage === "waiting" ? 2 : 0;
  };
  // An unobserved pod may already have ended the Job.
  const mayRun = (one: Index): boolean =>
    one.record !== undefined || (!(one.previous && input.unobserved) && alarm.due(backoffEnd(spec, job, one)));
  return unfinished
    .toSorted((a, b) => rank(a) - rank(b))
    .slice(0, spec.parallelism ?? 1)
    .filter(mayRun);
}

/**
 * A Job wants the pods in `toRun`, and keeps each other index's last pod if that has ended. The pods that still run
 * are ended and kept when their Job or index fails, and deleted when the Job is complete without them.
 */
function wantedPods({ indexes, succeeded, failed }: Tally, toRun: Index[], result: JobResult | undefined): WantedPod[] {
  const running = new Set(toRun);
  return indexes.flatMap((one) => {
    const { index, record, previous } = one;
    const cause = result?.condition === "Failed" ? result : failed.has(index) ? OVER_THE_LIMIT : undefined;
    const ended = cause && { phase: "Failed" as const, reason: cause.reason, message: cause.message };
    const finished = record && (record.outcome || ended || succeeded.has(index));
    const pod = finished || running.has(one) ? one.pod : previous?.pod;
    return pod ? [{ pod, upToDate: true, ended, ...triesBefore(pod, one) }] : [];
  });
}

function statusOf(input: JobInput, job: JobState, tally: Tally, pods: WantedPod[], suspended: boolean): WorkloadStatus {
  const { startedAt, result } = job;
  const { indexes, records, succeeded } = tally;
  const failures = sumOf(indexes, ({ tries, record }) => tries.failures + (record?.failures ?? 0));
  const active = input.records.filter((record) => !hasStopped(record)).length;
  const { reason, message } = result ?? whyStuck(records) ?? {};
  return {
    condition: result?.condition ?? (suspended ? "Suspended" : "Running"),
    reason,
    message,
    replicas: indexes.length,
    ready: records.filter(isServing).length,
    upToDate: records.length,
    available: records.filter(isServing).length,
    pods: podSummaries(pods),
    job: { startedAt, finishedAt: result?.at, active, succeeded: succeeded.size, failures },
  };
}

/** A Job is stuck if none of its unfinished pods can start. */
function whyStuck(records: PodRecord[]): Pick<JobResult, "reason" | "message"> | undefined {
  const problems = records.filter(({ outcome }) => !outcome).map(whyCannotStart);
  return problems.every(Boolean) ? problems[0] : undefined;
}

/**
 * Returns the stored state, or a fresh one if the template was edited. A fresh state continues with any matching pods.
 */
function startingState(spec: JobSpec, { template, pods: written, records, state }: JobInput): JobState {
  const limits = limitsOf(spec);
  const revision = contentOf(template.metadata.uid);
  const { job } = state;
  if (job?.revision === revision) return { ...job, limits };
  if (job?.limits && job.revision === contentOf(withLimitsInUid(template, job.limits).metadata.uid)) return job;
  const pods = new Map(written.map((pod) => [pod.metadata.name, pod]));
  const generations = records.flatMap(({ pod, deletion }) => {
    const same = pods.get(pod.metadata.name);
    return same && !deletion && sameContent(pod, same) ? lineageOf(pod, same).restarts : [];
  });
  return { revision, generation: Math.max(0, ...generations), limits, succeeded: [], failed: [] };
}

/** Returns the state that runs the same Job again from the start. */
export function rerun({ revision, generation, limits }: JobState): JobState {
  return { revision, generation: generation + 1, limits, succeeded: [], failed: [] };
}

/** Returns how the Job has ended, or nothing if it has not. The rules apply in the order of Kubernetes' controller. */
function resultOf(spec: JobSpec, input: JobInput, tally: Tally, deadline: number, alarm: Alarm): JobResult | undefined {
  const { indexes, records, unfinished } = tally;
  const ends = records.filter(({ outcome }) => outcome).map(endOf);
  const lastEnd = ends.length > 0 ? Math.max(...ends) : input.now;
  const at = unfinished.length === 0 ? lastEnd : input.now;

  const fatal = indexes.find(({ verdict }) => verdict?.action === "FailJob")?.verdict;
  if (fatal) return { ...failure("PodFailurePolicy", fatal.message), at };
  const perIndex = spec.backoffLimitPerIndex !== undefined;
  if (!perIndex && tally.failed.size > 0) {
    const { reason = "PodFailed", message = "Job has a pod that failed" } =
      records.find(hasUsedAllTries)?.outcome ?? {};
    return { ...failure(reason, message), at };
  }
  if (isOverLimit(indexes, spec.backoffLimit ?? (perIndex ? Infinity : DEFAULT_BACKOFF_LIMIT)))
    return { condition: "Failed", ...OVER_THE_LIMIT, at };

  const ending = endingByIndexes(spec, tally);
  // An unobserved pod may have finished in time while no agent ran.
  const isLate = ending ? lastEnd > deadline : !input.unobserved && deadline < Infinity && alarm.due(deadline);
  if (isLate) return { ...failure("DeadlineExceeded", "Job was active longer than specified deadline"), at };
  return ending && { ...ending, at };
}

/** Returns how the Job ends by the indexes that have succeeded and failed, if those decide it. */
function endingByIndexes(spec: JobSpec, { succeeded, failed, unfinished }: Tally): Omit<JobResult, "at"> | undefined {
  if (failed.size > (spec.maxFailedIndexes ?? Infinity))
    return failure("MaxFailedIndexesExceeded", "Job has exceeded the specified maximal number of failed indexes");
  if (failed.size > 0 && unfinished.length === 0) return failure("FailedIndexes", "Job has failed indexes");
  if (meetsSuccessPolicy(spec, succeeded)) return { condition: "Complete", reason: SUCCESS_POLICY };
  // A pool of workers has no index under `parallelism: 0`, which does not mean that its work is done.
  const isDone = unfinished.length === 0 && (spec.completions !== undefined || succeeded.size > 0);
  return isDone ? { condition: "Complete" } : undefined;
}

function failure(reason: string, message = ""): Omit<JobResult, "at"> {
  return { condition: "Failed", reason, message };
}
