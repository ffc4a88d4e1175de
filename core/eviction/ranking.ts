import { podRequests } from "../admission/requests";
import { ephemeralParts, type PodDiskUsage, totalDiskUsage } from "../model/disk-usage";
import type { EvictionSignal, Gauges, MetThreshold } from "../model/eviction";
import type { Pod } from "../model/pod";
import { formatBytes } from "../model/quantity";
import { priorityOf } from "../podspec/priority";

/** The kubelet's names, in requests and in messages. */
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
  /** Of what the node is short of. */
  used: number;
}

export interface Victim {
  pod: Pod;
  message: string;
}

/** The pod to evict: one that uses more than it requests, then by lowest priority, then by the most over its request. */
export function chooseVictim(met: MetThreshold, candidates: Candidate[]): Victim | undefined {
  const resource = RESOURCE_OF[met.signal];
  const requestable = resource === "memory" || resource === "ephemeral-storage";
  const [first] = candidates
    .map(({ pod, used }) => {
      const requested = podRequests(pod).get(resource) ?? 0;
      return { pod, used, requested, exceeds: !requestable || used > requested };
    })
    .sort(
      (a, b) =>
        Number(b.exceeds) - Number(a.exceeds) ||
        priorityOf(a.pod) - priorityOf(b.pod) ||
        b.used - b.requested - (a.used - a.requested),
    );
  if (!first) return undefined;
  const amount = requestable ? formatBytes : String;
  const shortage = `Threshold quantity: ${amount(met.threshold)}, available: ${amount(met.available)}. `;
  const share = `The pod was using ${amount(first.used)}${requestable ? `, request is ${amount(first.requested)}` : ""}. `;
  return { pod: first.pod, message: `The node was low on resource: ${resource}. ${shortage}${share}` };
}

/** What a pod has on the file system that is short, in bytes or inodes. */
export function diskShare({ signal, disk }: MetThreshold, gauges: Gauges, usage: PodDiskUsage): number {
  const parts = ephemeralParts(usage);
  const there = (["nodefs", "imagefs"] as const).filter(
    (name) => gauges[`${name}.available`]?.disk?.device === disk?.device,
  );
  const { usedBytes, inodesUsed } = totalDiskUsage(there.flatMap((name) => parts[name]));
  return RESOURCE_OF[signal] === "inodes" ? inodesUsed : usedBytes;
}
