import { flagError } from "../lib/errors";
import type { NodeFacts } from "../model/node";
import type { Policy } from "../model/policy";
import { formatBytes } from "../model/quantity";

const RESOURCES = [
  { field: "cpuMillis", name: "cpu", format: (millis: number): string => `${millis}m` },
  { field: "memoryBytes", name: "memory", format: formatBytes },
  { field: "storageBytes", name: "ephemeral-storage", format: formatBytes },
] as const;

/** Reserving more than there is can only be a slip, and would refuse every pod that has requests. */
export function checkReservations(node: NodeFacts, { system, kube }: Policy["reserved"]): void {
  for (const { field, name, format } of RESOURCES) {
    const reserved = (system[field] ?? 0) + (kube[field] ?? 0);
    if (reserved <= node[field]) continue;
    const figures = `${format(reserved)} of ${name}, and the node has ${format(node[field])}`;
    throw flagError("--system-reserved", `and --kube-reserved come to ${figures}. Reserve less.`, "--kube-reserved");
  }
}
