import type { ContainerID } from "./container-id";
import type { Container } from "./pod";

export const PROBE_TYPES = ["startup", "liveness", "readiness"] as const;
export type ProbeType = (typeof PROBE_TYPES)[number];

/** Where a probe or a hook acts. */
export interface HandlerTarget {
  container: Container;
  id: ContainerID;
  sandbox: ContainerID;
  podIP: string;
}

/** One probe that should be running now. */
export interface ProbeAssignment extends HandlerTarget {
  type: ProbeType;
  /** When the initial delay ends. It may be past. */
  firstAt: number;
  /** The recorded verdict, which stands until a threshold is crossed. Undefined for a startup probe. */
  verdict: boolean | undefined;
}

export interface ProbeSubject {
  podUid: string;
  container: string;
  type: ProbeType;
}

export interface ProbeOutcome {
  /** `error`: it could not be run, which says nothing about the container. */
  result: "success" | "failure" | "error";
  output: string;
  at: number;
  durationMs: number;
}

export interface ProbeState {
  container: string;
  id: ContainerID;
  type: ProbeType;
  /** Undefined while a startup probe has neither passed nor run out of tries. */
  verdict: boolean | undefined;
  last?: ProbeOutcome;
  /** How many times in a row the last result came. */
  streak: number;
  /** Absent once the probe has nothing more to say. */
  nextAt?: number;
}
