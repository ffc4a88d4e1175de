import { MINUTE, SECOND } from "../lib/clock";
import { latestTime, parseSchedule, type Schedule } from "../lib/schedule";
import { podsOfRun } from "../manifests/workload-pods";
import { holdsName } from "../model/record";
import type { CronJob, CronJobRun, CronJobSpec, CronJobState, JobResult, WorkloadStatus } from "../model/workload";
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
  const stored = input.state.cron ?? newState(now);
  const existing = stored.runs.map((run) => reconcileRun(cronJob, input, run, alarm).run);
  const cron = withDueRun(cronJob, input, schedule, withLastSuccess({ ...stored, runs: existing }));
  const runs = cron.runs
    .map((run) => reconcileRun(cronJob, input, run, alarm))
    .filter(({ run, result }) => readOnly || result.status.job?.active || isInHistory(spec, run, cron.runs));

  const nextRunAt = spec.suspend ? undefined : nextTime(schedule, cron, now);
  if (nextRunAt !== undefined && input.agentRunning) alarm.due(Math.min(nextRunAt, now + LONGEST_SLEEP_MS));
  const pods = runs.flatMap(({ result }) => wantedPods(spec, input, result));
  return {
    pods,
    state: { cron: { ...cron, runs: runs.map(({ run }) => run) } },
    status: statusOf(spec, cron, runs, pods, nextRunAt),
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

function withLastSuccess(cron: CronJobState): CronJobState {
  const successes = cron.runs.flatMap(({ job }) => (job?.result?.condition === "Complete" ? job.result.at : []));
  return successes.length > 0 ? { ...cron, lastSuccessAt: Math.max(cron.lastSuccessAt ?? 0, ...successes) } : cron;
}

/** Adds a run for the scheduled time that is due, if there is one and a run may start now. */
function withDueRun(cronJob: CronJob, input: ControllerInput, schedule: Schedule, cron: CronJobState): CronJobState {
  const { spec, metadata } = cronJob;
  // An unobserved run may have ended while no agent ran, so it is not yet known what the concurrencyPolicy demands.
  if (!input.agentRunning || input.readOnly || input.unobserved || spec.suspend) return cron;
  if (spec.concurrencyPolicy === "Forbid" && cron.runs.some(isActive)) return cron;
  const due = dueTime(spec, schedule, cron, input.now);
  if (due === undefined) return cron;
  const handled = [...cron.handled, due].sort((a, b) => a - b).slice(-HANDLED_KEPT);
  const run = { name: `${metadata.name}-${Math.floor(due / MINUTE)}`, scheduledAt: due };
  return withRun(cronJob, { ...cron, handled }, run, input.now);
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
  { lastRunAt, lastSuccessAt }: CronJobState,
  reconciled: ReconciledRun[],
  pods: WantedPod[],
  nextRunAt: number | undefined,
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
    schedule: { schedule, timeZone, lastRunAt, lastSuccessAt, nextRunAt, runs },
  };
}

function newState(now: number): CronJobState {
  return { handled: [now], runs: [], manualRuns: 0 };
}

export function isActive({ job }: CronJobRun): boolean {
  return job?.result === undefined;
}

/** runNow adds the run that `podwright restart` asks for. The schedule is not affected. */
export function runNow(cronJob: CronJob, state: CronJobState | undefined, now: number): CronJobState {
  const cron = state ?? newState(now);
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
  return { ...cron, runs: [...others, { ...run, jobTemplate: spec.jobTemplate }], lastRunAt: now };
}

/**
 * dueTime returns the latest scheduled time that has come and has had no run, unless startingDeadlineSeconds has
 * passed. `handled` keeps several times and not only the last. So a clock that is set back repeats no run, and a clock
 * that was briefly far ahead does not block all runs until that date.
 */
function dueTime(spec: CronJobSpec, schedule: Schedule, { handled }: CronJobState, now: number): number | undefined {
  const last = handled.findLast((at) => at <= now);
  const due = last === undefined ? undefined : latestTime(schedule, last, now);
  // The delay is rounded down to whole seconds, because a timer is never exactly on time.
  const tooLate = due !== undefined && Math.floor((now - due) / SECOND) > (spec.startingDeadlineSeconds ?? Infinity);
  return tooLate ? undefined : due;
}

function nextTime(schedule: Schedule, { handled }: CronJobState, now: number): number | undefined {
  let next = schedule(Math.max(now, handled[0] ?? now));
  while (next !== undefined && handled.includes(next)) next = schedule(next);
  return next;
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
