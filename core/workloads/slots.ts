import { replicaOf } from "../manifests/workload-pods";
import type { Pod } from "../model/pod";
import type { PodRecord } from "../model/record";
import type { WorkloadState } from "../model/workload";
import { type ControllerInput, uidOf, type WantedPod } from "./controller";
import { generationOf, sameContent, withGeneration } from "./generation";

/** One pod name of a workload, and the versions that are under it. */
export interface Slot {
  name: string;
  /** What should come to run here. */
  next: Pod;
  /** The record of `next`. */
  current?: PodRecord;
  /** What has yet to make way for it. */
  old?: PodRecord;
  /** Those that are being deleted. */
  terminating: PodRecord[];
}

/** `records` are those under the goal's name. */
export function slotOf(goal: Pod, records: PodRecord[], restarts: string[] = []): Slot {
  const equal = records.filter(({ pod }) => sameContent(pod, goal));
  const current = equal.find((record) => !record.deletion && !restarts.includes(uidOf(record)));
  const restarted = equal.filter((record) => restarts.includes(uidOf(record)));
  const generation = Math.max(-1, ...restarted.map(({ pod }) => generationOf(pod, goal))) + 1;
  const others = records.filter((record) => record !== current);
  return {
    name: goal.metadata.name,
    next: current?.pod ?? withGeneration(goal, generation),
    current,
    old: current && current.stage !== "waiting" ? undefined : incumbentOf(others),
    terminating: records.filter(({ deletion }) => deletion),
  };
}

/** The version that has the name, or else one that waits for it. */
function incumbentOf(records: PodRecord[]): PodRecord | undefined {
  const live = records.filter(({ deletion }) => !deletion);
  return live.find(({ stage }) => stage !== "waiting") ?? live[0];
}

export function holderOf({ old, current }: Slot): PodRecord | undefined {
  return old ?? current;
}

/** The pod manager prepares the new version, and only then stops the old. */
export function replace({ next }: Slot): WantedPod {
  return { pod: next, upToDate: true };
}

export function keep(slot: Slot): WantedPod {
  return slot.old ? { pod: slot.old.pod, upToDate: false } : replace(slot);
}

/** A request to restart a pod is over when that pod has gone. */
export function pendingRestarts({ restarts = [] }: WorkloadState, records: PodRecord[]): string[] | undefined {
  const pending = restarts.filter((uid) => records.some((record) => uidOf(record) === uid));
  return pending.length > 0 ? pending : undefined;
}

/** A slot for each pod of the manifest, in order, and one for each other name that has a pod, highest first. */
export function slotsOf(
  { pods, records, state }: ControllerInput,
  goalOf: (pod: Pod, incumbent: PodRecord | undefined, index: number) => Pod = (pod) => pod,
): { slots: Slot[]; extras: Slot[] } {
  const byName = Map.groupBy(records, ({ pod }) => pod.metadata.name);
  const slots = pods.map((pod, index) => {
    const named = byName.get(pod.metadata.name) ?? [];
    byName.delete(pod.metadata.name);
    return slotOf(goalOf(pod, incumbentOf(named), index), named, state.restarts);
  });
  const extras = [...byName].flatMap(([name, named]) => {
    const model = pods[0] ?? named[0]?.pod;
    return model ? slotOf(replicaOf(model, name), named, state.restarts) : [];
  });
  return { slots, extras: extras.sort((a, b) => ordinalOf(b.name) - ordinalOf(a.name)) };
}

/** Under OnDelete a pod stays as it is until it is restarted. */
export function goalOnDelete({ restarts }: WorkloadState, pod: Pod, incumbent: PodRecord | undefined): Pod {
  return incumbent && !restarts?.includes(uidOf(incumbent)) ? incumbent.pod : pod;
}

export function ordinalOf(podName: string): number {
  return Number(podName.slice(podName.lastIndexOf("-") + 1));
}
