import { hasStopped } from "../model/record";
import type { ReplicatedWorkload } from "../model/workload";
import type { ControllerInput, ControllerResult, WantedPod } from "./controller";
import { followRollout, type RolloutView } from "./rollout";
import { goalOnDelete, holderOf, keep, replace, type Slot, slotsOf } from "./slots";

export function reconcileStatefulSet(workload: ReplicatedWorkload, input: ControllerInput): ControllerResult {
  const { strategy, partition = 0, podManagementPolicy } = workload.spec;
  const { slots, extras } = slotsOf(input, (pod, incumbent, index) => {
    if (strategy === "OnDelete") return goalOnDelete(input.state, pod, incumbent);
    return index < partition && incumbent ? incumbent.pod : pod;
  });
  const ordered = podManagementPolicy !== "Parallel";
  return followRollout(workload, input, slots, (view) => {
    const chosen = new Set(strategy === "OnDelete" ? slots : nextToUpdate(view, extras));
    const firstUnavailable = slots.findIndex((slot) => !view.isAvailable(holderOf(slot)));
    const mayStart = (index: number): boolean => !ordered || (index <= firstUnavailable && !input.unobserved);
    const present = slots.filter((slot, index) => holderOf(slot) || mayStart(index));
    const pods = present.map((slot) => (chosen.has(slot) ? replace(slot) : keep(slot)));
    return { pods: [...pods, ...(ordered ? awaitingRemoval(extras) : [])] };
  });
}

/** One pod at a time from the last, while all others are available. One that is down anyway goes first. */
function nextToUpdate({ slots, held, isAvailable, isNew, isExpendable }: RolloutView, extras: Slot[]): Slot[] {
  const outdated = slots.filter(({ old }) => old);
  const expendable = outdated.filter(isExpendable);
  const unproven = slots.some(({ old, current }) => !old && current && isNew(current) && !isAvailable(current));
  if (expendable.length > 0 || held || unproven) return expendable;
  // The first of them: the later ones may be down only because they need it.
  const down = outdated.find(({ old }) => !isAvailable(old));
  if (down) return [down];
  return extras.length === 0 && slots.every((slot) => isAvailable(holderOf(slot))) ? outdated.slice(-1) : [];
}

/** Scaling down stops the last pod, and the next once that has ended. */
function awaitingRemoval(extras: Slot[]): WantedPod[] {
  return extras
    .filter((slot) => holderOf(slot) || !slot.terminating.every(hasStopped))
    .slice(1)
    .flatMap((slot) => holderOf(slot) ?? [])
    .map(({ pod }) => ({ pod, upToDate: false }));
}
