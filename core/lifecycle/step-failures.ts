import { backoffMs } from "../lib/backoff";
import { SECOND } from "../lib/clock";
import type { WaitingReason } from "../model/pod-setup";
import { RETRY_MS } from "../model/policy";
import { type PodRecord, type StepFailure, withContainer } from "../model/record";

const MAX_PULL_BACKOFF_MS = 300 * SECOND;

/** A failed pull shows as ErrImagePull for this long, and then as ImagePullBackOff. */
export const PULL_ERROR_SHOWN_MS = 3 * SECOND;

/** Records one more failure of a step. Only pulls back off exponentially, because they put load on a registry. */
export function nextStepFailure(
  last: StepFailure | undefined,
  step: StepFailure["step"],
  waitingReason: WaitingReason,
  now: number,
): StepFailure {
  const { reason, message } = waitingReason;
  const failures = (last?.step === step ? last.failures : 0) + 1;
  const delayMs = reason === "ErrImagePull" ? backoffMs(failures, RETRY_MS, MAX_PULL_BACKOFF_MS) : RETRY_MS;
  return { step, reason, message, at: now, failures, retryAt: now + delayMs };
}

/** Forgets the failures of some steps, so that they are tried again at once. */
export function clearStepFailures(record: PodRecord, steps: StepFailure["step"][]): PodRecord {
  return Object.entries(record.containers)
    .filter(([, { stepFailure }]) => stepFailure && steps.includes(stepFailure.step))
    .reduce<PodRecord>(
      (cleared, [name]) => withContainer(cleared, name, { stepFailure: undefined }),
      steps.includes("launch") ? { ...record, sandboxFailure: undefined } : record,
    );
}
