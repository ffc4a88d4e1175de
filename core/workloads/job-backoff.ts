import { backoffMs } from "../lib/backoff";
import { MINUTE } from "../lib/clock";
import { RETRY_MS } from "../model/policy";
import type { PodRecord } from "../model/record";
import type { JobSpec, JobState } from "../model/workload";
import type { Index } from "./job-index";

const LONGEST_BACKOFF_MS = 10 * MINUTE;

/** endOf returns when the last container of an ended pod exited. That may be long before an agent saw it. */
export function endOf({ containers, outcome }: PodRecord): number {
  const exits = Object.values(containers).flatMap(({ current }) => current?.exit?.finishedAt ?? []);
  return exits.length > 0 ? Math.max(...exits) : (outcome?.at ?? 0);
}

/** nextBackoff adds the pods that have just ended to the stored back-off. Each failure lengthens it, and a success ends it. */
export function nextBackoff(stored: JobState, indexes: Index[]): JobState["backoff"] {
  const ended = indexes.flatMap(({ index, record, previous, verdict }) => {
    if (verdict) return previous ?? [];
    return record?.outcome?.phase === "Succeeded" && !stored.succeeded.includes(index) ? record : [];
  });
  let { backoff } = stored;
  for (const record of ended.sort((a, b) => endOf(a) - endOf(b))) {
    const failures = (backoff?.failures ?? 0) + 1;
    backoff = record.outcome?.phase === "Succeeded" ? undefined : { failures, at: endOf(record) };
  }
  return backoff;
}

/** backoffEnd returns when an index may get its next pod. Only under `backoffLimitPerIndex` has each its own back-off. */
export function backoffEnd(spec: JobSpec, job: JobState, { previous, tries }: Index): number {
  const own = previous && { failures: tries.pods, at: endOf(previous) };
  const backoff = spec.backoffLimitPerIndex === undefined ? job.backoff : own;
  return backoff ? backoff.at + backoffMs(backoff.failures, RETRY_MS, LONGEST_BACKOFF_MS) : 0;
}
