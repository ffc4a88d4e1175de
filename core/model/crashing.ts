import { MINUTE, SECOND } from "../lib/clock";
import { containerStatusNamed, type Pod } from "./pod";

/** A container whose last run was shorter than this will probably end again soon. */
const SHORT_RUN_MS = MINUTE;
/** The container counts as recovered once its present run has outlasted the last one by this much. */
const RECOVERED_AFTER_MS = 10 * SECOND;

/** Tells whether a container that runs now is only between two crashes. */
export function keepsEnding(pod: Pod, container: string, now: number): boolean {
  const { state, lastState } = containerStatusNamed(pod, container) ?? {};
  const { startedAt = "", finishedAt = "" } = lastState?.terminated ?? {};
  const lastRunMs = Date.parse(finishedAt) - Date.parse(startedAt);
  const thisRunMs = now - Date.parse(state?.running?.startedAt ?? "");
  return lastRunMs < SHORT_RUN_MS && thisRunMs < lastRunMs + RECOVERED_AFTER_MS;
}
