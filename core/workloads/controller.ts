import type { Pod } from "../model/pod";
import type { DesiredPod, PodRecord } from "../model/record";
import type { WorkloadState, WorkloadStatus } from "../model/workload";

/** All that a controller may know. Pods have the names that they were written with. */
export interface ControllerInput {
  /** What the manifest stands for now, in order. */
  pods: Pod[];
  /** The workload's pods, of every version and stage. */
  records: PodRecord[];
  state: WorkloadState;
  now: number;
  /** A record may be out of date, so no pod is given up on the word of another. */
  unobserved: boolean;
  /** The state will not be stored, so nothing is done that must not be done twice. */
  readOnly: boolean;
  /** Whether a schedule may start runs. Only a resident agent sees them through. */
  schedules: boolean;
  /** Of a Helm hook: an earlier one that has not succeeded. */
  earlierHook?: { name: string; failed: boolean };
  /** Whether another manifest has a pod of this name. */
  isTaken(name: string): boolean;
}

export type WantedPod = Pick<DesiredPod, "pod" | "ended" | "deferred"> & { upToDate: boolean };

export interface ControllerResult {
  pods: WantedPod[];
  state: WorkloadState;
  status: WorkloadStatus;
  /** When time alone changes the result. */
  wakeAt?: number;
}

/** Tells whether times have come, and remembers the first that has not. */
export class Alarm {
  wakeAt: number | undefined;

  constructor(readonly now: number) {}

  due(at: number): boolean {
    if (at <= this.now) return true;
    this.wakeAt = Math.min(at, this.wakeAt ?? at);
    return false;
  }
}

export function listed(pods: WantedPod[]): WorkloadStatus["pods"] {
  return pods.map(({ pod: { metadata }, upToDate }) => ({ name: metadata.name, uid: metadata.uid, upToDate }));
}

export function uidOf({ pod }: { pod: Pod }): string {
  return pod.metadata.uid;
}
