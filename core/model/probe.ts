import type { ContainerID } from "./container-id";
import type { Container } from "./pod";

export const PROBE_TYPES = ["startup", "liveness", "readiness"] as const;
export type ProbeType = (typeof PROBE_TYPES)[number];

/** A HandlerTarget is the container that a probe or a hook runs against. */
export interface HandlerTarget {
  container: Container;
  id: ContainerID;
  sandbox: ContainerID;
  podIP: string;
  asKubelet?: boolean;
}

/** A ProbeAssignment is one probe that should be running now. */
export interface ProbeAssignment extends HandlerTarget {
  type: ProbeType;
  /** The initial delay ends at this time, which may be in the past. */
  firstAt: number;
  /** This is the recorded verdict, which holds until a threshold is crossed. A startup probe has none. */
  verdict: boolean | undefined;
}

export interface ProbeSubject {
  podUid: string;
  container: string;
  type: ProbeType;
}

export interface ProbeOutcome {
  /** `error` means that the probe could not be run, which says nothing about the container. */
  result: "success" | "failure" | "error";
  output: string;
  at: number;
  durationMs: number;
}

export interface ProbeState {
  container: string;
  id: ContainerID;
  type: ProbeType;
  /** The verdict is undefined while a startup probe has neither passed nor run out of tries. */
  verdict: boolean | undefined;
  last?: ProbeOutcome;
  /** The last result has come this many times in a row. */
  streak: number;
  /** The time is absent once the probe will not run again. */
  nextAt?: number;
}
