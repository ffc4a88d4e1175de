import { isEvicted } from "../model/eviction";
import type { PodRecord } from "../model/record";
import { type ControllerInput, type ControllerResult, listed, uidOf } from "./controller";
import { afterEviction } from "./generation";

/**
 * Wherever a controller wants a pod that was evicted, this wants its next generation. The controller sees one pod that
 * is not ready, so an eviction starts no rollout, and a pod returns in its own version even while one is paused.
 */
export function replacingEvicted(
  input: ControllerInput,
  controller: (input: ControllerInput) => ControllerResult,
): ControllerResult {
  const evicted = new Set(input.records.filter(isEvicted).map(uidOf));
  if (evicted.size === 0) return controller(input);
  const nameOf = ({ pod }: PodRecord): string => pod.metadata.name;
  const succeeded = new Set(input.records.filter((one) => !one.deletion && !isEvicted(one)).map(nameOf));
  const records = input.records.filter((one) => !(isEvicted(one) && succeeded.has(nameOf(one))));
  const result = controller({ ...input, records });

  const proven = new Set(result.state.proven);
  const pods = result.pods.map((wanted) => {
    let { pod } = wanted;
    while (evicted.has(pod.metadata.uid)) pod = afterEviction(pod);
    // Otherwise a rollout that is failing would take its place.
    if (proven.has(uidOf(wanted))) proven.add(pod.metadata.uid);
    return { ...wanted, pod };
  });
  return {
    ...result,
    pods,
    state: { ...result.state, proven: proven.size > 0 ? [...proven] : undefined },
    status: { ...result.status, pods: listed(pods) },
  };
}
