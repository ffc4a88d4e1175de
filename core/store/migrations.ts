import type { PodRecord } from "../model/record";
import type { JobLimits, WorkloadState } from "../model/workload";
import { migrateJobTemplate } from "./migrate-manifest";

// Rows are converted as they are read, so a reader without the lock and the spare copy need no migration of their own.

function renamed<T extends object>(stored: T, names: Record<string, string>): T {
  return Object.fromEntries(Object.entries(stored).map(([name, value]) => [names[name] ?? name, value])) as T;
}

/** Formats 1 and 2 had other names for three fields of a record. */
export function migrateRecord(stored: PodRecord): PodRecord {
  const containers = Object.entries(stored.containers).map(([name, container]) => [
    name,
    renamed(container, { setback: "stepFailure" }),
  ]);
  return {
    ...renamed(stored, { hold: "blockedBy", sandboxSetback: "sandboxFailure" }),
    containers: Object.fromEntries(containers),
  };
}

/** Format 2 had another name for `everAvailable`, and another shape for the templates of a CronJob's runs. */
export function migrateWorkloadState({ cron, ...stored }: WorkloadState): WorkloadState {
  const runs = cron?.runs.map((run) => ({ ...run, jobTemplate: migrateJobTemplate(run.jobTemplate) })) ?? [];
  return { ...renamed(stored, { proven: "everAvailable" }), ...(cron && { cron: { ...cron, runs } }) };
}

/** Format 2 did not store the limits that a Job began with. They are those of its manifest, until that is edited. */
export function migrateJobLimits(state: WorkloadState, limits: JobLimits): WorkloadState {
  return state.job && !state.job.limits ? { ...state, job: { ...state.job, limits } } : state;
}
