import type { JobState, WorkloadState } from "../model/workload";

/** shiftDeadlines keeps the time left to each deadline when the clock is set. A CronJob's scheduled times stay. */
export function shiftDeadlines(state: WorkloadState, byMs: number): WorkloadState {
  const shift = (at: number | undefined): number | undefined => (at === undefined ? undefined : at + byMs);
  const shiftJob = (job: JobState | undefined): JobState | undefined =>
    job && !job.result
      ? {
          ...job,
          startedAt: shift(job.startedAt),
          backoff: job.backoff && { ...job.backoff, at: job.backoff.at + byMs },
        }
      : job;
  const { rollout, job, cron } = state;
  return {
    ...state,
    rollout: rollout && { ...rollout, progressAt: shift(rollout.progressAt) },
    job: shiftJob(job),
    cron: cron && { ...cron, runs: cron.runs.map((run) => ({ ...run, job: shiftJob(run.job) })) },
  };
}
