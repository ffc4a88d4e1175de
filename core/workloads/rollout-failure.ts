import { SECOND } from "../lib/clock";
import { sameContainer } from "../model/container-id";
import type { PodRecord } from "../model/record";
import type { Rollout, RolloutFailure } from "../model/workload";
import { type Trouble, whyUnready } from "./pod-health";

/** A version that is given up sooner than this, with nothing else wrong, has not failed. */
const FAIR_CHANCE_MS = 5 * SECOND;

export type PodTrouble = Trouble & Pick<RolloutFailure, "pod" | "uid">;

export function firstTrouble(
  records: PodRecord[],
  troubleOf: (record: PodRecord) => Trouble | undefined,
): PodTrouble | undefined {
  for (const record of records) {
    const trouble = troubleOf(record);
    if (!trouble) continue;
    const { reason, message, container, containerID } = trouble;
    return { pod: record.pod.metadata.name, uid: record.pod.metadata.uid, reason, message, container, containerID };
  }
  return undefined;
}

/** The same failure stays as it is, with the log lines that have been read for it. */
export function failureOf(
  trouble: PodTrouble,
  revision: string,
  last: RolloutFailure | undefined,
  now: number,
): RolloutFailure {
  const sameRun = trouble.containerID ? sameContainer(trouble.containerID, last?.containerID) : !last?.containerID;
  return last?.uid === trouble.uid && last.message === trouble.message && sameRun
    ? last
    : { ...trouble, revision, at: now };
}

/** A version that never became ready shows no error. That it failed is known only when it is given up. */
export function failureOfAbandoned(
  { revision, earlier, replacing }: Rollout,
  records: PodRecord[],
  last: RolloutFailure | undefined,
  now: number,
): RolloutFailure | undefined {
  if (!replacing || last?.revision === revision) return last;
  const tried = records.filter(
    ({ pod, createdAt }) => !earlier.includes(pod.metadata.uid) && now - createdAt >= FAIR_CHANCE_MS,
  );
  const trouble = firstTrouble(tried, whyUnready);
  return trouble ? failureOf(trouble, revision, last, now) : last;
}
