import type { Declaration } from "./manifest";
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

export interface SyncChange extends ObjectName {
  kind: string;
  action: "create" | "replace" | "update" | "unchanged" | "delete" | "absent";
  reason?: string;
  /** Of a pod: the one to wait for. */
  uid?: string;
  /** Of a pod: what it will say of the first object that it needs and that is not there. */
  lacks?: string;
  /** Of a pod: the workload that it is part of. That is what to wait for, as it decides when the pod changes. */
  workload?: { kind: string; name: string };
  /** Of a pod whose manifest is `unchanged`: what an earlier change is still doing to it. */
  pending?: "create" | "replace";
  /** Of a workload whose pods are replaced: which way that goes. */
  strategy?: string;
  /** Of a workload: the `revision` that it has after the change. */
  revision?: string;
  /** Of a claim that is deleted: the path of its PersistentVolume, whose files stay. */
  volumePath?: string;
  /** Of a CronJob that was restarted: the run that this began. */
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
  targets: (ObjectName & { kind: string })[];
  /** An earlier request has restarted them, and its process has gone. They are only taken up again. */
  resume?: boolean;
}

/** A claim's deletion with its data. It names the claims alone: a pod that another sync has brought back must stay. */
export function claimDeletion(claims: ObjectName[]): SyncRequest {
  const kind = "PersistentVolumeClaim";
  const declarations = claims.map(({ namespace, name }) => ({ kind, namespace, name, line: 1, objects: [] }));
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
