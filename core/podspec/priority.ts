import type { Pod } from "../model/pod";

const SYSTEM_CRITICAL = 2_000_000_000;

/** Every cluster has these two priority classes. */
const SYSTEM_CLASSES = new Map([
  ["system-cluster-critical", SYSTEM_CRITICAL],
  ["system-node-critical", SYSTEM_CRITICAL + 1000],
]);

/** An API server fills in the number. A manifest may have only the class. */
export function priorityOf({ spec }: Pod): number {
  return spec.priority ?? SYSTEM_CLASSES.get(spec.priorityClassName ?? "") ?? 0;
}

export function isCritical(pod: Pod): boolean {
  return priorityOf(pod) >= SYSTEM_CRITICAL;
}

export function isNodeCritical({ spec }: Pod): boolean {
  return spec.priorityClassName === "system-node-critical";
}
