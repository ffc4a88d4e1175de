import type { Logger } from "../lib/logger";
import { type Workload, type WorkloadStatus, workloadLabel } from "../model/workload";

/** Tells the agent's log of the turns that matter. A pod's own events tell the rest. */
export function logTransition(logger: Logger, workload: Workload, before: WorkloadStatus, after: WorkloadStatus): void {
  const { namespace } = workload.metadata;
  const label = workloadLabel(workload);
  const tell = (
    subject: string,
    last: WorkloadStatus | undefined,
    { condition, reason, message }: WorkloadStatus,
  ): void => {
    if (condition === last?.condition) return;
    if (condition === "Stalled")
      logger.warn(`The rollout of ${subject} has stalled: ${message}`, { namespace, reason });
    if (condition === "Failed") logger.warn(`${subject} has failed: ${message}`, { namespace, reason });
    if (condition === "Complete") logger.info(`${subject} is complete`, { namespace, reason: "Completed" });
    if (condition === "Available" && last?.condition !== "Degraded") {
      logger.info(`${subject} is rolled out`, { namespace, reason: "RolledOut" });
    }
  };
  tell(label, before, after);
  for (const run of after.schedule?.runs ?? []) {
    const last = before.schedule?.runs.find(({ name }) => name === run.name);
    if (!last) logger.info(`${label} begins the run ${run.name}`, { namespace, reason: "RunStarted" });
    tell(`The run ${run.name} of ${label}`, last, run);
  }
}
