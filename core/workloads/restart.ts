import { Failure } from "../lib/errors";
import type { PodRecord } from "../model/record";
import { type WorkloadState, type WorkloadStatus, workloadLabel } from "../model/workload";
import { uidOf } from "./controller";
import { isActive, runNow } from "./cron-job";
import type { Declared } from "./declared";
import { rerun } from "./job";

export interface RestartInput {
  declared: Declared;
  records: PodRecord[];
  state: WorkloadState;
  status: WorkloadStatus;
  now: number;
  /** Only this pod of the workload is restarted. By default all are. */
  podName?: string;
}

/** Returns the state that makes the controller carry out `podwright restart`. It throws if the restart is refused. */
export function stateAfterRestart({ declared, records, state, status, now, podName }: RestartInput): WorkloadState {
  const { workload } = declared;
  const label = workloadLabel({ kind: declared.kind, metadata: declared });
  const refuse = (why: string): Failure => new Failure("failed", why);
  if (workload?.kind === "Job" || workload?.kind === "CronJob") {
    if (podName) throw refuse(`pod/${podName} is part of ${label}, which runs as a whole: podwright restart ${label}`);
    if (workload.kind === "CronJob") {
      if (workload.spec.concurrencyPolicy === "Forbid" && state.cron?.runs.some(isActive)) {
        throw refuse(`${label} is running, and its concurrencyPolicy is Forbid. Wait for that run to end.`);
      }
      return { cron: runNow(workload, state.cron, now) };
    }
    if (status.condition === "Suspended") throw refuse(`${label} is suspended. Change that in its manifest.`);
    return { job: state.job && rerun(state.job) };
  }
  if (workload?.spec.paused) throw refuse(`${label} is paused. Remove \`paused\` from its manifest first.`);
  const named = records.filter(({ pod }) => podName === undefined || pod.metadata.name === podName);
  const restarts = [...new Set([...(state.restarts ?? []), ...named.map(uidOf)])];
  return withRestarts(state, restarts, records, now);
}

/** A restart begins a new rollout, so earlier crashes are ignored and the progress deadline starts again. */
export function withRestarts(
  state: WorkloadState,
  restarts: string[],
  records: PodRecord[],
  now: number,
): WorkloadState {
  return {
    ...state,
    restarts,
    rollout: state.rollout && { ...state.rollout, earlier: records.map(uidOf), progressAt: now, progress: 0 },
  };
}
