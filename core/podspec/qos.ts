import { allContainers, type Container, type Pod, requestsOf } from "../model/pod";
import { parseQuantity } from "../model/quantity";

export type QosClass = "Guaranteed" | "Burstable" | "BestEffort";

/** Returns the request in cores or bytes, or 0 when there is none. */
export function requestOf(container: Container, resource: string): number {
  return parseQuantity(requestsOf(container)[resource] ?? 0) ?? 0;
}

/** Returns the limit in cores or bytes, or 0 when there is none. */
export function limitOf({ resources }: Container, resource: string): number {
  return parseQuantity(resources?.limits?.[resource] ?? 0) ?? 0;
}

export function qosClassOf(pod: Pod): QosClass {
  const amounts = allContainers(pod).flatMap((container) =>
    ["cpu", "memory"].map((resource) => ({
      request: requestOf(container, resource),
      limit: limitOf(container, resource),
    })),
  );
  if (amounts.every(({ request, limit }) => request === 0 && limit === 0)) return "BestEffort";
  return amounts.every(({ request, limit }) => limit > 0 && request === limit) ? "Guaranteed" : "Burstable";
}
