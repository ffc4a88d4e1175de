import { isEvicted } from "../model/eviction";
import { RETRY_MS } from "../model/policy";
import type { PodRecord } from "../model/record";
import { Alarm, type ControllerInput, type ControllerResult, podSummaries, uidOf } from "./controller";
import { afterFailure } from "./generation";

/**
 * replacingEnded runs a controller, and swaps each pod in its result that has ended for a copy with a new UID. A pod
 * ends if it is evicted, or if its containers' own restart policies let it. The controller only sees a pod that is not
 * Ready. So no rollout starts, and the pod comes back in the version that it had, even while a rollout is paused.
 */
export function replacingEnded(
  input: ControllerInput,
  controller: (input: ControllerInput) => ControllerResult,
): ControllerResult {
  if (!input.records.some(({ outcome }) => outcome)) return controller(input);
  const alarm = new Alarm(input.now);
  const ended = new Set(input.records.filter((one) => needsReplacement(one, alarm)).map(uidOf));
  const hasEnded = (record: PodRecord): boolean => ended.has(uidOf(record));
  const nameOf = ({ pod }: PodRecord): string => pod.metadata.name;
  const replaced = new Set(input.records.filter((one) => !one.deletion && !hasEnded(one)).map(nameOf));
  const records = input.records.filter((one) => !(hasEnded(one) && replaced.has(nameOf(one))));
  const result = controller({ ...input, records });

  const everAvailable = new Set(result.state.everAvailable);
  const pods = result.pods.map((wanted) => {
    let { pod } = wanted;
    while (ended.has(pod.metadata.uid)) pod = afterFailure(pod);
    // The copy inherits `everAvailable`. Otherwise a failing rollout would be free to replace it while it starts.
    if (everAvailable.has(uidOf(wanted))) everAvailable.add(pod.metadata.uid);
    return { ...wanted, pod };
  });
  return {
    ...result,
    pods,
    wakeAt: alarm.wakeAt === undefined ? result.wakeAt : Math.min(alarm.wakeAt, result.wakeAt ?? alarm.wakeAt),
    state: { ...result.state, everAvailable: everAvailable.size > 0 ? [...everAvailable] : undefined },
    status: { ...result.status, pods: podSummaries(pods) },
  };
}

/** A pod that ends as soon as it starts must not be replaced in a tight loop. */
function needsReplacement(record: PodRecord, alarm: Alarm): boolean {
  const { outcome, startTime = 0 } = record;
  return isEvicted(record) || (outcome !== undefined && alarm.due(startTime + RETRY_MS));
}
