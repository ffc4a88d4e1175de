import { replicaOf } from "../manifests/workload-pods";
import type { Pod } from "../model/pod";
import { holdsName } from "../model/record";
import type { ReplicatedWorkload } from "../model/workload";
import type { ControllerInput, ControllerResult } from "./controller";
import { sameContent } from "./generation";
import { followRollout, type RolloutView, type Step } from "./rollout";
import { goalOnDelete, holderOf, keep, replace, type Slot, slotOf, slotsOf } from "./slots";
import { rollingLimits } from "./strategy";

/** For a Deployment, a ReplicaSet or a DaemonSet. */
export function reconcileDeployment(workload: ReplicatedWorkload, input: ControllerInput): ControllerResult {
  const { strategy, paused } = workload.spec;
  const { slots, extras } = slotsOf(input, (pod, incumbent) =>
    strategy === "OnDelete" ? goalOnDelete(input.state, pod, incumbent) : pod,
  );
  return followRollout(workload, input, slots, (view) => {
    if (paused) return pause(view, extras);
    if (!view.replacing || strategy === "OnDelete") return { pods: slots.map(replace) };
    return strategy === "Recreate" ? recreate(view, input) : rollingUpdate(workload, input, view, extras);
  });
}

/** Scaling goes on, with the version that runs. */
function pause({ slots, replacing }: RolloutView, extras: Slot[]): Step {
  const surge = replacing ? extras.filter(({ old, current }) => current && !old) : [];
  const running = slots.find(({ old }) => old)?.old ?? slots.map(holderOf).find(Boolean);
  return running ? keepAll([...slots, ...surge], running.pod) : { pods: [] };
}

/** A name that has no pod gets a copy of `model`. */
function keepAll(slots: Slot[], model: Pod): Step {
  const copies = new Map(slots.filter((slot) => !holderOf(slot)).map((slot) => [slot, replicaOf(model, slot.name)]));
  const pods = slots.map((slot) => {
    const pod = copies.get(slot);
    return pod ? { pod, upToDate: sameContent(pod, slot.next) } : keep(slot);
  });
  return { pods, proven: [...copies.values()] };
}

/** The new pods fetch what they need while the old ones run, and start when the last of those has stopped. */
function recreate({ slots }: RolloutView, { records }: ControllerInput): Step {
  const current = new Set(slots.map((slot) => slot.current));
  const deferred = records.some((record) => holdsName(record) && !current.has(record));
  return { pods: slots.map((slot) => ({ ...replace(slot), deferred })) };
}

/**
 * Surge pods start on the next free ordinals, and the others are replaced in place, so the names end as they began.
 * The choice is made anew each time: an old pod whose successor is still pulling is kept if it has become needed.
 */
function rollingUpdate(workload: ReplicatedWorkload, input: ControllerInput, view: RolloutView, extras: Slot[]): Step {
  const { slots, held, isAvailable, isExpendable } = view;
  const outdated = slots.filter(({ old }) => old);
  const versions = [...input.pods.slice(0, 1), ...outdated.flatMap(({ old }) => old?.pod ?? [])];
  const { maxSurge, maxUnavailable } = rollingLimits(workload, slots.length, versions);
  const surge = surgeSlots(workload, input, extras, maxSurge).filter(
    (slot, index) => holderOf(slot) || index < outdated.length,
  );
  const serves = (slot: Slot): boolean => isAvailable(holderOf(slot));
  const beyond = extras.filter((slot) => holderOf(slot) && !surge.includes(slot));
  const minAvailable = slots.length - maxUnavailable;
  let spare = [...slots, ...surge, ...beyond].filter(serves).length - minAvailable;

  const lingering = beyond.filter((slot) => {
    const goes = !serves(slot) || (!input.unobserved && spare > 0);
    if (goes && serves(slot)) spare--;
    return !goes;
  });

  // An old pod that is not ready may be again, as after a reboot. So it too goes only for a new pod that is available.
  const candidates = outdated.length > 0 ? [...slots, ...surge].filter(({ old }) => old).reverse() : [];
  const chosen = new Set(candidates.filter(isExpendable));
  const counted = [...slots, ...surge, ...lingering].filter((slot) => !chosen.has(slot) && (slot.old || serves(slot)));
  let budget = held ? 0 : counted.length - minAvailable;
  const urgency = (slot: Slot): number => (!serves(slot) ? 2 : slot.current ? 1 : 0);
  for (const slot of candidates.toSorted((a, b) => urgency(b) - urgency(a))) {
    if (chosen.has(slot) || budget <= 0 || (serves(slot) && spare <= 0)) continue;
    chosen.add(slot);
    budget--;
    if (serves(slot)) spare--;
  }

  // Scaling up beside a version that fails must add pods that work.
  const good = view.failing ? outdated.find(serves)?.old : undefined;
  const staying = slots.filter((slot) => !chosen.has(slot));
  const kept: Step = good ? keepAll(staying, good.pod) : { pods: staying.map(keep) };
  const others = [...surge, ...lingering].filter((slot) => !chosen.has(slot));
  return { ...kept, pods: [...kept.pods, ...others.map(keep), ...[...chosen].map(replace)] };
}

function surgeSlots(
  { metadata }: ReplicatedWorkload,
  { pods, isTaken }: ControllerInput,
  extras: Slot[],
  count: number,
): Slot[] {
  const [model] = pods;
  const own = new Set(pods.map((pod) => pod.metadata.name));
  const used = new Map(extras.map((slot) => [slot.name, slot]));
  const surge: Slot[] = [];
  for (let ordinal = pods.length; model && surge.length < count; ordinal++) {
    const name = `${metadata.name}-${ordinal}`;
    if (!own.has(name) && !isTaken(name)) surge.push(used.get(name) ?? slotOf(replicaOf(model, name), []));
  }
  return surge;
}
