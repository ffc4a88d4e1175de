import type { Pod } from "../model/pod";
import type { Refusal } from "../model/record";
import { isCritical, priorityOf } from "../podspec/priority";
import { type QosClass, qosClassOf } from "../podspec/qos";
import { checkFit, type NodeCapacity } from "./admit";
import { type Amounts, podRequests, type Shortage, shortagesOf, totalRequest } from "./requests";

const SPARED_FIRST: QosClass[] = ["Guaranteed", "Burstable", "BestEffort"];

export const PREEMPTED = {
  reason: "Preempting",
  message: "Preempted in order to admit critical pod",
  disruption: "Pod was preempted by Kubelet to accommodate a critical pod.",
};

/**
 * For a critical pod that lacks nothing but resources: it waits while others make room. `capacity` leaves out the pods
 * that are stopping already.
 */
export function preemption(pod: Pod, capacity: NodeCapacity, preemptible: Pod[]): Refusal | undefined {
  if (!isCritical(pod) || checkFit(pod, { ...capacity, allocatable: new Map() })) return undefined;
  const victims = victimsOf(pod, shortagesOf(pod, capacity.admitted, capacity.allocatable), preemptible);
  if (!victims) return undefined;
  return {
    reason: "WaitingForPreemption",
    message: "The pod is critical, and starts once the pods that make room for it have stopped",
    waits: true,
    preempts: victims.map(({ metadata }) => metadata.uid),
  };
}

/** As the kubelet chooses: as few Guaranteed pods as will do, then as few Burstable ones. Undefined if none will do. */
function victimsOf(pod: Pod, shortages: Shortage[], running: Pod[]): Pod[] | undefined {
  const needed = new Map(shortages.map((short) => [short.resource, short.used + short.requested - short.capacity]));
  let candidates = running.filter((other) => priorityOf(other) < priorityOf(pod));
  if (without(needed, candidates).size > 0) return undefined;
  const victims: Pod[] = [];
  for (const qosClass of SPARED_FIRST) {
    const ofClass = candidates.filter((other) => qosClassOf(other) === qosClass);
    candidates = candidates.filter((other) => qosClassOf(other) !== qosClass);
    victims.push(...closestCover(without(needed, [...victims, ...candidates]), ofClass));
  }
  return victims;
}

/** What is still needed once these pods are gone. */
function without(needed: Amounts, pods: Pod[]): Amounts {
  const left = [...needed].map(([resource, amount]) => [resource, amount - totalRequest(pods, resource)] as const);
  return new Map(left.filter(([, amount]) => amount > 0));
}

/** Takes the pod that leaves the least of the need, and of equals the smallest, until nothing is left. */
function closestCover(needed: Amounts, pods: Pod[]): Pod[] {
  if (needed.size === 0) return [];
  const distance = (pod: Pod): number =>
    [...without(needed, [pod])].reduce((sum, [resource, left]) => sum + (left / (needed.get(resource) ?? 1)) ** 2, 0);
  const more = (resource: string, a: Pod, b: Pod): number =>
    (podRequests(a).get(resource) ?? 0) - (podRequests(b).get(resource) ?? 0);
  const [best, ...rest] = pods.toSorted(
    (a, b) => distance(a) - distance(b) || more("memory", a, b) || more("cpu", a, b),
  );
  return best ? [best, ...closestCover(without(needed, [best]), rest)] : [];
}
