import { SECOND } from "../lib/clock";
import { DEFAULT_BACKOFF_LIMIT } from "../manifests/workload-pods";
import { isEvicted } from "../model/eviction";
import type { Pod } from "../model/pod";
import { hasStopped, type PodRecord } from "../model/record";
import type { JobResult, JobSpec, JobState, WorkloadStatus } from "../model/workload";
import { Alarm, type ControllerInput, type ControllerResult, podSummaries, type WantedPod } from "./controller";
import { afterEviction, contentOf, generationOf, lineageOf, sameContent, withGeneration } from "./generation";
import { isServing } from "./pod-health";

type JobInput = Pick<ControllerInput, "template" | "pods" | "records" | "now" | "unobserved" | "readOnly"> & {
  state: { job?: JobState };
};

/** An Index is one of a Job's completions. It has one pod, whose containers are retried in place. */
interface Index {
  index: number;
  pod: Pod;
  record?: PodRecord;
  /** This is the evicted pod that `pod` replaces, for as long as its record exists. */
  evicted?: PodRecord;
  evictions: number;
}

/** Tally says how a Job's indexes stand. */
interface Tally {
  indexes: Index[];
  records: PodRecord[];
  succeeded: Set<number>;
  failed: Set<number>;
  /** These indexes have neither succeeded nor failed. */
  unfinished: Index[];
  /** This counts the failed container runs and the evictions of all indexes, as a cluster does for backoffLimit. */
  failures: number;
}

/**
 * reconcileJob runs one pod for each index, `parallelism` at a time, and applies the limits that span those pods.
 *
 * Example: completions 4, parallelism 2 and backoffLimit 2.
 *
 *   What has happened       Succeeded   Failures   Decision
 *   The Job is created      none        0          Run job-0 and job-1
 *   job-0 succeeds          0           0          Start job-2. job-0 is kept for its logs
 *   job-1 fails twice       0           2          Nothing: its worker retries it in place, and 2 is within the limit
 *   job-2 fails once        0           3          3 > backoffLimit, so the Job has failed. End job-1 and job-2, and
 *                                                  never start job-3
 */
export function reconcileJob(spec: JobSpec, input: JobInput): ControllerResult {
  const alarm = new Alarm(input.now);
  const stored = startingState(input);
  const tally = tallyOf(spec, input, stored);
  // Raising `completions` reopens a Job that is complete.
  const reopened = stored.result?.condition === "Complete" && tally.unfinished.length > 0;
  const earlierResult = reopened ? undefined : stored.result;
  const suspended = !earlierResult && (spec.suspend === true || spec.parallelism === 0);

  const startedAt = suspended ? undefined : activeSince(input, stored, tally, reopened);
  const overdue = !earlierResult && isPastDeadline(spec, input, startedAt, alarm);
  // A suspended Job gets a result only if it has pods and all of them have finished.
  const mayFinish = !suspended || (tally.unfinished.length === 0 && tally.indexes.length > 0);
  const result = earlierResult ?? (mayFinish ? resultOf(spec, tally, overdue, input.now) : undefined);
  const expired = result && (stored.expired || isPastTtl(spec, input, result, alarm)) ? true : undefined;

  const job = { ...stored, startedAt, succeeded: [...tally.succeeded], failed: [...tally.failed], result, expired };
  const pods = expired ? [] : wantedPods(tally, result || suspended ? [] : indexesToRun(spec, tally), result);
  const status = statusOf(input, job, tally, pods, suspended);
  return { pods, state: { job }, status, wakeAt: alarm.wakeAt };
}

function tallyOf(spec: JobSpec, input: JobInput, stored: JobState): Tally {
  const live = Map.groupBy(
    input.records.filter(({ deletion }) => !deletion),
    ({ pod }) => pod.metadata.name,
  );
  const indexes = input.pods.map((written, index) =>
    indexOf(index, withGeneration(written, stored.generation), live.get(written.metadata.name) ?? []),
  );
  // With `parallelism: 0` a Job may have no index for now. Those that ended earlier must not run again afterwards.
  const count = indexes.length || Number.POSITIVE_INFINITY;
  const endedAs = (phase: string, earlier: number[]): Set<number> => {
    const found = indexes.filter(({ record }) => record?.outcome?.phase === phase).map(({ index }) => index);
    return new Set([...earlier, ...found].filter((index) => index < count));
  };
  const [succeeded, failed] = [endedAs("Succeeded", stored.succeeded), endedAs("Failed", stored.failed)];
  for (const { index, evictions } of indexes)
    if (evictions > (spec.backoffLimitPerIndex ?? Infinity)) failed.add(index);
  const records = indexes.flatMap(({ record }) => record ?? []);
  const unfinished = indexes.filter(({ index }) => !succeeded.has(index) && !failed.has(index));
  const failures = indexes.reduce((sum, { record, evictions }) => sum + (record?.failures ?? 0) + evictions, 0);
  return { indexes, records, succeeded, failed, unfinished, failures };
}

/** Returns the time that activeDeadlineSeconds counts from. A Job that is resumed or reopened counts from now. */
function activeSince({ state, now }: JobInput, stored: JobState, { records }: Tally, reopened: boolean): number {
  if (state.job?.revision === stored.revision) return reopened ? now : (stored.startedAt ?? now);
  // Nothing is stored for this revision, but its pods may already run, as after an upgrade.
  return Math.min(now, ...records.map(({ startTime }) => startTime ?? now));
}

function isPastDeadline(spec: JobSpec, input: JobInput, startedAt: number | undefined, alarm: Alarm): boolean {
  // An unobserved pod may have finished in time while no agent ran.
  if (startedAt === undefined || spec.activeDeadlineSeconds === undefined || input.unobserved) return false;
  return alarm.due(startedAt + spec.activeDeadlineSeconds * SECOND);
}

function isPastTtl(spec: JobSpec, { records, readOnly }: JobInput, result: JobResult, alarm: Alarm): boolean {
  if (spec.ttlSecondsAfterFinished === undefined || readOnly || !records.every(hasStopped)) return false;
  return alarm.due(result.at + spec.ttlSecondsAfterFinished * SECOND);
}

/** Returns the indexes that already run, and as many more as `parallelism` has room for. */
function indexesToRun({ parallelism = 1 }: JobSpec, { unfinished }: Tally): Index[] {
  const hasBegun = ({ record }: Index): boolean => record !== undefined && record.stage !== "waiting";
  const running = unfinished.filter(hasBegun);
  // An index with a record goes first, because it may have containers too, as after the loss of the database.
  const waiting = unfinished.filter((one) => !hasBegun(one)).sort((a, b) => Number(!a.record) - Number(!b.record));
  return [...running, ...waiting.slice(0, Math.max(0, parallelism - running.length))];
}

/** A Job wants the pods in `toRun`, and keeps finished and evicted pods. A failed Job ends the pods that still run. */
function wantedPods({ indexes }: Tally, toRun: Index[], result: JobResult | undefined): WantedPod[] {
  const running = new Set(toRun);
  const ended =
    result?.condition === "Failed"
      ? { phase: "Failed" as const, reason: result.reason, message: result.message }
      : undefined;
  return indexes.flatMap((one) => {
    const finished = one.record !== undefined && (result !== undefined || one.record.outcome !== undefined);
    const pod = finished || running.has(one) ? one.pod : one.evicted?.pod;
    return pod ? [{ pod, upToDate: true, ended }] : [];
  });
}

function statusOf(input: JobInput, job: JobState, tally: Tally, pods: WantedPod[], suspended: boolean): WorkloadStatus {
  const { startedAt, result } = job;
  const { indexes, records, succeeded, failures } = tally;
  const active = input.records.filter((record) => !hasStopped(record)).length;
  return {
    condition: result?.condition ?? (suspended ? "Suspended" : "Running"),
    reason: result?.reason,
    message: result?.message,
    replicas: indexes.length,
    ready: records.filter(isServing).length,
    upToDate: records.length,
    available: records.filter(isServing).length,
    pods: podSummaries(pods),
    job: { startedAt, finishedAt: result?.at, active, succeeded: succeeded.size, failures },
  };
}

/** `first` is the index's pod before any eviction, and `named` are the records under its name. */
function indexOf(index: number, first: Pod, named: PodRecord[]): Index {
  const evictionsOf = ({ pod }: PodRecord): number => lineageOf(pod, first).evictions;
  const last = named
    .filter(({ pod }) => sameContent(pod, first) && lineageOf(pod, first).restarts === 0)
    .sort((a, b) => evictionsOf(a) - evictionsOf(b))
    .at(-1);
  if (!last) return { index, pod: first, evictions: 0 };
  const pod = withGeneration(first, generationOf(last.pod, first));
  return isEvicted(last)
    ? { index, pod: afterEviction(pod), evicted: last, evictions: evictionsOf(last) + 1 }
    : { index, pod, record: last, evictions: evictionsOf(last) };
}

/**
 * Returns the stored state, or a fresh one if the template was edited. A fresh state continues with any matching pods.
 */
function startingState({ template, pods: written, records, state }: JobInput): JobState {
  const revision = contentOf(template.metadata.uid);
  if (state.job?.revision === revision) return state.job;
  const pods = new Map(written.map((pod) => [pod.metadata.name, pod]));
  const generations = records.flatMap(({ pod, deletion }) => {
    const same = pods.get(pod.metadata.name);
    return same && !deletion && sameContent(pod, same) ? lineageOf(pod, same).restarts : [];
  });
  return { revision, generation: Math.max(0, ...generations), succeeded: [], failed: [] };
}

/** Returns the state that runs the same Job again from the start. */
export function rerun({ revision, generation }: JobState): JobState {
  return { revision, generation: generation + 1, succeeded: [], failed: [] };
}

/** Returns how the Job has ended, or nothing if it has not. The first rule that applies gives the reason. */
function resultOf(spec: JobSpec, tally: Tally, overdue: boolean, now: number): JobResult | undefined {
  const { records, failures } = tally;
  const [unfinished, failed] = [tally.unfinished.length, tally.failed.size];
  const exits = records.flatMap(({ containers }) =>
    Object.values(containers).flatMap(({ current }) => current?.exit ?? []),
  );
  const at = unfinished === 0 && exits.length > 0 ? Math.max(...exits.map(({ finishedAt }) => finishedAt)) : now;
  const failure = (reason: string, message: string): JobResult => ({ condition: "Failed", at, reason, message });
  if (unfinished === 0 && failed === 0) return { condition: "Complete", at };
  if (spec.backoffLimitPerIndex === undefined) {
    const outcome = records.find((record) => record.outcome?.phase === "Failed")?.outcome;
    if (outcome?.reason) return failure(outcome.reason, outcome.message ?? "");
    if (failed > 0) return failure("PodFailed", "Job has a pod that failed");
  } else if (failed > (spec.maxFailedIndexes ?? Number.POSITIVE_INFINITY)) {
    return failure("MaxFailedIndexesExceeded", "Job has exceeded the specified maximal number of failed indexes");
  } else if (unfinished === 0) {
    return failure("FailedIndexes", "Job has failed indexes");
  }
  const limit = spec.backoffLimit ?? (spec.backoffLimitPerIndex === undefined ? DEFAULT_BACKOFF_LIMIT : undefined);
  if (limit !== undefined && failures > limit) {
    return failure("BackoffLimitExceeded", "Job has reached the specified backoff limit");
  }
  return overdue ? failure("DeadlineExceeded", "Job was active longer than specified deadline") : undefined;
}
