import { SECOND } from "../lib/clock";
import type { Outcome, PodRecord } from "../model/record";

export type EvictionCause = Pick<Outcome, "reason" | "message" | "disruption">;

/** Fails a running pod to free the node's resources. `graceSeconds` can only shorten the pod's own grace period. */
export function evict(record: PodRecord, cause: EvictionCause, now: number, graceSeconds?: number): PodRecord {
  if (record.stage !== "active" || record.outcome) return record;
  const stopDeadline = graceSeconds === undefined ? undefined : now + graceSeconds * SECOND;
  // Only the outcome is set. A start may be under way, so the worker's next pass changes the stage.
  return { ...record, outcome: { ...cause, phase: "Failed", at: now }, stopDeadline };
}
