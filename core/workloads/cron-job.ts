import { MINUTE, SECOND } from "../lib/clock";
import { latestTime, parseSchedule, type Schedule } from "../lib/schedule";
import { podsOfRun } from "../manifests/workload-pods";
import { holdsName } from "../model/record";
import type {
  CronJob,
  CronJobRun,
  CronJobSpec,
  CronJobState,
  JobResult,
  ScheduleStatus,
  WorkloadStatus,
} from "../model/workload";
import { Alarm, type ControllerInput, type ControllerResult, podSummaries, uidOf, type WantedPod } from "./controller";
import { reconcileJob } from "./job";

const HANDLED_KEPT = 10;
/** A CronJob wakes at least this often, because timers do not follow a clock that is set or a machine that sleeps. */
const LONGEST_SLEEP_MS = MINUTE;
const DEFAULT_HISTORY: Record<JobResult["condition"], number> = { Complete: 3, Failed: 1 };

const schedules = new WeakMap<CronJobSpec, Schedule>();

interface ReconciledRun {
  run: CronJobRun;
  result: ControllerResult;
}

/**
 * reconcileCronJob starts a run when a scheduled time has come, lets `reconcileJob` drive each run, and drops the runs
 * that the history limits do not keep.
 *
 * Example: the schedule `0 * * * *`, concurrencyPolicy Forbid and startingDeadlineSeconds 900, created at 08:30.
 *
 *   Time    What has happened             Due     Decision
 *   09:00                                 09:00   Start the run of 09:00
 *   10:00   That run is still active      10:00   Wait, because of Forbid
 *   10:10   That run has ended            10:00   Start the run of 10:00, which is 600 s late
 *   13:05   No agent ran since 10:30      13:00   Start the run of 13:00. Those of 11:00 and 12:00 never happen
 *   14:20   No agent ran since 13:30      none    14:00 was 1200 s ago, which is too late. Wait for 15:00
 */
export function reconcileCronJob(cronJob: CronJob, input: ControllerInput): ControllerResult {
  const { spec } = cronJob;
  const { now, readOnly } = input;
  const alarm = new Alarm(now);
  const schedule = schedules.get(spec) ?? parseSchedule(spec.schedule, spec.timeZone);
  schedules.set(spec, schedule);

  // The existing runs are reconciled first, because Forbid and Replace need to know which of them have ended.
  const stored = input.state.cron ?? newState();
  const existing = stored.runs.map((run) => endIfOutdated(spec, input, reconcileRun(cronJob, input, run, alarm)));
  const started = withDueRun(cronJob, input, schedule, withSince(spec, withResults(stored, existing), now));
  const all = started.runs.map((run) => reconcileRun(cronJob, input, run, alarm));
  const runs = all.filter(
    ({ run, result }) => readOnly || result.status.job?.active || isInHistory(spec, run, started.runs),
  );
  const cron = {
    ...withResults(
      started,
      all.map(({ run }) => run),
    ),
    runs: runs.map(({ run }) => run),
  };

  const nextRunAt = spec.suspend ? undefined : nextTime(schedule, cron, now);
  if (nextRunAt !== undefined && input.agentRunning) alarm.due(Math.min(nextRunAt, now + LONGEST_SLEEP_MS));
  const pods = runs.flatMap(({ result }) => wantedPods(spec, input, result));
  return {
    pods,
    state: { cron },
    status: statusOf(spec, cron, runs, pods, { nextRunAt, missedAt: missedTime(spec, schedule, cron, now) }),
    wakeAt: alarm.wakeAt,
  };
}

function reconcileRun(cronJob: CronJob, input: ControllerInput, run: CronJobRun, alarm: Alarm): ReconciledRun {
  const pods = podsOfRun(cronJob, run.name, run.jobTemplate.spec);
  const names = new Set(pods.map(({ metadata }) => metadata.name));
  const records = input.records.filter(({ pod }) => names.has(pod.metadata.name));
  const result = reconcileJob(run.jobTemplate.spec, {
    ...input,
    template: pods[0] ?? input.template,
    pods,
    records,
    state: run,
  });
  if (result.wakeAt !== undefined) alarm.due(result.wakeAt);
  return { run: { ...run, job: result.state.job }, result };
}

/**
 * endIfOutdated fails a run that cannot start, once the pods' template has been edited. The run would otherwise wait for
 * ever with the old template, and under Forbid keep every later run from beginning.
 */
function endIfOutdated(spec: CronJobSpec, input: ControllerInput, { run, result }: ReconciledRun): CronJobRun {
  const { condition, reason, message } = result.status;
  if (!run.job || condition !== "Running" || !message || input.unobserved) return run;
  if (Bun.deepEquals(run.jobTemplate.spec.template, spec.jobTemplate.spec.template)) return run;
  const failure: JobResult = { condition: "Failed", at: input.now, reason, message: `it could not start: ${message}` };
  return { ...run, job: { ...run.job, result: failure } };
}

/** Puts the reconciled `runs` into the state, and notes the results that are new, since the history may drop them. */
function withResults(cron: CronJobState, runs: CronJobRun[]): CronJobState {
  // A state that 0.2.0 stored has no `schedule`, and has noted no failure.
  const noted = new Set(cron.runs.filter((run) => cron.schedule && !isActive(run)).map(({ name }) => name));
  const results = runs.flatMap(({ name, job }) => (job?.result && !noted.has(name) ? { name, ...job.result } : []));
  let { lastSuccessAt, failedRun } = cron;
  for (const { name, condition, at, message } of results.sort((a, b) => a.at - b.at)) {
    if (condition === "Complete") lastSuccessAt = at;
    failedRun = condition === "Failed" ? { name, at, message } : undefined;
  }
  return { ...cron, runs, lastSuccessAt, failedRun };
}

/**
 * withSince sets the time after which scheduled times are due. A new or edited schedule counts from now, so it begins no
 * run for a time that has passed. A clock that was set back takes `since` with it, or no run would begin until then.
 */
function withSince(spec: CronJobSpec, cron: CronJobState, now: number): CronJobState {
  const schedule = `${spec.schedule} ${spec.timeZone ?? ""}`;
  const since = schedule === (cron.schedule ?? schedule) ? (cron.since ?? cron.handled.at(-1) ?? now) : now;
  // The clock may have been set at any time since the CronJob last woke.
  return { ...cron, schedule, since: since > now + LONGEST_SLEEP_MS ? now - LONGEST_SLEEP_MS : since };
}

/** Adds a run for the scheduled time that is due, if there is one and a run may start now. */
function withDueRun(cronJob: CronJob, input: ControllerInput, schedule: Schedule, cron: CronJobState): CronJobState {
  const { spec, metadata } = cronJob;
  // An unobserved run may have ended while no agent ran, so it is not yet known what the concurrencyPolicy demands.
  if (!input.agentRunning || input.readOnly || input.unobserved || spec.suspend) return cron;
  if (spec.concurrencyPolicy === "Forbid" && cron.runs.some(isActive)) return cron;
  const due = latestTime(schedule, cron.since ?? input.now, input.now);
  if (due === undefined) return cron;
  const run = { name: `${metadata.name}-${Math.floor(due / MINUTE)}`, scheduledAt: due };
  // The delay is rounded down to whole seconds, because a timer is never exactly on time.
  const tooLate = Math.floor((input.now - due) / SECOND) > (spec.startingDeadlineSeconds ?? Infinity);
  if (hasRun(cron, due)) return { ...cron, since: due };
  if (tooLate) return { ...cron, since: due, skippedAt: cron.skippedAt ?? due };
  const handled = [...cron.handled, due].slice(-HANDLED_KEPT);
  return withRun(cronJob, { ...cron, since: due, handled }, run, input.now);
}

/** Under Forbid and Replace, a run's pods do not start while those of a replaced or failed run are still stopping. */
function wantedPods(spec: CronJobSpec, { records }: ControllerInput, { pods }: ControllerResult): WantedPod[] {
  const own = new Set(pods.map(uidOf));
  const exclusive = (spec.concurrencyPolicy ?? "Allow") !== "Allow";
  const deferred = exclusive && records.some((record) => holdsName(record) && !own.has(uidOf(record)));
  return pods.map((pod) => ({ ...pod, deferred }));
}

function statusOf(
  { suspend, schedule, timeZone }: CronJobSpec,
  { lastRunAt, lastSuccessAt, failedRun }: CronJobState,
  reconciled: ReconciledRun[],
  pods: WantedPod[],
  times: Pick<ScheduleStatus, "nextRunAt" | "missedAt">,
): WorkloadStatus {
  const runs = reconciled.map(({ run: { name, scheduledAt, manual }, result }) => ({
    name,
    scheduledAt,
    manual,
    ...result.status,
  }));
  const ready = runs.reduce((sum, run) => sum + run.ready, 0);
  const active = reconciled.filter(({ run }) => isActive(run)).length;
  return {
    condition: active > 0 ? "Running" : suspend ? "Suspended" : "Scheduled",
    replicas: active,
    ready,
    upToDate: active,
    available: ready,
    pods: podSummaries(pods),
    schedule: { schedule, timeZone, lastRunAt, lastSuccessAt, failedRun, ...times, runs },
  };
}

function newState(): CronJobState {
  return { handled: [], runs: [], manualRuns: 0 };
}

export function isActive({ job }: CronJobRun): boolean {
  return job?.result === undefined;
}

/** runNow adds the run that `podwright restart` asks for. The schedule is not affected. */
export function runNow(cronJob: CronJob, state: CronJobState | undefined, now: number): CronJobState {
  const cron = state ?? newState();
  const manualRuns = cron.manualRuns + 1;
  return withRun(
    cronJob,
    { ...cron, manualRuns },
    { name: `${cronJob.metadata.name}-run${manualRuns}`, scheduledAt: now, manual: true },
    now,
  );
}

/** Adds a run. Under Replace it drops the active runs, which stops their pods. */
function withRun(
  { spec }: CronJob,
  cron: CronJobState,
  run: Omit<CronJobRun, "jobTemplate">,
  now: number,
): CronJobState {
  const others = spec.concurrencyPolicy === "Replace" ? cron.runs.filter((run) => !isActive(run)) : cron.runs;
  return {
    ...cron,
    runs: [...others, { ...run, jobTemplate: spec.jobTemplate }],
    lastRunAt: now,
    skippedAt: undefined,
  };
}

function hasRun({ handled, runs }: CronJobState, time: number): boolean {
  return handled.includes(time) || runs.some(({ scheduledAt, manual }) => !manual && scheduledAt === time);
}

function nextTime(schedule: Schedule, cron: CronJobState, now: number): number | undefined {
  let next = schedule(Math.max(now, cron.since ?? now));
  while (next !== undefined && hasRun(cron, next)) next = schedule(next);
  return next;
}

/** Returns a scheduled time after which no run has begun: it came too late, or it waits for an agent or under Forbid. */
function missedTime(spec: CronJobSpec, schedule: Schedule, cron: CronJobState, now: number): number | undefined {
  if (spec.suspend) return undefined;
  const due = cron.skippedAt ?? nextTime(schedule, cron, Math.max(cron.since ?? now, cron.lastRunAt ?? 0));
  return due !== undefined && due <= now ? due : undefined;
}

/** A finished run stays until its time to live has passed, or newer runs with the same result fill the history. */
function isInHistory(spec: CronJobSpec, run: CronJobRun, runs: CronJobRun[]): boolean {
  const condition = run.job?.result?.condition;
  if (!condition) return true;
  const limit = condition === "Complete" ? spec.successfulJobsHistoryLimit : spec.failedJobsHistoryLimit;
  const later = runs.slice(runs.findIndex(({ name }) => name === run.name) + 1);
  const newer = later.filter(({ job }) => job?.result?.condition === condition).length;
  return !run.job?.expired && newer < (limit ?? DEFAULT_HISTORY[condition]);
}
