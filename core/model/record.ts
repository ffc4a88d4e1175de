import { type ContainerID, sameContainer } from "./container-id";
import type { Source } from "./manifest";
import { allContainers, type Container, type ObjectName, type Pod, type PodStatus } from "./pod";
import type { WaitingReason } from "./pod-setup";
import type { ContainerDetails, ContainerSummary, ImageDetails, LimitName } from "./runtime";

/** Stages only advance. */
export type Stage = "waiting" | "active" | "stopping" | "stopped" | "purging";

/** A pod that some source wants on this node. */
export interface DesiredPod {
  pod: Pod;
  source: Source;
  /** What it needs that podwright cannot give. */
  unsupported?: string;
  /** It is prepared, and its predecessor stopped, but it does not start yet. */
  deferred?: boolean;
  /** Its Job or its API server has ended it. */
  ended?: Omit<Outcome, "at">;
  /** The rest comes only from an API server. */
  gates?: Gate[];
  deletionGraceSeconds?: number;
  /** What its containers had when a node last told the API server. */
  reportedSizes?: Sizing[];
}

export type Sizing = Pick<Container, "name" | "resources">;

export interface ResizeRefusal {
  reason: "Deferred" | "Infeasible";
  message: string;
}

/** A readiness gate, and the status that someone has given its condition. */
export interface Gate {
  type: string;
  status?: string;
}

/** Why the node does not admit a pod. */
export interface Refusal extends WaitingReason {
  /** Even an API pod waits. No scheduler knows of this cause, so each replacement would be sent here and fail in turn. */
  waits?: boolean;
  /** The UIDs of the pods that are to make room for it. */
  preempts?: string[];
}

export interface PodWaitingReason extends Refusal {
  /** The node turned the pod down, as against something that the pod needs being absent. */
  refused?: boolean;
  /**
   * The pod lacks only a volume that another pod has, so it fetches its images. Its predecessor is stopped for it only
   * if that other pod is leaving.
   */
  awaits?: "leaving pod" | "running pod";
}

/** All that the engine forgets about a pod. It is stored as JSON and never holds a Secret's values. */
export interface PodRecord {
  pod: Pod;
  source: Source;
  stage: Stage;
  createdAt: number;
  startTime?: number;
  /** Why a waiting pod cannot start. */
  blockedBy?: PodWaitingReason;
  /** Of a waiting edit that fits only once these other edits replace their old versions too. */
  jointEdits?: (ObjectName & { uid: string })[];
  gates?: Gate[];
  /** Sizes that its API server wants and the node has not allocated. `pod` has the allocated ones. */
  resize?: { wanted: Sizing[]; refusal?: ResizeRefusal };
  /** Latched: putting the manifest back starts a new pod after this one has gone. */
  deletion?: {
    graceSeconds: number;
    deadline: number;
    reason: string;
    /** The API server still has the pod, and is owed its last status. */
    awaitsSource?: boolean;
  };
  /** Why it leaves the active stage, for any cause but deletion. */
  outcome?: Outcome;
  /** It was evicted, and its containers and files have been removed. */
  reclaimed?: boolean;
  /** When the containers of a stopping pod are killed. It never grows. */
  stopDeadline?: number;
  sandbox?: Sandbox;
  sandboxFailure?: StepFailure;
  /** The attempt of a sandbox whose containers mount files that are not the state folder's any more. */
  filesLostIn?: number;
  containers: Record<string, ContainerRecord>;
  /** Failed runs of all containers but sidecars and ephemeral ones, for a Job's limit. */
  failures: number;
  status?: PodStatus;
}

export interface Outcome {
  phase: "Succeeded" | "Failed";
  at: number;
  reason?: string;
  message?: string;
  /** The node ended it through no fault of its own: the message of its DisruptionTarget condition. */
  disruption?: string;
}

export interface Sandbox {
  id: ContainerID;
  attempt: number;
  state: "created" | "running" | "gone";
  createdAt: number;
  pid?: number;
  ip?: string;
  /** CNI plugins network it, so the engine writes no resolv.conf for it. */
  pluginNetwork?: boolean;
}

export interface ContainerRecord {
  current?: Instance;
  previous?: Instance;
  /** Created and about to be started. If it vanishes it may have run, so it counts as a run. */
  launching?: Pick<Instance, "id" | "attempt" | "sandboxAttempt" | "imageID">;
  /** Found or pulled for the next instance. */
  image?: ImageDetails;
  stepFailure?: StepFailure;
  /** Of the ConfigMaps and Secrets that its last instance was created with. */
  configDigests?: Record<string, string>;
  /** These are the real paths that its last instance was created to write to. */
  folders?: string[];
  /** Of an ephemeral container: it is created, and not started. */
  awaitsAttach?: boolean;
}

/** A step that failed and left nothing in the engine to inspect. */
export interface StepFailure extends WaitingReason {
  step: "pull" | "launch";
  at: number;
  failures: number;
  retryAt: number;
}

/** One run of a container. It is running until it has an `exit`. */
export interface Instance {
  id: ContainerID;
  attempt: number;
  sandboxAttempt: number;
  imageID: string;
  /** `repository@digest`, if a registry knows the image. */
  repoDigest?: string;
  /** As the engine has applied them. When absent, they are the spec's. */
  resources?: Container["resources"];
  /** A resize was overtaken by another, and may or may not have reached the engine. */
  sizeInDoubt?: boolean;
  resizeError?: string;
  /** As the spec named it then. An API pod's may change. */
  image?: string;
  /** Absent if it failed to start. */
  startedAt?: number;
  exit?: Exit;
  /** Short runs in a row before this one. */
  backoffStep: number;
  /** Where the engine's own volumes cover a part of the pod's. */
  hiddenPaths?: string[];
  /** Those that its engine does not apply. */
  ignoredLimits?: LimitName[];
  postStartDone?: boolean;
  startupPassed?: boolean;
  readinessPassed?: boolean;
  unhealthy?: "startup" | "liveness" | "postStart";
  stop?: Stop;
}

export interface Exit {
  code: number;
  reason: string;
  message?: string;
  finishedAt: number;
  /** It ended with its sandbox, or for the loss of it, as in a reboot. That is no crash. */
  withSandbox?: boolean;
}

export interface Stop {
  deadline: number;
  /** Its preStop hook may run until then, even past the deadline, as after a forced deletion. */
  preStopUntil?: number;
  preStopDone?: boolean;
  /** It makes way for another image or size, so it runs again under any policy. */
  outdated?: boolean;
  signalledAt?: number;
}

/** A container as just seen in the runtime. One whose exit is already recorded is not inspected again. */
export interface ObservedContainer extends ContainerSummary {
  details?: ContainerDetails;
  terminationMessage?: string;
}

export function newRecord({ pod, source }: DesiredPod, now: number): PodRecord {
  return { pod, source, stage: "waiting", createdAt: now, containers: {}, failures: 0 };
}

export function containerRecord(record: PodRecord, name: string): ContainerRecord {
  // "constructor" is a valid container name.
  return (Object.hasOwn(record.containers, name) ? record.containers[name] : undefined) ?? {};
}

export function withContainer(record: PodRecord, name: string, change: Partial<ContainerRecord>): PodRecord {
  return { ...record, containers: { ...record.containers, [name]: { ...containerRecord(record, name), ...change } } };
}

export function runningInstance(record: PodRecord, name: string): Instance | undefined {
  const { current } = containerRecord(record, name);
  return current && !current.exit ? current : undefined;
}

export function anyRunning(record: PodRecord): boolean {
  return Object.keys(record.containers).some((name) => runningInstance(record, name));
}

export function hasEverRun(record: PodRecord): boolean {
  return allContainers(record.pod).some(({ name }) => containerRecord(record, name).current);
}

/** While this is true, no other pod may start under the same name. */
export function holdsName({ stage }: PodRecord): boolean {
  return stage === "active" || stage === "stopping";
}

/** It has not begun to stop, so its containers may yet start. */
export function isBeforeStop({ stage }: PodRecord): boolean {
  return stage === "waiting" || stage === "active";
}

/** Every container has ended for good. */
export function hasStopped({ stage }: PodRecord): boolean {
  return stage === "stopped" || stage === "purging";
}

/** Changes a running instance. A change that comes after the instance has ended is dropped. */
export function withInstance(
  record: PodRecord,
  name: string,
  id: ContainerID,
  change: (instance: Instance) => Partial<Instance>,
): PodRecord {
  const instance = runningInstance(record, name);
  if (!instance || !sameContainer(instance.id, id)) return record;
  return withContainer(record, name, { current: { ...instance, ...change(instance) } });
}
