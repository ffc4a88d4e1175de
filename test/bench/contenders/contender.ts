import type { Endpoint } from "../calls";
import type { BenchPod } from "../workload";

/** How many calls a client that makes one for each pod has under way. */
export const CALLS_AT_ONCE = 8;

/** What a contender's own status interface says of a pod's container. */
export interface Reported {
  running: boolean;
  ready: boolean;
  /** Differs from one run of the container to the next. */
  run: string | undefined;
}

/** Pods whose manifests are written out, so that only handing them over is timed. */
export interface Batch {
  submit(): Promise<void>;
  withdraw(): Promise<void>;
}

export interface ManifestCache {
  stage(pods: BenchPod[]): Batch;
}

export interface StatusInterface {
  status(pod: string): Promise<Reported | undefined>;
  /** Whether it shows anything of any pod, and how many are ready. */
  census(): Promise<{ empty: boolean; ready: number }>;
}

export interface Contender extends ManifestCache, StatusInterface {
  agentPid?: number;
  /** The command that forwards a local port to the pod's. */
  portForward?(pod: string, localPort: number): string[];
  podwright?: {
    socket: Endpoint;
    manifests: string;
    /** Commands that reach this node, and its engine. */
    cli(...args: string[]): string[];
    docker(...args: string[]): string[];
  };
}
