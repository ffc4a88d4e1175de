import { SECOND } from "../lib/clock";
import { DEFAULT_BACKOFF_LIMIT } from "../manifests/workload-pods";
import { isEvicted } from "../model/eviction";
import type { Pod } from "../model/pod";
import { hasStopped, type PodRecord } from "../model/record";
import type { JobResult, JobSpec, JobState, WorkloadStatus } from "../model/workload";
import { Alarm, type ControllerInput, type ControllerResult, listed, type WantedPod } from "./controller";
import { afterEviction, contentOf, generationOf, lineageOf, sameContent, withGeneration } from "./generation";
import { isServing } from "./pod-health";

type JobInput = Pick<ControllerInput, "pods" | "records" | "now" | "unobserved" | "readOnly" | "earlierHook"> & {
  state: { job?: JobState };
};

interface Index {
  index: number;
  pod: Pod;
  record?: PodRecord;
  /** The pod that was evicted, while it is still there. */
  evicted?: PodRecord;
  evictions: number;
}

/** Each index has one pod, which is retried in place. A Job's limits are kept here, across those pods. */
export function reconcileJob(spec: JobSpec, input: JobInput): ControllerResult {
  const { now, readOnly } = input;
  const alarm = new Alarm(now);
  const start = startingState(input);
  const live = Map.groupBy(
    input.records.filter(({ deletion }) => !deletion),
    ({ pod }) => pod.metadata.name,
  );
  const indexes = input.pods.map((written, index) =>
    indexOf(index, withGeneration(written, start.generation), live.get(written.metadata.name) ?? []),
  );
  const records = indexes.flatMap(({ record }) => record ?? []);
  const endedAs = (phase: string, earlier: number[]): Set<number> => {
    const found = indexes.filter(({ record }) => record?.outcome?.phase === phase).map(({ index }) => index);
    return new Set([...earlier, ...found].filter((index) => index < indexes.length));
  };
  const [succeeded, failed] = [endedAs("Succeeded", start.succeeded), endedAs("Failed", start.failed)];
  for (const { index, evictions } of indexes)
    if (evictions > (spec.backoffLimitPerIndex ?? Infinity)) failed.add(index);
  const open = indexes.filter(({ index }) => !succeeded.has(index) && !failed.has(index));
  // As in a cluster, an eviction counts against the backoffLimit.
  const failures = indexes.reduce((sum, { record, evictions }) => sum + (record?.failures ?? 0) + evictions, 0);

  // More completions reopen a Job that is complete.
  const reopened = start.result?.condition === "Complete" && open.length > 0;
  const earlierResult = reopened ? undefined : start.result;
  const hasRun = earlierResult !== undefined || start.startedAt !== undefined || records.length > 0;
  const awaited = hasRun ? undefined : input.earlierHook;
  const suspended = !earlierResult && (spec.suspend === true || spec.parallelism === 0 || awaited !== undefined);
  const firstStart = Math.min(now, ...records.map(({ startTime }) => startTime ?? now));
  // The deadline begins anew after a suspension, and when the Job is reopened.
  const resumed = input.state.job?.revision === start.revision;
  const earlierStart = reopened ? undefined : start.startedAt;
  const startedAt = suspended ? undefined : (earlierStart ?? (resumed ? now : firstStart));
  const deadline = (startedAt ?? now) + (spec.activeDeadlineSeconds ?? Number.POSITIVE_INFINITY) * SECOND;
  // A pod may have ended in time while no agent watched.
  const overdue = !earlierResult && Number.isFinite(deadline) && !suspended && !input.unobserved && alarm.due(deadline);
  const result =
    earlierResult ??
    (suspended && (open.length > 0 || indexes.length === 0)
      ? undefined
      : resultOf(spec, { records, open: open.length, failed: failed.size, failures, now }, overdue));

  const active = input.records.filter((record) => !hasStopped(record)).length;
  const ttlMs = (spec.ttlSecondsAfterFinished ?? Number.POSITIVE_INFINITY) * SECOND;
  const mayExpire = result !== undefined && active === 0 && Number.isFinite(ttlMs) && !readOnly;
  const expired = result !== undefined && (start.expired || (mayExpire && alarm.due(result.at + ttlMs)));

  const hasBegun = ({ record }: Index): boolean => record !== undefined && record.stage !== "waiting";
  const running = open.filter(hasBegun);
  // One that has a record may have containers too, as after the loss of the database.
  const waiting = open.filter((one) => !hasBegun(one)).sort((a, b) => Number(!a.record) - Number(!b.record));
  const room = Math.max(0, (spec.parallelism ?? 1) - running.length);
  const next = new Set(result || suspended ? [] : [...running, ...waiting.slice(0, room)]);
  const ended =
    result?.condition === "Failed"
      ? { phase: "Failed" as const, reason: result.reason, message: result.message }
      : undefined;
  const pods = indexes.flatMap((one): WantedPod[] => {
    const stays = one.record !== undefined && (result !== undefined || one.record.outcome !== undefined);
    const pod = stays || next.has(one) ? one.pod : one.evicted?.pod;
    return pod && !expired ? [{ pod, upToDate: true, ended }] : [];
  });

  const status: WorkloadStatus = {
    condition: result?.condition ?? (suspended ? "Suspended" : "Running"),
    reason: result?.reason,
    message: result?.message,
    ...(awaited && waitingStatus(awaited)),
    replicas: indexes.length,
    ready: records.filter(isServing).length,
    upToDate: records.length,
    available: records.filter(isServing).length,
    pods: listed(pods),
    job: { startedAt, finishedAt: result?.at, active, succeeded: succeeded.size, failures },
  };
  const job = {
    ...start,
    startedAt,
    succeeded: [...succeeded],
    failed: [...failed],
    result,
    expired: expired || undefined,
  };
  return { pods, state: { job }, status, wakeAt: alarm.wakeAt };
}

/** It is no result: the Job still runs once the other has been fixed. */
function waitingStatus({ name, failed }: NonNullable<JobInput["earlierHook"]>): Partial<WorkloadStatus> {
  const other = `the Helm hook job/${name}`;
  return failed
    ? { condition: "Failed", reason: "EarlierHookFailed", message: `It comes after ${other}, which has failed` }
    : { condition: "Running", reason: "WaitingForHook", message: `It starts when ${other} has completed` };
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

/** Any edit to the pods makes a new Job. With no state, as after an upgrade, the pods that are there count. */
function startingState({ pods: written, records, state }: JobInput): JobState {
  const revision = contentOf(written[0]?.metadata.uid ?? "");
  if (state.job?.revision === revision) return state.job;
  const pods = new Map(written.map((pod) => [pod.metadata.name, pod]));
  const generations = records.flatMap(({ pod, deletion }) => {
    const same = pods.get(pod.metadata.name);
    return same && !deletion && sameContent(pod, same) ? lineageOf(pod, same).restarts : [];
  });
  return { revision, generation: Math.max(0, ...generations), succeeded: [], failed: [] };
}

/** The state of the next run of the same Job. */
export function rerun({ revision, generation }: JobState): JobState {
  return { revision, generation: generation + 1, succeeded: [], failed: [] };
}

interface Tally {
  records: PodRecord[];
  open: number;
  failed: number;
  failures: number;
  now: number;
}

function resultOf(spec: JobSpec, tally: Tally, overdue: boolean): JobResult | undefined {
  const { records, open, failed, failures, now } = tally;
  const exits = records.flatMap(({ containers }) =>
    Object.values(containers).flatMap(({ current }) => current?.exit ?? []),
  );
  const at = open === 0 && exits.length > 0 ? Math.max(...exits.map(({ finishedAt }) => finishedAt)) : now;
  const failure = (reason: string, message: string): JobResult => ({ condition: "Failed", at, reason, message });
  if (open === 0 && failed === 0) return { condition: "Complete", at };
  if (spec.backoffLimitPerIndex === undefined) {
    const outcome = records.find((record) => record.outcome?.phase === "Failed")?.outcome;
    if (outcome?.reason) return failure(outcome.reason, outcome.message ?? "");
    if (failed > 0) return failure("PodFailed", "Job has a pod that failed");
  } else if (failed > (spec.maxFailedIndexes ?? Number.POSITIVE_INFINITY)) {
    return failure("MaxFailedIndexesExceeded", "Job has exceeded the specified maximal number of failed indexes");
  } else if (open === 0) {
    return failure("FailedIndexes", "Job has failed indexes");
  }
  const limit = spec.backoffLimit ?? (spec.backoffLimitPerIndex === undefined ? DEFAULT_BACKOFF_LIMIT : undefined);
  if (limit !== undefined && failures > limit) {
    return failure("BackoffLimitExceeded", "Job has reached the specified backoff limit");
  }
  return overdue ? failure("DeadlineExceeded", "Job was active longer than specified deadline") : undefined;
}
