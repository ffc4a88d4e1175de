import { statefulReplicaOf } from "../manifests/workload-pods";
import type { Pod } from "../model/pod";
import { hasStopped } from "../model/record";
import { type ReplicatedWorkload, strategyOf } from "../model/workload";
import type { ControllerInput, ControllerResult, WantedPod } from "./controller";
import { followRollout, type RolloutView } from "./rollout";
import { desiredOnDelete, existingPod, keep, ordinalOf, replace, type Slot, slotsOf } from "./slots";

/**
 * reconcileStatefulSet replaces one pod at a time, from the highest ordinal down to `partition`, and has no surge pods.
 * Under OrderedReady it also creates a pod only when all lower ones are available, and removes pods one at a time.
 *
 * Example: 3 replicas, OrderedReady and partition 1. The template changes.
 *
 *   What has happened        db-0   db-1   db-2            Decision
 *   The edit                 old    old    old             All are available: replace db-2
 *   db-2 starts              old    old    new, starting   Wait. A bad version gets no further than this
 *   db-2 is available        old    old    new             Replace db-1
 *   db-1 is available        old    new    new             The rollout has ended: db-0 is below the partition
 *
 * If db-1 were down at the edit, it would be replaced first, and db-2 only once the new db-1 was available.
 */
export function reconcileStatefulSet(workload: ReplicatedWorkload, input: ControllerInput): ControllerResult {
  const { type: strategy, partition = 0 } = strategyOf(workload);
  const current = input.state.currentVersion ?? firstVersion(input);
  const { slots, surplus } = slotsOf(input, (pod, existing, index) => {
    if (strategy === "OnDelete") return desiredOnDelete(input.state, pod, existing);
    if (index >= partition) return pod;
    return existing?.pod ?? statefulReplicaOf(workload, current, pod.metadata.name, ordinalOf(pod.metadata.name));
  });
  const ordered = workload.spec.podManagementPolicy !== "Parallel";
  const result = followRollout(workload, input, slots, (view) => {
    const replaced = new Set(strategy === "OnDelete" || view.awaitsOldWriters ? slots : nextToUpdate(view, surplus));
    const firstUnavailable = slots.findIndex((slot) => !view.isAvailable(existingPod(slot)));
    const mayStart = (index: number): boolean => !ordered || (index <= firstUnavailable && !input.unobserved);
    const present = slots.filter((slot, index) => existingPod(slot) || mayStart(index));
    const pods = present.map((slot) => (replaced.has(slot) ? replace(slot) : keep(slot)));
    return { pods: [...pods, ...(ordered ? awaitingRemoval(surplus) : [])] };
  });
  // The template becomes the current version once every replica has it and is available.
  const { replicas, upToDate, available } = result.status;
  const currentVersion = upToDate === replicas && available >= replicas ? input.template : current;
  return { ...result, state: { ...result.state, currentVersion } };
}

/** With no version stored, that of the lowest pod is the current one. */
function firstVersion({ template, records }: ControllerInput): Pod {
  const pods = records.filter(({ deletion }) => !deletion).map(({ pod }) => pod);
  return pods.sort((a, b) => ordinalOf(a.metadata.name) - ordinalOf(b.metadata.name))[0] ?? template;
}

/** Returns the slots whose old pod is replaced now. The first rule that applies decides. */
function nextToUpdate({ slots, halted, isAvailable, isNew, isFreeToReplace }: RolloutView, surplus: Slot[]): Slot[] {
  const outdated = slots.filter(({ old }) => old);
  const free = outdated.filter(isFreeToReplace);
  const awaitsNewPod = slots.some(({ old, updated }) => !old && updated && isNew(updated) && !isAvailable(updated));
  if (free.length > 0 || halted || awaitsNewPod) return free;
  // The lowest unavailable pod goes first, because the higher ones may be down only for lack of it.
  const down = outdated.find(({ old }) => !isAvailable(old));
  if (down) return [down];
  // An available pod goes only when all replicas are available and a scale-down has finished.
  return surplus.length === 0 && slots.every((slot) => isAvailable(existingPod(slot))) ? outdated.slice(-1) : [];
}

/** Returns the surplus pods that keep running for now. The highest is left out, and the next once that has stopped. */
function awaitingRemoval(surplus: Slot[]): WantedPod[] {
  return surplus
    .filter((slot) => existingPod(slot) || !slot.terminating.every(hasStopped))
    .slice(1)
    .flatMap((slot) => existingPod(slot) ?? [])
    .map(({ pod }) => ({ pod, upToDate: false }));
}
