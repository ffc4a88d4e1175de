import type { Declaration, ObjectRef } from "./manifest";
import type { Container, ObjectName } from "./pod";

export interface SyncRequest {
  files: { origin: string; declarations: Declaration[]; skippedHooks?: Declaration[] }[];
  /** Those that were read whole. */
  folders?: { path: string; recursive: boolean }[];
  /** The files in them that are no manifests. */
  skippedFiles?: string[];
  /** `prune` applies, and also removes what earlier syncs left that is not named now. */
  mode: "apply" | "prune" | "delete";
  dryRun: boolean;
  graceSeconds?: number;
  /** With `delete`: also the data of the named claims. */
  volumes?: boolean;
}

/** SyncChange says what a command does to one object, or to one of a workload's pods or claims. */
export interface SyncChange extends ObjectRef {
  action: "create" | "replace" | "update" | "unchanged" | "delete" | "absent";
  reason?: string;
  /** The command waits for the pod with this UID. */
  uid?: string;
  /** The pod or workload needs an object that is not there, and its pods will wait with this message. */
  lacks?: string;
  /** The pod is part of this workload. The command waits for the workload, which decides when the pod changes. */
  workload?: { kind: string; name: string };
  /** This command does not change the pod's manifest, but an earlier change has yet to do this to the pod. */
  pending?: "create" | "replace" | "delete";
  /** This says in words how the workload's pods are replaced. */
  strategy?: string;
  /** The workload has this `revision` after the change. */
  revision?: string;
  /** The claim that is deleted has a PersistentVolume with this path, whose files stay. */
  volumePath?: string;
  /** `restart` of a CronJob has begun this run. */
  run?: string;
}

export interface SyncResult {
  changes: SyncChange[];
  notes: string[];
  /** What would not run as it is written. */
  warnings?: string[];
  /** Of a dry run: it tells what the agent would do if its followed files held the same. */
  previewsFollowed?: boolean;
}

export interface RestartRequest {
  /** Pods under the names that they run as, and workloads. */
  targets: ObjectRef[];
  /** An earlier request has restarted them, and its process has gone. They are only taken up again. */
  resume?: boolean;
}

/** A claim's deletion with its data. It names the claims alone: a pod that another sync has brought back must stay. */
export function claimDeletion(claims: ObjectName[]): SyncRequest {
  const kind = "PersistentVolumeClaim";
  const declarations = claims.map(({ namespace, name }) => ({ kind, namespace, name, line: 1 }));
  return { files: [{ origin: "--volumes", declarations }], mode: "delete", dryRun: false, volumes: true };
}

/** After `add` the container is created, and waits for a client to attach and ask for `start`. */
export const DEBUG_STEPS = ["add", "start", "remove"] as const;

export interface DebugRequest {
  podUid: string;
  container: Container;
  step: (typeof DEBUG_STEPS)[number];
}

/** The one way that a command changes what a node runs. */
export interface NodeControl {
  sync(request: SyncRequest): Promise<SyncResult>;
  /** Replaces pods by their workload's strategy, reruns a Job, or runs a CronJob now. */
  restart(request: RestartRequest): Promise<SyncResult>;
  /** Changes the ephemeral containers of a manifest's pod. Each step may be repeated. */
  debug(request: DebugRequest): Promise<void>;
}
