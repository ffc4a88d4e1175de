import type { ClaimLookup } from "../admission/one-writer";
import type { Pod } from "../model/pod";
import type { DesiredPod, PodRecord } from "../model/record";
import type { WorkloadState, WorkloadStatus } from "../model/workload";

// A controller is a pure function that returns the pods that should exist now. It never stops a pod itself:
//   - A pod whose name is not in the result is stopped.
//   - A pod whose name is in the result with another UID is replaced. The pod manager prepares the new pod (its images,
//     for one), then stops the old pod, then starts the new one.
// The controller runs again when the manifest or one of its pods' records changes, and at `wakeAt`.

/** ControllerInput is all that a controller may know. Pod names lack the node's name, which a cluster appends. */
export interface ControllerInput {
  /** This pod stands for the template, also when there are no replicas. Its content is the revision. */
  template: Pod;
  /** These are the pods that the manifest describes now, lowest ordinal first. */
  pods: Pod[];
  /** These are the workload's existing pods, of every version and stage. */
  records: PodRecord[];
  state: WorkloadState;
  claims: ClaimLookup;
  now: number;
  /** Some records are not yet checked against the engine, so no pod is stopped because another one looks Ready. */
  unobserved: boolean;
  /** The returned state will not be stored, so no CronJob run starts and no finished pod is cleaned up. */
  readOnly: boolean;
  /** A CronJob starts scheduled runs only under `podwright run`, which stays long enough to see them end. */
  agentRunning: boolean;
  /** A Pod's manifest has this name, so a surge pod cannot use it. */
  isTaken(name: string): boolean;
  /** The two pods cannot run together unless they are of one workload. */
  writeToOneFolder(a: Pod, b: Pod): boolean;
}

export type WantedPod = Pick<DesiredPod, "pod" | "ended" | "deferred" | "tryNumber" | "earlierTries"> & {
  upToDate: boolean;
};

export interface ControllerResult {
  pods: WantedPod[];
  state: WorkloadState;
  status: WorkloadStatus;
  /** The data of these claims is to be deleted now, since their pods have gone. */
  claimsToDelete?: string[];
  /** The result may change at this time even if nothing else happens. */
  wakeAt?: number;
}

/** Alarm tells whether a time has come, and keeps the earliest one that has not as `wakeAt`. */
export class Alarm {
  wakeAt: number | undefined;

  constructor(readonly now: number) {}

  due(at: number): boolean {
    if (at <= this.now) return true;
    this.wakeAt = Math.min(at, this.wakeAt ?? at);
    return false;
  }
}

export function podSummaries(pods: WantedPod[]): WorkloadStatus["pods"] {
  return pods.map(({ pod: { metadata }, upToDate }) => ({ name: metadata.name, uid: metadata.uid, upToDate }));
}

export function uidOf({ pod }: { pod: Pod }): string {
  return pod.metadata.uid;
}
