import type { Pod } from "../model/pod";
import { isCritical, priorityOf } from "../podspec/priority";
import { type QosClass, qosClassOf } from "../podspec/qos";
import { type Amounts, podRequests, type Shortage, totalRequest } from "./requests";

const SPARED_FIRST: QosClass[] = ["Guaranteed", "Burstable", "BestEffort"];

/**
 * The pods to end so that a critical one fits, chosen as the kubelet does: as few Guaranteed ones as will do, then as
 * few Burstable ones. Undefined if the pod may not preempt, or if all that it may end would not be enough.
 */
export function preemptionVictims(pod: Pod, shortages: Shortage[], running: Pod[]): Pod[] | undefined {
  if (!isCritical(pod)) return undefined;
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
