import type { WorkloadStatus } from "./workload";

/** A WorkloadProblem is both a line of `status --check` and a series of `podwright_workload_problem`. */
export interface WorkloadProblem {
  /** Each reason needs an alert in examples/alerts.yml. That for `LastRunFailed` reads the CronJob's own series. */
  reason: "Stalled" | "HeldUp" | "Failed" | "CannotStart" | "LastRunFailed" | "Degraded";
  /** This follows the workload's name in a sentence. */
  message: string;
}

/** workloadProblem returns the most pressing thing that is wrong with a workload. */
export function workloadProblem(status: WorkloadStatus): WorkloadProblem | undefined {
  const { condition, message, pods, schedule, ready, replicas } = status;
  if (condition === "Stalled") return { reason: "Stalled", message: `has stalled: ${message}` };
  if (condition === "Progressing" && message && pods.some(({ upToDate }) => !upToDate))
    return { reason: "HeldUp", message: `is held up: ${message}` };
  if (condition === "Failed") return { reason: "Failed", message: `has failed: ${message}` };
  if (condition === "Running" && message) return { reason: "CannotStart", message: `cannot start: ${message}` };
  if (condition === "Degraded") return { reason: "Degraded", message: `has ${ready} of ${replicas} pods ready` };
  const stuck = schedule?.runs.findLast((run) => run.condition === "Running" && run.message);
  if (stuck) return { reason: "CannotStart", message: `cannot start its run ${stuck.name}: ${stuck.message}` };
  const failed = schedule?.failedRun;
  return failed && { reason: "LastRunFailed", message: `failed in its last run, ${failed.name}: ${failed.message}` };
}
