import type { Logger } from "../lib/logger";
import { type Workload, type WorkloadStatus, workloadLabel } from "../model/workload";

/** logStatus logs each new status at debug level, and the changes of condition that an operator should see. */
export function logStatus(
  logger: Logger,
  workload: Workload,
  before: WorkloadStatus | undefined,
  after: WorkloadStatus,
): void {
  const { namespace } = workload.metadata;
  const label = workloadLabel(workload);
  const wanted = after.pods.map(({ name, upToDate }) => (upToDate ? name : `${name} (old)`)).join(", ") || "no pod";
  const counts = `${after.available} available and ${after.upToDate} up to date of ${after.replicas}`;
  const why = [after.condition, after.reason, counts].filter(Boolean).join(", ");
  logger.debug(`${label} wants ${wanted}: ${why}`, { namespace, reason: "Reconciled" });
  if (!before) return;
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
