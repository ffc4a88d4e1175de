import { allContainers, type Pod, peakOf, requestsOf } from "../model/pod";
import { parseQuantity } from "../model/quantity";
import { hasPodResources, podRequestOf } from "../podspec/qos";
import { millis } from "../podspec/resources";

/** By Kubernetes' names. `cpu` is in thousandths of a core, and the others in whole units. */
export type Amounts = ReadonlyMap<string, number>;

/** A resource of which the node has too little left for a pod. */
export interface Shortage {
  resource: string;
  requested: number;
  used: number;
  capacity: number;
}

// Each admission looks at every other pod.
const known = new WeakMap<Pod, Amounts>();

/** What a pod takes of the node at its peak. */
export function podRequests(pod: Pod): Amounts {
  const cached = known.get(pod);
  if (cached) return cached;
  const named = allContainers(pod).flatMap((container) => Object.keys(requestsOf(container)));
  const peak = new Map([["pods", 1]]);
  for (const resource of new Set(["cpu", "memory", ...named]))
    peak.set(
      resource,
      peakOf(pod, (container) => amountsOf(requestsOf(container)).get(resource) ?? 0),
    );
  if (hasPodResources(pod))
    peak.set("cpu", millis(podRequestOf(pod, "cpu"))).set("memory", Math.ceil(podRequestOf(pod, "memory")));
  // Only a RuntimeClass gives a pod an overhead.
  for (const [resource, amount] of amountsOf((pod.spec.runtimeClassName && pod.spec.overhead) || {}))
    peak.set(resource, (peak.get(resource) ?? 0) + amount);
  known.set(pod, peak);
  return peak;
}

export function amountsOf(quantities: Record<string, string>): Amounts {
  return new Map(
    Object.entries(quantities).map(([resource, quantity]) => {
      const amount = parseQuantity(quantity) ?? 0;
      return [resource, resource === "cpu" ? millis(amount) : Math.ceil(amount)];
    }),
  );
}

export function totalRequest(pods: Pod[], resource: string): number {
  return pods.reduce((sum, pod) => sum + (podRequests(pod).get(resource) ?? 0), 0);
}

/** As on the kubelet, an extended resource that the node does not list is left to the cluster to count. */
export function shortagesOf(pod: Pod, admitted: Pod[], allocatable: Amounts): Shortage[] {
  return [...podRequests(pod)].flatMap(([resource, requested]) => {
    const capacity = allocatable.get(resource) ?? (resource.startsWith("hugepages-") ? 0 : undefined);
    if (requested === 0 || capacity === undefined) return [];
    const used = totalRequest(admitted, resource);
    return used + requested > capacity ? [{ resource, requested, used, capacity }] : [];
  });
}

export function describeShortage({ resource, requested, used, capacity }: Shortage): string {
  return `Node didn't have enough resource: ${resource}, requested: ${requested}, used: ${used}, capacity: ${capacity}`;
}
