import { EVICTED, type PressureType } from "../model/eviction";
import { type Pod, WORKLOAD_ANNOTATION } from "../model/pod";
import type { WaitingReason } from "../model/pod-setup";
import type { DesiredPod } from "../model/record";
import { traitsOf } from "../model/source-traits";
import { isCritical } from "../podspec/priority";
import { qosClassOf } from "../podspec/qos";

const MEMORY_TAINT = "node.kubernetes.io/memory-pressure";

/** A Pod that a manifest declares by itself is the kubelet's static pod: critical, since nothing would replace it. */
export function isEvictable(desired: Pick<DesiredPod, "pod" | "source">): boolean {
  const isStatic = traitsOf(desired).local && desired.pod.metadata.annotations?.[WORKLOAD_ANNOTATION] === undefined;
  return !isStatic && !isCritical(desired.pod);
}

/** Why a node that is evicting pods does not take this one. */
export function checkPressure(desired: DesiredPod, evicting: PressureType[] = []): WaitingReason | undefined {
  const [first] = evicting;
  if (!first || !isEvictable(desired)) return undefined;
  // It has no other node to go to, and may be the very pod that was evicted.
  if (!traitsOf(desired).scheduled) {
    const message = `the node is under ${evicting.join(" and ")}. The pod starts when that ends: see podwright status --node`;
    return { reason: first, message };
  }
  if (evicting.every((type) => type === "MemoryPressure") && bearsMemoryPressure(desired.pod)) return undefined;
  return { reason: EVICTED, message: `The node had condition: [${evicting.join(" ")}]. ` };
}

function bearsMemoryPressure(pod: Pod): boolean {
  const tolerates = pod.spec.tolerations?.some(
    ({ key, operator, value, effect }) =>
      (!key || key === MEMORY_TAINT) && (operator === "Exists" || !value) && (!effect || effect === "NoSchedule"),
  );
  return qosClassOf(pod) !== "BestEffort" || tolerates === true;
}
