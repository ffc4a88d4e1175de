import { type ContainerID, sameContainer } from "./container-id";
import type { DeviceIDs } from "./devices";
import type { LimitName } from "./engine";
import type { ImagesByName } from "./exact-image";
import type { Source } from "./manifest";
import { allContainerStatuses, allContainers, type Container, type ObjectName, type Pod, type PodStatus } from "./pod";
import type { WaitingReason } from "./pod-setup";
import type { ContainerDetails, ContainerSummary, ImageDetails } from "./runtime";

/** A pod passes through the stages in this order, and never goes back. */
export type Stage = "waiting" | "active" | "stopping" | "stopped" | "purging";

/** A DesiredPod is a pod that some source wants on this node. */
export interface DesiredPod {
  pod: Pod;
  source: Source;
  app?: string;
  /** This names a feature that the pod needs and podwright lacks. */
  unsupported?: string;
  /** A rollback has chosen these images. It is absent for a pod of an earlier version, which keeps those that it has. */
  pinnedImages?: ImagesByName;
  /** The pod is prepared and its predecessor is stopped, but it does not start yet. */
  deferred?: boolean;
  /** The pod's Job or its API server has ended it with this outcome. */
  ended?: Omit<Outcome, "at">;
  /** This is the number of a Job's try, from the second on. */
  tryNumber?: number;
  /** These failed tries (by UID) had the pod's name before it, and are kept for their logs. */
  earlierTries?: string[];
  /** This field and those below come only from an API server. */
  gates?: Gate[];
  deletionGraceSeconds?: number;
  /** The containers had these resources in the last status that the API server got. */
  reportedSizes?: Sizing[];
  reported?: Reported;
}

/** `Reported` is what an earlier agent has told the API server of a pod. A new record of a running pod goes on from there. */
export interface Reported extends Pick<PodStatus, "startTime" | "conditions"> {
  createdAt?: number;
  /** These containers have started: their postStart hooks are done, and their startup probes have passed. */
  started: { containerID?: string; ready: boolean }[];
}

export function reportedIn(status: PodStatus | undefined): Reported {
  const started = allContainerStatuses(status).flatMap(({ containerID, started, ready }) =>
    started ? { containerID, ready } : [],
  );
  return { startTime: status?.startTime, conditions: status?.conditions, started };
}

export type Sizing = Pick<Container, "name" | "resources">;

export interface ResizeRefusal {
  reason: "Deferred" | "Infeasible";
  message: string;
}

/** A Gate is a readiness gate, with the status that someone has given its condition. */
export interface Gate {
  type: string;
  status?: string;
}

/** A Refusal says why the node does not admit a pod. */
export interface Refusal extends WaitingReason {
  /**
   * An API pod waits too, instead of failing. The scheduler does not know of this cause, so it would send each
   * replacement here to fail in turn.
   */
  waits?: boolean;
  /** These pods (by UID) are to be preempted to make room for the pod. */
  preempts?: string[];
}

export interface PodWaitingReason extends Refusal {
  /** Admission refused the pod. Otherwise the pod lacks something that it needs, such as a Secret. */
  refused?: boolean;
  /**
   * The pod lacks only a volume that another pod has, so it fetches its images. Its predecessor is stopped for it only
   * if that other pod is leaving.
   */
  awaits?: "leaving pod" | "running pod";
}

/**
 * A PodRecord holds all that the engine forgets about a pod. It is stored as JSON, with no Secret's value in the clear.
 */
export interface PodRecord {
  pod: Pod;
  source: Source;
  /** The pod's manifest belongs to this app, or did when it was removed. */
  app?: string;
  /** This is the number of a Job's try, from the second on. */
  tryNumber?: number;
  /** Containers of the pod have been given podwright's own name server, which had this address. */
  nameServer?: string;
  /** Containers of the pod run without that server, since it was not there. They get it once it is. */
  awaitsNameServer?: true;
  stage: Stage;
  createdAt: number;
  startTime?: number;
  /** A new record has this until its pod has been observed and admitted. */
  reported?: Reported;
  /** This says why a waiting pod cannot start. */
  blockedBy?: PodWaitingReason;
  /** This pod is a waiting edit that fits on the node only if these other edits replace their old versions too. */
  jointEdits?: (ObjectName & { uid: string })[];
  gates?: Gate[];
  /** The pod holds these devices until it has stopped. */
  devices?: DeviceIDs;
  /** The containers are created from these images, in place of what their names stand for now. */
  pinnedImages?: ImagesByName;
  /** The API server wants these resources, and the node has not allocated them yet. `pod` has the allocated ones. */
  resize?: { wanted: Sizing[]; refusal?: ResizeRefusal };
  /** A deletion cannot be undone. Putting the manifest back starts a new pod after this one has gone. */
  deletion?: {
    graceSeconds: number;
    deadline: number;
    reason: string;
    /** The API server still has the pod, so the record stays until the pod's last status has been reported. */
    awaitsSource?: boolean;
    /** The pod is a Job's failed try. It has given up its name and its files, and its containers stay for their logs. */
    keepsLogs?: boolean;
  };
  /** The outcome says why the pod ends, for any cause but deletion. */
  outcome?: Outcome;
  /** The pod's files have been removed, because it was evicted or only its logs are kept. */
  reclaimed?: boolean;
  /** The containers of a stopping pod are killed at this time. It never moves later. */
  stopDeadline?: number;
  sandbox?: Sandbox;
  sandboxFailure?: StepFailure;
  /** The containers in the sandbox of this attempt mount files of an earlier state folder, which has since moved. */
  filesLostIn?: number;
  containers: Record<string, ContainerRecord>;
  /** This counts the failed runs of init and app containers, for a Job's backoffLimit. */
  failures: number;
  /** These are the Secret values that the pod has had, encrypted. `PodSecrets` hides them in what the pod wrote. */
  sealedSecrets?: string;
  status?: PodStatus;
}

export interface Outcome {
  phase: "Succeeded" | "Failed";
  at: number;
  reason?: string;
  message?: string;
  /** The node ended the pod through no fault of the pod. This is the message of its DisruptionTarget condition. */
  disruption?: string;
}

export interface Sandbox {
  id: ContainerID;
  attempt: number;
  state: "created" | "running" | "gone";
  createdAt: number;
  pid?: number;
  ip?: string;
  /** CNI plugins set up the sandbox's network, so the engine writes no resolv.conf for it. */
  pluginNetwork?: boolean;
}

export interface ContainerRecord {
  current?: Instance;
  previous?: Instance;
  /** This container is created and about to be started. If it vanishes it may have run, so it then counts as a run. */
  launching?: Pick<Instance, "id" | "attempt" | "sandboxAttempt" | "imageID">;
  /** This image was found or pulled for the next instance. */
  image?: ImageDetails;
  stepFailure?: StepFailure;
  /** These are digests of the ConfigMap and Secret values that the last instance was created with. */
  configDigests?: Record<string, string>;
  /** These are the real paths that its last instance was created to write to. */
  folders?: string[];
  /** This ephemeral container is created, but not started until a client has attached. */
  awaitsAttach?: boolean;
}

/** A StepFailure records a failed pull, create or start, since those leave nothing in the engine to inspect. */
export interface StepFailure extends WaitingReason {
  step: "pull" | "launch";
  at: number;
  failures: number;
  retryAt: number;
}

/** An Instance is one run of a container. It is running until it has an `exit`. */
export interface Instance {
  id: ContainerID;
  attempt: number;
  sandboxAttempt: number;
  imageID: string;
  /** This is `repository@digest`, if a registry knows the image. */
  repoDigest?: string;
  /** The engine has applied these resources. When this is absent, it has applied the spec's. */
  resources?: Container["resources"];
  /** A second resize came before the first was confirmed, so it is not known which size the engine has. */
  sizeInDoubt?: boolean;
  resizeError?: string;
  /** The spec named this image when the run began. An API pod's image may change later. */
  image?: string;
  /** The time is absent if the container failed to start. */
  startedAt?: number;
  exit?: Exit;
  /** This counts the short runs in a row before this one, and sets the length of the restart back-off. */
  backoffStep: number;
  /** An anonymous volume of the engine hides a part of the pod's own volume at these paths. */
  hiddenPaths?: string[];
  /** The engine does not apply these limits. */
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
  /** The container ended with its sandbox or because that was lost, as in a reboot. That does not count as a crash. */
  withSandbox?: boolean;
}

export interface Stop {
  deadline: number;
  /** The preStop hook may run until this time even if `deadline` has passed, as after a forced deletion. */
  preStopUntil?: number;
  preStopDone?: boolean;
  /** The container stops to get another image or size, so it restarts whatever its restartPolicy is. */
  outdated?: boolean;
  signalledAt?: number;
}

/**
 * An ObservedContainer is a container as just seen in the runtime. It has no `details` if its exit is already recorded.
 */
export interface ObservedContainer extends ContainerSummary {
  details?: ContainerDetails;
  terminationMessage?: string;
}

export function newRecord({ pod, source, reported }: DesiredPod, now: number): PodRecord {
  const createdAt = reported?.createdAt ?? now;
  return {
    pod,
    source,
    stage: "waiting",
    createdAt,
    containers: {},
    failures: 0,
    ...(reported?.startTime && { reported }),
  };
}

export function containerRecord(record: PodRecord, name: string): ContainerRecord {
  // "constructor" is a valid container name, so inherited properties must not count.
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

/** The pod has not begun to stop, so its containers may yet start. */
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
