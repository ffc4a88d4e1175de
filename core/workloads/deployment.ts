import { replicaOf } from "../manifests/workload-pods";
import type { Pod } from "../model/pod";
import { holdsName } from "../model/record";
import { type ReplicatedWorkload, strategyOf } from "../model/workload";
import type { ControllerInput, ControllerResult } from "./controller";
import { sameContent } from "./generation";
import { isServing } from "./pod-health";
import { followRollout, type RolloutView, type Step } from "./rollout";
import { desiredOnDelete, existingPod, keep, replace, type Slot, slotOf, slotsOf } from "./slots";
import { rollingLimits } from "./strategy";

/** reconcileDeployment is the controller of Deployments, ReplicaSets and DaemonSets. */
export function reconcileDeployment(workload: ReplicatedWorkload, input: ControllerInput): ControllerResult {
  const strategy = strategyOf(workload).type;
  const { slots, surplus } = slotsOf(input, (pod, existing) =>
    strategy === "OnDelete" ? desiredOnDelete(input.state, pod, existing) : pod,
  );
  const currentVersion = workload.spec.paused ? pausedVersion(input, slots, surplus) : input.template;
  const result = followRollout(workload, input, slots, (view) => {
    if (workload.spec.paused) return pause(view, surplus, currentVersion);
    // No surplus pod is wanted here. That is how a plain scale-down happens, and how surge pods go after a rollout.
    if (!view.replacing || strategy === "OnDelete") return { pods: slots.map(replace) };
    return strategy === "Recreate" || view.awaitsOldWriters
      ? recreate(view, input)
      : rollingUpdate(workload, input, view, surplus);
  });
  return { ...result, state: { ...result.state, currentVersion } };
}

/** Returns the version that runs, or else the one that ran last. A Deployment that was created paused has none. */
function pausedVersion({ state }: ControllerInput, slots: Slot[], surplus: Slot[]): Pod | undefined {
  const all = [...slots, ...surplus.toReversed()];
  const running = slots.find(({ old }) => old)?.old ?? all.map(existingPod).find(Boolean);
  return running?.pod ?? state.currentVersion;
}

/** A paused Deployment replaces no pod and keeps its surge pods. It still scales, with the version that runs. */
function pause({ slots, replacing }: RolloutView, surplus: Slot[], version: Pod | undefined): Step {
  const surge = replacing ? surplus.filter(({ old, updated }) => updated && !old) : [];
  return version ? keepAndFill([...slots, ...surge], version) : { pods: [] };
}

/** Keeps the pod in each slot, and fills each empty slot with a copy of `model`. */
function keepAndFill(slots: Slot[], model: Pod): Step {
  const copies = new Map(slots.filter((slot) => !existingPod(slot)).map((slot) => [slot, replicaOf(model, slot.name)]));
  const pods = slots.map((slot) => {
    const pod = copies.get(slot);
    return pod ? { pod, upToDate: sameContent(pod, slot.desired) } : keep(slot);
  });
  return { pods, copies: [...copies.values()] };
}

/**
 * Recreate replaces all pods at once. The new ones pull their images first, and start when no old pod runs any more.
 */
function recreate({ slots }: RolloutView, { records }: ControllerInput): Step {
  const updated = new Set(slots.map((slot) => slot.updated));
  const deferred = records.some((record) => holdsName(record) && !updated.has(record));
  return { pods: slots.map((slot) => ({ ...replace(slot), deferred })) };
}

/**
 * rollingUpdate starts up to maxSurge new pods on the next free ordinals, and replaces the old pods under their own
 * names while at least `minAvailable = replicas - maxUnavailable` pods stay available. The surge pods go at the end, so
 * the names end as they began.
 *
 * Example: 4 replicas, maxSurge 1 and maxUnavailable 1, so minAvailable is 3. The template changes.
 *
 *   What has happened            Available          Above 3   Decision
 *   The edit                     old 0 1 2 3        1         Start the surge pod web-4, and replace web-3
 *   web-3 and web-4 start        old 0 1 2          0         Wait. A bad version gets no further than this
 *   web-4 is available           old 0 1 2, new 4   1         Replace web-2
 *   web-2, web-3 are available   old 0 1, new 2-4   2         Replace web-1 and web-0
 *   web-0, web-1 are available   new 0-4                      The rollout has ended: stop web-4
 *
 * Each reconcile chooses afresh. If web-0 fails in the third row while the new web-2 is still pulling its image, the
 * old web-2 is needed again and stays, and web-0 is replaced instead.
 */
function rollingUpdate(workload: ReplicatedWorkload, input: ControllerInput, view: RolloutView, surplus: Slot[]): Step {
  const { slots } = view;
  const outdated = slots.filter(({ old }) => old);
  const versions = [input.template, ...outdated.flatMap(({ old }) => old?.pod ?? [])];
  const { maxSurge, maxUnavailable } = rollingLimits(workload, slots.length, versions, input.claims);
  const minAvailable = slots.length - maxUnavailable;

  // A surge pod that exists stays, but no more are started than there are old pods to replace.
  const surge = surgeSlots(input, surplus, maxSurge).filter(
    (slot, index) => existingPod(slot) || index < outdated.length,
  );
  const needed = surplusStillNeeded(input, view, surge, surplus, minAvailable);
  const replaced = outdated.length > 0 ? chooseOldPods(view, surge, needed, minAvailable) : new Set<Slot>();

  // Scaling up while the new version fails adds pods of an old version that works.
  const working = view.failing ? outdated.find(({ old }) => view.isAvailable(old))?.old : undefined;
  const staying = slots.filter((slot) => !replaced.has(slot));
  const kept: Step = working ? keepAndFill(staying, working.pod) : { pods: staying.map(keep) };
  const others = [...surge, ...needed].filter((slot) => !replaced.has(slot));
  return { ...kept, pods: [...kept.pods, ...others.map(keep), ...[...replaced].map(replace)] };
}

/** Returns `count` slots for surge pods, on the first ordinals after the replicas that no other manifest uses. */
function surgeSlots({ template, pods, isTaken }: ControllerInput, surplus: Slot[], count: number): Slot[] {
  const own = new Set(pods.map((pod) => pod.metadata.name));
  const used = new Map(surplus.map((slot) => [slot.name, slot]));
  const surge: Slot[] = [];
  for (let ordinal = pods.length; surge.length < count; ordinal++) {
    const name = template.metadata.name.replace(/\d+$/, String(ordinal));
    if (!own.has(name) && !isTaken(name)) surge.push(used.get(name) ?? slotOf(replicaOf(template, name), []));
  }
  return surge;
}

/**
 * A scale-down during a rollout leaves pods that are neither replicas nor surge pods. Those that are unavailable stop
 * at once. The others stop from the highest ordinal down, as far as minAvailable allows, and this returns the rest.
 */
function surplusStillNeeded(
  { unobserved }: ControllerInput,
  view: RolloutView,
  surge: Slot[],
  surplus: Slot[],
  minAvailable: number,
): Slot[] {
  const isAvailable = (slot: Slot): boolean => view.isAvailable(existingPod(slot));
  const available = surplus.filter((slot) => !surge.includes(slot) && isAvailable(slot));
  const count = [...view.slots, ...surge].filter(isAvailable).length + available.length;
  // With no pod available, one that has only just become Ready is all that its Service has.
  if (count === 0) return surplus.filter((slot) => !surge.includes(slot) && isReady(slot)).slice(0, 1);
  const aboveMinimum = count - minAvailable;
  return unobserved ? available : available.slice(Math.max(0, aboveMinimum));
}

function isReady(slot: Slot): boolean {
  const record = existingPod(slot);
  return record !== undefined && isServing(record);
}

/**
 * chooseOldPods returns the slots whose old pod is replaced now. Those that are `isFreeToReplace` always are. Of the
 * other old pods, this many may stop:
 *
 *   mayStop = other old pods, available or not + available new pods - minAvailable   (0 while the rollout is halted)
 *
 * The unavailable ones are chosen first, so an available pod stops only if minAvailable still holds afterwards. They use
 * up mayStop too, because they may become Ready again. Otherwise, after a reboot, every old pod would be replaced at
 * once by a version that nobody has seen work.
 */
function chooseOldPods(view: RolloutView, surge: Slot[], surplus: Slot[], minAvailable: number): Set<Slot> {
  const isAvailable = (slot: Slot): boolean => view.isAvailable(existingPod(slot));
  const candidates = [...view.slots, ...surge].filter(({ old }) => old).reverse();
  const chosen = new Set(candidates.filter(view.isFreeToReplace));
  const rest = [...view.slots, ...surge, ...surplus].filter((slot) => !chosen.has(slot));
  const mayStop = view.halted ? 0 : rest.filter((slot) => slot.old || isAvailable(slot)).length - minAvailable;

  // Of the unavailable pods, those that are Ready go last, because they may be all that their Service has.
  const unavailable = candidates
    .filter((slot) => !chosen.has(slot) && !isAvailable(slot))
    .sort((a, b) => Number(isReady(a)) - Number(isReady(b)));
  // Of the available pods, those whose replacement is already being prepared go first, then the highest ordinal.
  const available = candidates.filter(isAvailable).sort((a, b) => Number(!a.updated) - Number(!b.updated));
  return new Set([...chosen, ...[...unavailable, ...available].slice(0, Math.max(0, mayStop))]);
}
