import type { Resources } from "../model/container-config";
import type { NodeFacts } from "../model/node";
import { allContainers, type Container, type Pod, peakOf, requestsOf, roleOf } from "../model/pod";
import { parseQuantity } from "../model/quantity";
import { isNodeCritical } from "./priority";
import { effectiveLimitOf, hasPodResources, limitOf, podRequestOf, qosClassOf, requestOf } from "./qos";

// The kernel sets these bounds.
const MIN_CPU_SHARES = 2;
const MAX_CPU_SHARES = 262_144;
const MIN_CPU_LIMIT_MILLIS = 10;

/**
 * Converts cores to millicores, rounded up as Kubernetes does. Floating-point error is not rounded up: 2.007 gives
 * 2007.
 */
export function millis(cores: number): number {
  return Math.ceil(Number((cores * 1000).toFixed(6)));
}

export function resourcesOf(pod: Pod, container: Container, node: NodeFacts): Resources {
  const cpuLimit = effectiveLimitOf(pod, container, "cpu");
  const cpuRequest = "cpu" in requestsOf(container) ? requestOf(container, "cpu") : cpuLimit;
  const limits = inKernelUnits(cpuRequest, cpuLimit, effectiveLimitOf(pod, container, "memory"));
  return { ...limits, oomScoreAdjust: oomScoreAdjust(pod, container, node) };
}

/**
 * Returns the limits of the pod as a whole. Unless it sets one, it has one only where each container has. `sizesOf` may give
 * a container several sizes, of which the largest counts.
 */
export function podResourcesOf(pod: Pod, sizesOf = (container: Container): Container[] => [container]): Resources {
  const total = (resource: string, own: number, amountOf: (container: Container) => number): number => {
    const peak = own || peakOf(pod, (container) => Math.max(...sizesOf(container).map(amountOf)));
    return Number.isFinite(peak) ? peak + (parseQuantity(pod.spec.overhead?.[resource] ?? "0") ?? 0) : 0;
  };
  const limit = (resource: string): number =>
    total(resource, limitOf(pod.spec, resource), (one) => limitOf(one, resource) || Infinity);
  return inKernelUnits(
    total("cpu", hasPodResources(pod) ? podRequestOf(pod, "cpu") : 0, (one) => requestOf(one, "cpu")),
    limit("cpu"),
    limit("memory"),
  );
}

/** A limit of 0 is none. */
function inKernelUnits(cpuRequest: number, cpuLimit: number, memoryLimit: number): Resources {
  return {
    cpuShares: clamp(Math.floor((millis(cpuRequest) * 1024) / 1000), MIN_CPU_SHARES, MAX_CPU_SHARES),
    cpuLimitMillis: cpuLimit > 0 ? Math.max(millis(cpuLimit), MIN_CPU_LIMIT_MILLIS) : undefined,
    memoryLimitBytes: Math.ceil(memoryLimit) || undefined,
  };
}

function oomScoreAdjust(pod: Pod, container: Container, node: NodeFacts): number {
  switch (isNodeCritical(pod) ? "Guaranteed" : qosClassOf(pod)) {
    case "Guaranteed":
      // The runtime drops a negative score if the engine is not allowed to set one.
      return -997;
    case "BestEffort":
      return 1000;
    case "Burstable": {
      // A sidecar is not killed before the app that needs it.
      const apps = roleOf(pod, container) === "sidecar" ? pod.spec.containers : [container];
      const request = Math.max(
        requestOf(container, "memory"),
        Math.min(...apps.map((app) => requestOf(app, "memory"))),
      );
      // The containers have equal parts of what only the pod requests.
      const unclaimed = podRequestOf(pod, "memory") - peakOf(pod, (one) => requestOf(one, "memory"));
      const part = Math.floor(unclaimed / allContainers(pod).length);
      return clamp(1000 - Math.floor((1000 * (request + part)) / Math.max(1, node.memoryBytes)), 3, 999);
    }
  }
}

/** Returns the most memory that the pod's containers can use at one time, or undefined if nothing limits it. */
export function podMemoryLimit(pod: Pod): number | undefined {
  const peak =
    limitOf(pod.spec, "memory") || peakOf(pod, (container) => limitOf(container, "memory") || Number.POSITIVE_INFINITY);
  return Number.isFinite(peak) ? peak : undefined;
}

function clamp(value: number, least: number, most: number): number {
  return Math.min(Math.max(value, least), most);
}
