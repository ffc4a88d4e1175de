import { type ContainerIdentity, SANDBOX_NAME } from "../model/container-config";
import { type ContainerID, sameContainer } from "../model/container-id";
import { isEvicted } from "../model/eviction";
import { allContainers, type Container, containersWithEphemeral, roleOf } from "../model/pod";
import { FAILURE_SHOWN_AFTER_MS, MINIMUM_GRACE_MS, type Policy, RETRY_MS } from "../model/policy";
import { anyRunning, containerRecord, type ObservedContainer, type PodRecord, runningInstance } from "../model/record";
import type { ImageDetails } from "../model/runtime";
import { activeDeadlineOf, rejectionTimeOf, waitsForOthersToStop } from "./advance";
import { awaitsRescue } from "./hidden-paths";
import { isUp } from "./init-order";
import { launchable, needsInstance, nextIdentity } from "./next-instance";
import { needsResize } from "./resize";
import { pendingRestart } from "./restart";
import { PULL_ERROR_SHOWN_MS } from "./step-failures";

export interface Launch {
  container: Container;
  identity: ContainerIdentity;
}

/** An Action is a short step, which runs under a deadline. */
export type Action = { reason: string } & (
  | { kind: "create-sandbox"; identity: ContainerIdentity; first?: Launch }
  | { kind: "start-sandbox"; id: ContainerID }
  | { kind: "create"; container: Container; identity: ContainerIdentity; image: ImageDetails }
  | { kind: "start"; container: Container; identity: ContainerIdentity; id: ContainerID }
  | { kind: "signal"; container: Container; id: ContainerID }
  | { kind: "resize"; container: Container; id: ContainerID }
  | { kind: "kill"; id: ContainerID }
  | { kind: "remove"; identity: ContainerIdentity; id: ContainerID }
  | { kind: "rescue"; container: Container; id: ContainerID }
  | { kind: "reclaim" }
  | { kind: "purge" }
);

/** A Task is a step of unknown length. It runs beside the worker for as long as the plan lists it. */
export type Task =
  { kind: "image"; container: Container } | { kind: "postStart" | "preStop"; container: Container; id: ContainerID };

export interface Plan {
  actions: Action[];
  tasks: Task[];
  /** The plan or the status may change at this time even if nothing else happens. */
  wakeAt?: number;
}

export interface PlanInput {
  record: PodRecord;
  observed: ObservedContainer[];
  /** The pod is about to stop, but Services still send it connections or it has some left to answer. */
  draining: boolean;
  now: number;
  policy: Policy;
}

interface Draft extends PlanInput, Plan {
  /** Tells whether a time has come. If it has not, the worker is woken then. */
  due(at: number | undefined): boolean;
}

/** plan decides what to do next for one pod. It is pure: the record and the observed containers decide everything. */
export function plan(input: PlanInput): Plan {
  const draft: Draft = {
    ...input,
    actions: [],
    tasks: [],
    due(at) {
      if (at === undefined || at <= input.now) return true;
      draft.wakeAt = Math.min(at, draft.wakeAt ?? at);
      return false;
    },
  };
  const { record } = input;
  for (const container of containersWithEphemeral(record.pod)) {
    planImage(draft, container);
    planRunning(draft, container);
    const id = awaitsRescue(record, container.name, input.observed)?.id;
    if (id) draft.actions.push({ kind: "rescue", container, id, reason: "a volume of the engine has its data" });
  }
  const isRescuing = draft.actions.some(({ kind }) => kind === "rescue");
  // A blocked pod is polled, because a cause such as a missing host path may clear with no event.
  if (record.blockedBy && record.stage === "waiting") draft.due(input.now + RETRY_MS);
  if (record.blockedBy) draft.due(rejectionTimeOf(record, record.blockedBy));
  if (record.stage === "active") {
    draft.due(activeDeadlineOf(record));
    planSandbox(draft);
    if (!isRescuing) planLaunches(draft);
  }
  if (record.stage === "stopping" && record.outcome) draft.due(record.outcome.at + FAILURE_SHOWN_AFTER_MS);
  // Clean-up waits for the drain, because removing the sandbox frees the pod's address.
  if (!input.draining) planCleanUp(draft);
  return { actions: draft.actions, tasks: draft.tasks, wakeAt: draft.wakeAt };
}

/** Keeps only the part of a plan that concerns ephemeral containers. */
export function ephemeralPart({ actions, tasks, wakeAt }: Plan, { pod }: PodRecord): Plan {
  const own = new Set([SANDBOX_NAME, ...allContainers(pod).map(({ name }) => name)]);
  return {
    actions: actions.filter((action) => "identity" in action && !own.has(action.identity.container)),
    tasks: tasks.filter(({ container }) => !own.has(container.name)),
    wakeAt,
  };
}

/** The images for a pod's first run are fetched up front, so that an edit has them all before it stops the old pod. */
function planImage(draft: Draft, container: Container): void {
  const { record, policy, now } = draft;
  const { current, image, stepFailure } = containerRecord(record, container.name);
  const mayStart =
    record.stage === "active" || (record.stage === "waiting" && (!record.blockedBy || record.blockedBy.awaits));
  if (image || !mayStart) return;
  if (current && !(needsInstance(record, container) && draft.due(pendingRestart(record, container, policy)?.at)))
    return;
  if (draft.due(stepFailure?.retryAt)) {
    draft.tasks.push({ kind: "image", container });
  } else if (stepFailure?.step === "pull") {
    draft.due(stepFailure.at + PULL_ERROR_SHOWN_MS);
    // The worker also wakes during the back-off, to notice an image that was built or loaded by hand.
    draft.due(now + RETRY_MS);
  }
}

function planRunning(draft: Draft, container: Container): void {
  const instance = runningInstance(draft.record, container.name);
  if (!instance) return;
  const { id, stop } = instance;
  if (!stop) {
    if (!isUp(container, instance)) draft.tasks.push({ kind: "postStart", container, id });
    if (needsResize(container, instance))
      draft.actions.push({ kind: "resize", container, id, reason: "its pod was resized" });
  } else if (stop.signalledAt !== undefined) {
    const killAt = Math.max(stop.deadline, stop.signalledAt + MINIMUM_GRACE_MS);
    if (draft.due(killAt)) draft.actions.push({ kind: "kill", id, reason: "its grace period is over" });
  } else if (draft.draining) {
    return;
  } else if (
    container.lifecycle?.preStop &&
    !stop.preStopDone &&
    !draft.due(Math.max(stop.deadline, stop.preStopUntil ?? 0))
  ) {
    draft.tasks.push({ kind: "preStop", container, id });
  } else if (draft.due(stop.deadline)) {
    draft.actions.push({ kind: "signal", container, id, reason: "its grace period is over" });
  } else if (!waitsForOthersToStop(draft.record, container)) {
    draft.actions.push({ kind: "signal", container, id, reason: "it must stop" });
  }
}

function planSandbox(draft: Draft): void {
  const { record } = draft;
  const { sandbox } = record;
  if (sandbox?.state === "running" || anyRunning(record) || !draft.due(record.sandboxFailure?.retryAt)) return;
  if (sandbox?.state === "created") {
    draft.actions.push({ kind: "start-sandbox", id: sandbox.id, reason: "it was created and never started" });
    return;
  }
  // A sandbox that dies as soon as it starts must not be rebuilt in a tight loop.
  const diedAgain = sandbox !== undefined && sandbox.attempt > 0 && !record.sandboxFailure;
  if (diedAgain && !draft.due(sandbox.createdAt + RETRY_MS)) return;
  const reason = sandbox ? "the last sandbox has ended" : "the pod is new";
  const identity = nextIdentity(record, SANDBOX_NAME);
  draft.actions.push({ kind: "create-sandbox", identity, first: firstLaunch(draft), reason });
}

/** Returns the container that may be created while the sandbox starts. Only a pod with no history has one. */
function firstLaunch({ record, observed }: Draft): Launch | undefined {
  const [container] = allContainers(record.pod);
  if (!container || record.sandbox || record.sandboxFailure || observed.length > 0) return undefined;
  return { container, identity: nextIdentity(record, container.name) };
}

function planLaunches(draft: Draft): void {
  const { record, observed, policy } = draft;
  for (const container of [...(record.pod.spec.ephemeralContainers ?? []), ...allContainers(record.pod)]) {
    const { current, image, stepFailure, awaitsAttach } = containerRecord(record, container.name);
    const stillRuns = observed.some((seen) => seen.identity.container === container.name && seen.state === "running");
    const due =
      needsInstance(record, container) &&
      !stillRuns &&
      draft.due(stepFailure?.retryAt) &&
      draft.due(pendingRestart(record, container, policy)?.at);
    if (due) {
      const reason = current ? "its restart policy asks for another run" : "it has not run yet";
      const identity = nextIdentity(record, container.name);
      const created = launchable(record, container, observed);
      if (created && !awaitsAttach) draft.actions.push({ kind: "start", container, identity, id: created.id, reason });
      else if (!created && image) draft.actions.push({ kind: "create", container, identity, image, reason });
    }
    // As on the kubelet, a postStart hook holds back the containers listed after its own.
    const running = runningInstance(record, container.name);
    const hookAhead = running ? !running.postStartDone && !running.stop : due && !stepFailure;
    if (container.lifecycle?.postStart && hookAhead && roleOf(record.pod, container) === "app") return;
  }
}

function planCleanUp(draft: Draft): void {
  const { record, observed } = draft;
  // An evicted pod's containers and files are removed at once, since the node may be short of that disk space or
  // memory.
  const evicted = record.stage === "stopped" && isEvicted(record);
  for (const observedContainer of observed) {
    const { id, identity, state } = observedContainer;
    const { current, previous } = containerRecord(record, identity.container);
    const instance = [current, previous].find((kept) => sameContainer(kept?.id, id));
    if (record.stage === "purging" || evicted || !(instance || isInUse(draft, observedContainer))) {
      draft.actions.push({ kind: "remove", id, identity, reason: "nothing needs it any more" });
    } else if (instance?.exit && state === "running") {
      draft.actions.push({ kind: "kill", id, reason: "it had ended, and someone started it again" });
    }
  }
  if (evicted && !record.reclaimed && observed.length === 0)
    draft.actions.push({ kind: "reclaim", reason: "it was evicted" });
  else if (record.stage === "stopped" && record.deletion?.keepsLogs && !evicted && !record.reclaimed)
    draft.actions.push({ kind: "reclaim", reason: "only its logs are kept" });
  if (record.stage === "purging" && observed.length === 0) {
    draft.actions.push({ kind: "purge", reason: "its containers are gone" });
  }
}

function isInUse({ record, observed }: Draft, { id, identity }: ObservedContainer): boolean {
  if (identity.container === SANDBOX_NAME) {
    const { sandbox } = record;
    // The sandbox goes last, so that containers keep their network while they stop.
    return (
      sameContainer(sandbox?.id, id) && (anyRunning(record) || (record.stage === "active" && sandbox?.state !== "gone"))
    );
  }
  const container = containersWithEphemeral(record.pod).find(({ name }) => name === identity.container);
  return container !== undefined && sameContainer(launchable(record, container, observed)?.id, id);
}
