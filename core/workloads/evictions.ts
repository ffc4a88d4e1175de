import { isEvicted } from "../model/eviction";
import type { PodRecord } from "../model/record";
import { type ControllerInput, type ControllerResult, podSummaries, uidOf } from "./controller";
import { afterFailure } from "./generation";

/**
 * replacingEvicted runs a controller, and swaps each evicted pod in its result for a copy with a new UID. The
 * controller only sees a pod that is not Ready. So an eviction starts no rollout, and the pod comes back in the version
 * that it had, even while a rollout is paused.
 */
export function replacingEvicted(
  input: ControllerInput,
  controller: (input: ControllerInput) => ControllerResult,
): ControllerResult {
  const evicted = new Set(input.records.filter(isEvicted).map(uidOf));
  if (evicted.size === 0) return controller(input);
  const nameOf = ({ pod }: PodRecord): string => pod.metadata.name;
  const replaced = new Set(input.records.filter((one) => !one.deletion && !isEvicted(one)).map(nameOf));
  const records = input.records.filter((one) => !(isEvicted(one) && replaced.has(nameOf(one))));
  const result = controller({ ...input, records });

  const everAvailable = new Set(result.state.everAvailable);
  const pods = result.pods.map((wanted) => {
    let { pod } = wanted;
    while (evicted.has(pod.metadata.uid)) pod = afterFailure(pod);
    // The copy inherits `everAvailable`. Otherwise a failing rollout would be free to replace it while it starts.
    if (everAvailable.has(uidOf(wanted))) everAvailable.add(pod.metadata.uid);
    return { ...wanted, pod };
  });
  return {
    ...result,
    pods,
    state: { ...result.state, everAvailable: everAvailable.size > 0 ? [...everAvailable] : undefined },
    status: { ...result.status, pods: podSummaries(pods) },
  };
}
