import { podRequests } from "../admission/requests";
import { ephemeralParts, type PodDiskUsage, totalDiskUsage } from "../model/disk-usage";
import type { EvictionSignal, Gauges, MetThreshold } from "../model/eviction";
import type { Pod } from "../model/pod";
import { formatBytes } from "../model/quantity";
import { priorityOf } from "../podspec/priority";

/** These are the kubelet's resource names, in requests and in messages. */
export const RESOURCE_OF: Record<EvictionSignal, string> = {
  "memory.available": "memory",
  "nodefs.available": "ephemeral-storage",
  "nodefs.inodesFree": "inodes",
  "imagefs.available": "ephemeral-storage",
  "imagefs.inodesFree": "inodes",
  "pid.available": "pids",
};

export interface Candidate {
  pod: Pod;
  /** The pod uses this much of what the node is short of. It is undefined if it cannot be measured. */
  used: number | undefined;
}

export interface Victim {
  pod: Pod;
  message: string;
}

/**
 * Chooses the pod to evict: one that cannot be measured, then one that uses more than it requests, then by lowest
 * priority, then by the most over its request. For process IDs, priority comes before all else.
 */
export function chooseVictim(met: MetThreshold, candidates: Candidate[]): Victim | undefined {
  const resource = RESOURCE_OF[met.signal];
  const requestable = resource === "memory" || resource === "ephemeral-storage";
  const [first] = candidates
    .map(({ pod, used }) => {
      const requested = podRequests(pod).get(resource) ?? 0;
      const over = (used ?? 0) - requested;
      return { pod, used, requested, over, unmeasured: used === undefined, exceeds: !requestable || over > 0 };
    })
    .sort((a, b) => {
      const byPriority = priorityOf(a.pod) - priorityOf(b.pod);
      if (resource === "pids" && byPriority !== 0) return byPriority;
      if (a.unmeasured || b.unmeasured) return Number(b.unmeasured) - Number(a.unmeasured) || byPriority;
      return Number(b.exceeds) - Number(a.exceeds) || byPriority || b.over - a.over;
    });
  if (!first) return undefined;
  const amount = requestable ? formatBytes : String;
  const shortage = `Threshold quantity: ${amount(met.threshold)}, available: ${amount(met.available)}. `;
  const share =
    first.used === undefined
      ? "What the pod was using could not be measured. "
      : `The pod was using ${amount(first.used)}${requestable ? `, request is ${amount(first.requested)}` : ""}. `;
  return { pod: first.pod, message: `The node was low on resource: ${resource}. ${shortage}${share}` };
}

/** Returns what a pod has on the file system that is short, in bytes or inodes. */
export function diskShare({ signal, disk }: MetThreshold, gauges: Gauges, usage: PodDiskUsage): number {
  const parts = ephemeralParts(usage);
  const there = (["nodefs", "imagefs"] as const).filter(
    (name) => gauges[`${name}.available`]?.disk?.device === disk?.device,
  );
  const { usedBytes, inodesUsed } = totalDiskUsage(there.flatMap((name) => parts[name]));
  return RESOURCE_OF[signal] === "inodes" ? inodesUsed : usedBytes;
}
