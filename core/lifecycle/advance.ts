import { SECOND } from "../lib/clock";
import { allContainers, type Container, containersWithEphemeral, graceSecondsOf, roleOf } from "../model/pod";
import { MINIMUM_GRACE_MS } from "../model/policy";
import {
  anyRunning,
  containerRecord,
  hasEverRun,
  type Instance,
  type ObservedContainer,
  type Outcome,
  type PodRecord,
  type PodWaitingReason,
  runningInstance,
  withContainer,
} from "../model/record";
import { traitsOf } from "../model/source-traits";
import { outstaysPod } from "./ephemeral";
import { awaitsRescue } from "./hidden-paths";
import { isCompletion, lostSandbox } from "./interruption";
import { launchable } from "./next-instance";
import { getsNewSandbox, isOutdated, wantsRestart } from "./restart";

/**
 * An API pod is refused for this long before it fails, since the scheduler may learn of a label or of room before the
 * node.
 */
const SCHEDULER_LEAD_MS = 2 * SECOND;

export interface AdvanceInput {
  now: number;
  observed: ObservedContainer[];
  /** `blockedBy` and `jointEdits` are given only for a waiting pod. */
  blockedBy?: PodWaitingReason;
  jointEdits?: PodRecord["jointEdits"];
  /** Another pod still runs under this name. */
  nameTaken: boolean;
}

/** Moves the pod through its stages and writes down intents, so that they are stored before they are acted on. */
export function advance(start: PodRecord, input: AdvanceInput): PodRecord {
  const { now, observed } = input;
  let record = start;
  if (record.stage === "waiting") record = leaveWaiting({ ...record, jointEdits: undefined }, input);
  if (record.stage === "active") record = leaveActive(record, now);
  if (record.stage === "stopping") record = tightenDeadline(record, now);
  for (const container of containersWithEphemeral(record.pod)) {
    record = markLaunch(markStop(record, container, now), container, input);
  }
  const quiet = !anyRunning(record) && observed.every(({ state }) => state !== "running");
  // A pod keeps its name and its folders until its data is on them.
  const hasDataToRescue = allContainers(record.pod).some(({ name }) => awaitsRescue(record, name, observed));
  if (record.stage === "stopping" && quiet && !hasDataToRescue) record = { ...record, stage: "stopped" };
  const { deletion } = record;
  if (record.stage === "stopped" && deletion && !deletion.awaitsSource && !deletion.keepsLogs)
    record = { ...record, stage: "purging" };
  return record;
}

function leaveWaiting(record: PodRecord, { now, blockedBy, jointEdits, nameTaken }: AdvanceInput): PodRecord {
  const runs = record.sandbox?.state === "running" || anyRunning(record);
  // A waiting pod whose containers have run has lost its earlier record. It was admitted then, and is not checked
  // again.
  const alreadyAdmitted = runs || hasEverRun(record);
  if (record.deletion) return { ...record, stage: "stopping" };
  if (!alreadyAdmitted && blockedBy && now >= (rejectionTimeOf(record, blockedBy) ?? Number.POSITIVE_INFINITY)) {
    const message = `Pod was rejected: ${blockedBy.message}`;
    return {
      ...record,
      stage: "stopping",
      blockedBy: undefined,
      outcome: { phase: "Failed", at: now, reason: blockedBy.reason, message },
    };
  }
  if (!alreadyAdmitted && blockedBy) return { ...record, blockedBy, ...(blockedBy.awaits && { jointEdits }) };
  if (!runs && nameTaken) return { ...record, blockedBy: undefined, jointEdits };
  const began = Date.parse(record.reported?.startTime ?? "") || record.sandbox?.createdAt;
  const startTime = (alreadyAdmitted ? began : undefined) ?? now;
  return { ...record, stage: "active", blockedBy: undefined, startTime };
}

/**
 * Returns when a refused API pod fails, so that its controller can try elsewhere. A refused manifest pod waits instead.
 */
export function rejectionTimeOf(record: PodRecord, { refused, waits }: PodWaitingReason): number | undefined {
  return traitsOf(record).scheduled && refused && !waits ? record.createdAt + SCHEDULER_LEAD_MS : undefined;
}

/** A pod was rejected if it is an API pod that ended before the node had admitted it. */
export function wasRejected(record: PodRecord): boolean {
  return traitsOf(record).scheduled && record.outcome !== undefined && record.startTime === undefined;
}

export function activeDeadlineOf({ pod, startTime }: PodRecord): number | undefined {
  const seconds = pod.spec.activeDeadlineSeconds;
  return seconds === undefined || startTime === undefined ? undefined : startTime + seconds * SECOND;
}

function leaveActive(record: PodRecord, now: number): PodRecord {
  const outcome = record.outcome ?? outcomeOf(record, now);
  return outcome || record.deletion ? { ...record, stage: "stopping", outcome } : record;
}

function outcomeOf(record: PodRecord, now: number): Outcome | undefined {
  const { pod } = record;
  const deadline = activeDeadlineOf(record) ?? Number.POSITIVE_INFINITY;
  const finalExit = (container: Container) =>
    wantsRestart(record, container) ? undefined : containerRecord(record, container.name).current?.exit;
  const exits = pod.spec.containers.map(finalExit);

  // A pod that finished in time while no agent watched has not exceeded its deadline.
  if (exits.every((exit) => exit && exit.finishedAt <= deadline)) return { phase: phaseByExits(record), at: now };
  if (now >= deadline) {
    const message = "Pod was active on the node longer than the specified deadline";
    return { phase: "Failed", at: now, reason: "DeadlineExceeded", message };
  }
  const initFailed = (pod.spec.initContainers ?? []).map(finalExit).some((exit) => exit && !isCompletion(exit));
  const strandedByPolicy =
    record.sandbox?.state === "gone" && !getsNewSandbox(pod) && hasEverRun(record) && !anyRunning(record);
  return initFailed || strandedByPolicy ? { phase: "Failed", at: now } : undefined;
}

export function phaseByExits(record: PodRecord): Outcome["phase"] {
  const succeeded = record.pod.spec.containers.every(({ name }) =>
    isCompletion(containerRecord(record, name).current?.exit),
  );
  return succeeded ? "Succeeded" : "Failed";
}

function tightenDeadline(record: PodRecord, now: number): PodRecord {
  const own = record.outcome ? now + graceSecondsOf(record.pod) * SECOND : undefined;
  const deadlines = [record.stopDeadline, record.deletion?.deadline, own].filter((at) => at !== undefined);
  return { ...record, stopDeadline: Math.min(...deadlines) };
}

function markStop(record: PodRecord, container: Container, now: number): PodRecord {
  const instance = runningInstance(record, container.name);
  if (!instance) return record;
  const graceSeconds = ownGraceSeconds(record, container, instance);
  const own = graceSeconds === undefined ? undefined : now + graceSeconds * SECOND;
  const deadlines = [instance.stop?.deadline, record.stopDeadline, own].filter((at) => at !== undefined);
  if (deadlines.length === 0) return record;
  const owedHook = traitsOf(record).scheduled && container.lifecycle?.preStop;
  const stop = {
    ...(owedHook && { preStopUntil: now + MINIMUM_GRACE_MS }),
    ...instance.stop,
    ...(isOutdated(container, instance) && { outdated: true }),
    deadline: Math.min(...deadlines),
  };
  return withContainer(record, container.name, { current: { ...instance, stop } });
}

/** Returns the grace period of a container that must stop for a cause of its own, such as a failed liveness probe. */
function ownGraceSeconds(record: PodRecord, container: Container, instance: Instance): number | undefined {
  if (outstaysPod(record, container)) return 0;
  if (record.stage !== "active") return undefined;
  const podGrace = graceSecondsOf(record.pod);
  if (instance.unhealthy === "liveness") return container.livenessProbe?.terminationGracePeriodSeconds ?? podGrace;
  if (instance.unhealthy === "startup") return container.startupProbe?.terminationGracePeriodSeconds ?? podGrace;
  return instance.unhealthy || lostSandbox(record, instance) || isOutdated(container, instance) ? podGrace : undefined;
}

function markLaunch(record: PodRecord, container: Container, { now, observed }: AdvanceInput): PodRecord {
  const { stepFailure, launching } = containerRecord(record, container.name);
  const created = (stepFailure?.retryAt ?? now) <= now ? launchable(record, container, observed) : undefined;
  if (!created) return launching ? withContainer(record, container.name, { launching: undefined }) : record;
  const { attempt, sandboxAttempt } = created.identity;
  const imageID = created.details?.imageID ?? "";
  return withContainer(record, container.name, { launching: { id: created.id, attempt, sandboxAttempt, imageID } });
}

/** Marks the pod as deleted, for good. A later call can only shorten the grace period. */
export function requestDeletion(record: PodRecord, reason: string, now: number, seconds?: number): PodRecord {
  const { deletion } = record;
  if (deletion && (seconds === undefined || seconds >= deletion.graceSeconds)) return record;
  const graceSeconds = seconds ?? graceSecondsOf(record.pod);
  const deadline = Math.min(now + graceSeconds * SECOND, deletion?.deadline ?? Number.POSITIVE_INFINITY);
  return { ...record, deletion: { graceSeconds, deadline, reason: deletion?.reason ?? reason } };
}

/** Sidecars outlive the app, and each outlives the sidecars that started after it. */
export function waitsForOthersToStop(record: PodRecord, container: Container): boolean {
  if (record.stage !== "stopping" || roleOf(record.pod, container) !== "sidecar") return false;
  const containers = allContainers(record.pod);
  const later = containers.slice(containers.findIndex(({ name }) => name === container.name) + 1);
  return later.some(({ name }) => runningInstance(record, name));
}
