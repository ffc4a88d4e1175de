import { replicaOf } from "../manifests/workload-pods";
import type { Pod } from "../model/pod";
import type { PodRecord } from "../model/record";
import type { WorkloadState } from "../model/workload";
import { type ControllerInput, uidOf, type WantedPod } from "./controller";
import { generationOf, sameContent, withGeneration } from "./generation";

/** A Slot is one pod name of a workload, such as `web-2`, with the old and new pods that have that name. */
export interface Slot {
  name: string;
  /** This pod should run under the name in the end. */
  desired: Pod;
  /** This is the record of `desired`, once that pod has been created. It may still be waiting for `old` to stop. */
  updated?: PodRecord;
  /** This pod has another version, or `restart` has named it, so it is still to be replaced. */
  old?: PodRecord;
  /** These pods are being deleted. */
  terminating: PodRecord[];
}

/**
 * slotOf sorts the `records` of one name into a Slot. A pod that is in `restarts` is old, though its spec is the same.
 */
export function slotOf(desired: Pod, records: PodRecord[], restarts: string[] = []): Slot {
  const equal = records.filter(({ pod }) => sameContent(pod, desired));
  const updated = equal.find((record) => !record.deletion && !restarts.includes(uidOf(record)));
  const restarted = equal.filter((record) => restarts.includes(uidOf(record)));
  const generation = Math.max(-1, ...restarted.map(({ pod }) => generationOf(pod, desired))) + 1;
  const others = records.filter((record) => record !== updated);
  return {
    name: desired.metadata.name,
    desired: updated?.pod ?? withGeneration(desired, generation),
    updated,
    // Once the updated pod has started, it has the name, so any other is already on its way out.
    old: updated && updated.stage !== "waiting" ? undefined : liveRecord(others),
    terminating: records.filter(({ deletion }) => deletion),
  };
}

/** Returns the pod that runs under the name, or else one that waits to start. */
function liveRecord(records: PodRecord[]): PodRecord | undefined {
  const live = records.filter(({ deletion }) => !deletion);
  return live.find(({ stage }) => stage !== "waiting") ?? live[0];
}

/** Returns the pod that has the slot now, which is the old one for as long as there is one. */
export function existingPod({ old, updated }: Slot): PodRecord | undefined {
  return old ?? updated;
}

/** replace asks for the desired pod. The pod manager prepares it, and only then stops the old pod, if there is one. */
export function replace({ desired }: Slot): WantedPod {
  return { pod: desired, upToDate: true };
}

/** keep asks for the slot's old pod to stay. A slot with no old pod gets the desired one. */
export function keep(slot: Slot): WantedPod {
  return slot.old ? { pod: slot.old.pod, upToDate: false } : replace(slot);
}

/** A request to restart a pod is pending until that pod's record has gone. */
export function pendingRestarts({ restarts = [] }: WorkloadState, records: PodRecord[]): string[] | undefined {
  const pending = restarts.filter((uid) => records.some((record) => uidOf(record) === uid));
  return pending.length > 0 ? pending : undefined;
}

/**
 * slotsOf returns a slot for each replica, lowest ordinal first. `surplus` has a slot for each other name that has a
 * pod, highest first: those are surge pods, and pods that a scale-down has left over.
 */
export function slotsOf(
  { template, pods, records, state }: ControllerInput,
  desiredOf: (pod: Pod, existing: PodRecord | undefined, index: number) => Pod = (pod) => pod,
): { slots: Slot[]; surplus: Slot[] } {
  const byName = Map.groupBy(records, ({ pod }) => pod.metadata.name);
  const slots = pods.map((pod, index) => {
    const named = byName.get(pod.metadata.name) ?? [];
    byName.delete(pod.metadata.name);
    return slotOf(desiredOf(pod, liveRecord(named), index), named, state.restarts);
  });
  const surplus = [...byName].map(([name, named]) => slotOf(replicaOf(template, name), named, state.restarts));
  return { slots, surplus: surplus.sort((a, b) => ordinalOf(b.name) - ordinalOf(a.name)) };
}

/** Under OnDelete a pod stays as it is until it is restarted. */
export function desiredOnDelete({ restarts }: WorkloadState, pod: Pod, existing: PodRecord | undefined): Pod {
  return existing && !restarts?.includes(uidOf(existing)) ? existing.pod : pod;
}

export function ordinalOf(podName: string): number {
  return Number(podName.slice(podName.lastIndexOf("-") + 1));
}
