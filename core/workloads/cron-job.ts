import { MINUTE, SECOND } from "../lib/clock";
import { latestTime, parseSchedule, type Schedule } from "../lib/schedule";
import { jobPods } from "../manifests/workload-pods";
import { holdsName, type PodRecord } from "../model/record";
import type { CronJob, CronJobRun, CronJobSpec, CronJobState, JobResult } from "../model/workload";
import { Alarm, type ControllerInput, type ControllerResult, listed, uidOf } from "./controller";
import { reconcileJob } from "./job";

const HANDLED_KEPT = 10;
/** Timers do not follow a clock that is set, or a machine that sleeps. */
const LONGEST_SLEEP_MS = MINUTE;
const DEFAULT_HISTORY: Record<JobResult["condition"], number> = { Complete: 3, Failed: 1 };

const schedules = new WeakMap<CronJobSpec, Schedule>();

export function reconcileCronJob(cronJob: CronJob, input: ControllerInput): ControllerResult {
  const { spec } = cronJob;
  const { now, readOnly } = input;
  const alarm = new Alarm(now);
  const schedule = schedules.get(spec) ?? parseSchedule(spec.schedule, spec.timeZone);
  schedules.set(spec, schedule);

  const advance = (run: CronJobRun): { run: CronJobRun; result: ControllerResult } => {
    const pods = jobPods(cronJob, run.name, run.jobTemplate);
    const names = new Set(pods.map(({ metadata }) => metadata.name));
    const records = input.records.filter(({ pod }) => names.has(pod.metadata.name));
    const result = reconcileJob(run.jobTemplate.spec, { ...input, pods, records, state: run });
    if (result.wakeAt !== undefined) alarm.due(result.wakeAt);
    return { run: { ...run, job: result.state.job }, result };
  };
  let cron = input.state.cron ?? newState(now);
  cron = { ...cron, runs: cron.runs.map((run) => advance(run).run) };

  const successes = cron.runs.flatMap(({ job }) => (job?.result?.condition === "Complete" ? job.result.at : []));
  if (successes.length > 0) cron = { ...cron, lastSuccessAt: Math.max(cron.lastSuccessAt ?? 0, ...successes) };
  if (input.schedules && !readOnly && !spec.suspend) {
    const due = dueTime(spec, schedule, cron, now);
    const forbidden = spec.concurrencyPolicy === "Forbid" && cron.runs.some(isActive);
    // An earlier run may have ended while no agent watched.
    if (due !== undefined && !forbidden && !input.unobserved) {
      const handled = [...cron.handled, due].sort((a, b) => a - b).slice(-HANDLED_KEPT);
      cron = withRun(
        cronJob,
        { ...cron, handled },
        { name: `${cronJob.metadata.name}-${Math.floor(due / MINUTE)}`, scheduledAt: due },
        now,
      );
    }
  }
  const runs = cron.runs.map(advance);
  const kept = readOnly
    ? runs
    : runs.filter(({ run, result }) => result.status.job?.active || isKept(spec, run, cron.runs));

  const nextRunAt = spec.suspend ? undefined : nextTime(schedule, cron, now);
  if (nextRunAt !== undefined && input.schedules) alarm.due(Math.min(nextRunAt, now + LONGEST_SLEEP_MS));
  const pods = kept.flatMap(({ result }) => {
    const own = new Set(result.pods.map(uidOf));
    const isRival = (record: PodRecord): boolean => holdsName(record) && !own.has(uidOf(record));
    // A run that is replaced or has failed may still be stopping.
    const deferred = (spec.concurrencyPolicy ?? "Allow") !== "Allow" && input.records.some(isRival);
    return result.pods.map((pod) => ({ ...pod, deferred }));
  });
  const ready = kept.reduce((sum, { result }) => sum + result.status.ready, 0);
  const active = kept.filter(({ run }) => isActive(run)).length;
  return {
    pods,
    state: { cron: { ...cron, runs: kept.map(({ run }) => run) } },
    status: {
      condition: active > 0 ? "Running" : spec.suspend ? "Suspended" : "Scheduled",
      replicas: active,
      ready,
      upToDate: active,
      available: ready,
      pods: listed(pods),
      schedule: {
        schedule: spec.schedule,
        timeZone: spec.timeZone,
        lastRunAt: cron.lastRunAt,
        lastSuccessAt: cron.lastSuccessAt,
        nextRunAt,
        runs: kept.map(({ run: { name, scheduledAt, manual }, result }) => ({
          name,
          scheduledAt,
          manual,
          ...result.status,
        })),
      },
    },
    wakeAt: alarm.wakeAt,
  };
}

function newState(now: number): CronJobState {
  return { handled: [now], runs: [], manualRuns: 0 };
}

export function isActive({ job }: CronJobRun): boolean {
  return job?.result === undefined;
}

/** A run that was asked for by hand. It leaves the schedule as it is. */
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
 * The last time that has come and was not dealt with. Several are remembered, so that neither a clock that is set back
 * repeats a run, nor one that was briefly far ahead stops them all.
 */
function dueTime(spec: CronJobSpec, schedule: Schedule, { handled }: CronJobState, now: number): number | undefined {
  const last = handled.findLast((at) => at <= now);
  const due = last === undefined ? undefined : latestTime(schedule, last, now);
  // Whole seconds, as a timer is never exactly on time.
  const tooLate = due !== undefined && Math.floor((now - due) / SECOND) > (spec.startingDeadlineSeconds ?? Infinity);
  return tooLate ? undefined : due;
}

function nextTime(schedule: Schedule, { handled }: CronJobState, now: number): number | undefined {
  let next = schedule(Math.max(now, handled[0] ?? now));
  while (next !== undefined && handled.includes(next)) next = schedule(next);
  return next;
}

function isKept(spec: CronJobSpec, run: CronJobRun, runs: CronJobRun[]): boolean {
  const condition = run.job?.result?.condition;
  if (!condition) return true;
  const limit = condition === "Complete" ? spec.successfulJobsHistoryLimit : spec.failedJobsHistoryLimit;
  const later = runs.slice(runs.findIndex(({ name }) => name === run.name) + 1);
  const newer = later.filter(({ job }) => job?.result?.condition === condition).length;
  return !run.job?.expired && newer < (limit ?? DEFAULT_HISTORY[condition]);
}
