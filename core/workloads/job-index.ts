import { isEvicted } from "../model/eviction";
import { BACKOFF_LIMIT_ANNOTATION, type Pod, restartPolicyOf } from "../model/pod";
import { hasStopped, type PodRecord } from "../model/record";
import type { FailedTries, JobSpec, JobState } from "../model/workload";
import { uidOf, type WantedPod } from "./controller";
import { afterFailure, failedPodsNear, lineageOf, sameContent } from "./generation";
import { judgeFailure, type Verdict } from "./job-policies";

/** An index keeps the logs of its first try and of this many later ones. That is all of them under the default limit. */
const LATER_TRIES_KEPT = 5;

/** An Index is one of a Job's completions. Each try is a new pod under the same name. */
export interface Index {
  index: number;
  /** This is the pod of the current try, which has a `record` once it has been created. */
  pod: Pod;
  record?: PodRecord;
  /** This is the failed pod that `pod` replaces, for as long as its record exists. */
  previous?: PodRecord;
  /** These are the failed pods whose logs can still be read, oldest first. `previous` is the last of them. */
  failedTries: { number: number; uid: string }[];
  tries: FailedTries;
  /** Under the pod's policy OnFailure, this counts the failed runs in the current pod, for as long as that has not ended. */
  restarts: number;
  /** This is set only in the reconcile that first sees `previous` as failed. */
  verdict?: Verdict;
}

/** indexOf finds an index's current try. `first` is the pod of its first try, and `named` are the records of that name. */
export function indexOf(spec: JobSpec, job: JobState, index: number, first: Pod, named: PodRecord[]): Index {
  const stored = job.tries?.[index] ?? { pods: 0, failures: 0 };
  const tryOf = ({ pod }: PodRecord): number => failedPodsNear(pod, first, stored.pods);
  const own = named
    .filter(({ pod }) => sameContent(pod, first) && lineageOf(pod, first).restarts === 0)
    .filter(({ deletion }) => !deletion || deletion.keepsLogs)
    .sort((a, b) => tryOf(a) - tryOf(b));
  const last = own.findLast(({ deletion }) => !deletion);

  // The UID tells of tries that the state does not, as after the loss of the database.
  const untold = Math.max(0, (last ? tryOf(last) : 0) - stored.pods);
  let tries = { pods: stored.pods + untold, failures: stored.failures + untold };

  const isOpen = !job.result && !job.failed.includes(index);
  const failed = last && isOpen && tryOf(last) === tries.pods && isFailedTry(last) ? last : undefined;
  const verdict = failed && judgeFailure(spec, failed);
  if (verdict) tries = { pods: tries.pods + 1, failures: tries.failures + (verdict.action === "Ignore" ? 0 : 1) };

  const record = last && tryOf(last) === tries.pods ? last : undefined;
  const restarts = record && !record.outcome && restartPolicyOf(record.pod) !== "Never" ? record.failures : 0;
  const previous = record ? undefined : last;
  const failedTries = own
    .filter((one) => tryOf(one) < tries.pods && hasStopped(one))
    .map((one) => ({ number: tryOf(one) + 1, uid: uidOf(one) }));
  return { index, pod: afterFailure(first, tries.pods), record, previous, failedTries, tries, restarts, verdict };
}

/** triesBefore returns which try a pod of this index is, and the earlier ones whose logs are kept beside it. */
export function triesBefore(pod: Pod, { failedTries, tries }: Index): Pick<WantedPod, "tryNumber" | "earlierTries"> {
  const tryNumber = failedTries.find(({ uid }) => uid === pod.metadata.uid)?.number ?? tries.pods + 1;
  if (tryNumber === 1) return {};
  const isKept = (number: number): boolean => number === 1 || number >= tryNumber - LATER_TRIES_KEPT;
  const kept = failedTries.filter(({ number }) => number < tryNumber && isKept(number));
  return { tryNumber, earlierTries: kept.map(({ uid }) => uid) };
}

/** A failed pod is judged once it has stopped, because only then are all its exit codes known. */
function isFailedTry(record: PodRecord): boolean {
  return record.outcome?.phase === "Failed" && hasStopped(record) && !hasUsedAllTries(record);
}

/** Up to 0.2.0 a Job's pod had the limit in an annotation, and failed only after its last try. */
export function hasUsedAllTries(record: PodRecord): boolean {
  const hasLimit = record.pod.metadata.annotations?.[BACKOFF_LIMIT_ANNOTATION] !== undefined;
  return hasLimit && record.outcome?.phase === "Failed" && !isEvicted(record);
}
