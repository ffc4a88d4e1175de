import { allContainers, type Container, type Pod, peakOf, requestsOf } from "../model/pod";
import { parseQuantity } from "../model/quantity";

export type QosClass = "Guaranteed" | "Burstable" | "BestEffort";

/** These resources decide a pod's QoS class, and may be set for the pod as a whole. */
export const POD_RESOURCES = ["cpu", "memory"];

/** Returns the request in cores or bytes, or 0 when there is none. */
export function requestOf(container: Container, resource: string): number {
  return parseQuantity(requestsOf(container)[resource] ?? 0) ?? 0;
}

/** Returns the limit of a container or of a pod's spec, in cores or bytes, or 0 when there is none. */
export function limitOf({ resources }: Pick<Container, "resources">, resource: string): number {
  return parseQuantity(resources?.limits?.[resource] ?? 0) ?? 0;
}

export function hasPodResources({ spec: { resources } }: Pod): boolean {
  return POD_RESOURCES.some((name) => name in { ...resources?.limits, ...resources?.requests });
}

/** A pod requests what it says, or else what its containers do at their peak, or else its own limit. */
export function podRequestOf(pod: Pod, resource: string): number {
  const own = parseQuantity(pod.spec.resources?.requests?.[resource] ?? "");
  return own ?? (peakOf(pod, (container) => requestOf(container, resource)) || limitOf(pod.spec, resource));
}

/** A container with no limit of its own has its pod's. */
export function effectiveLimitOf(pod: Pod, container: Container, resource: string): number {
  return limitOf(container, resource) || limitOf(pod.spec, resource);
}

export function qosClassOf(pod: Pod): QosClass {
  const amounts = POD_RESOURCES.flatMap((resource) =>
    hasPodResources(pod)
      ? { request: podRequestOf(pod, resource), limit: limitOf(pod.spec, resource) }
      : allContainers(pod).map((one) => ({ request: requestOf(one, resource), limit: limitOf(one, resource) })),
  );
  if (amounts.every(({ request, limit }) => request === 0 && limit === 0)) return "BestEffort";
  return amounts.every(({ request, limit }) => limit > 0 && request === limit) ? "Guaranteed" : "Burstable";
}
