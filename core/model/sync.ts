import type { HookEvent, Project } from "./app";
import type { Choices, Declaration, ObjectRef, Obstacle } from "./manifest";
import type { Container, ObjectName } from "./pod";

/** This is the origin of what a command reads from its standard input. */
export const STDIN = "stdin";

/** This comes before each path that a sync with `--host` has read, so that none is taken for a path on the node. */
const CLIENT = "client:";

/** clientPath marks a path as the client's. Other origins, such as stdin, stay as they are. */
export function clientPath(origin: string): string {
  return origin.startsWith("/") ? CLIENT + origin : origin;
}

/** withoutClient returns the path on the client, if the origin is one. */
export function withoutClient(origin: string): string | undefined {
  return origin.startsWith(`${CLIENT}/`) ? origin.slice(CLIENT.length) : undefined;
}

export interface SyncFile extends Choices {
  origin: string;
  declarations: Declaration[];
  skippedHooks?: Declaration[];
  /** A dry run lists these, for the objects that were skipped. */
  obstacles?: Obstacle[];
  /** The project names the app of the file's objects, unless something else does. A word like `pod/NAME` has none. */
  project?: Project;
}

export interface SyncRequest {
  files: SyncFile[];
  /** These folders were read whole. */
  folders?: { path: string; recursive: boolean }[];
  /** These files in those folders are no manifests. */
  skippedFiles?: string[];
  /** With `--host`, this says by origin what has become of the client's files that the node has objects from. */
  clientFiles?: Record<string, { exists: boolean; whyUnread?: string }>;
  /**
   * `prune` applies the files, and also removes what their app no longer has. With no files, `delete` removes `app`,
   * and `rollback` returns it to `revision`.
   */
  mode: "apply" | "prune" | "delete" | "rollback";
  dryRun: boolean;
  app?: string;
  /** The default is the revision before the app's last change. */
  revision?: number;
  /** The user gave this namespace with -n. */
  namespace?: string;
  /** The user typed no -n, so objects that name no namespace have got this one. */
  impliedNamespace?: string;
  /** Objects of other apps are moved to the request's app, and not refused. */
  takeOver?: boolean;
  /** A release's Secrets get the given values, even those that may be generated. */
  newSecrets?: boolean;
  /** These hooks run, whether or not the release is installed. */
  hooks?: HookEvent;
  /** This continues a sync with Helm hooks. It is the `steps` of the last result, once those have succeeded. */
  afterSteps?: Record<string, number>;
  graceSeconds?: number;
  /** `delete` also removes the data of the named claims. */
  volumes?: boolean;
}

/** SyncChange says what a command does to one object, or to one of a workload's pods or claims. */
export interface SyncChange extends ObjectRef {
  action: "create" | "replace" | "update" | "unchanged" | "delete" | "absent";
  reason?: string;
  /** The command waits for the pod with this UID. */
  uid?: string;
  /** The pod or workload needs a ConfigMap, a Secret or a claim that is not there. */
  lacksObject?: boolean;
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
  /** The claim is of a replica that is scaled away under `whenScaled: Delete`, so its own folder goes too. */
  losesData?: boolean;
  /** The Job or Pod is a Helm hook that runs for this event, such as `pre-upgrade`. The command waits for its end. */
  hook?: string;
  /** `restart` of a CronJob has begun this run. */
  run?: string;
}

export interface SyncResult {
  changes: SyncChange[];
  /** The command also waits for these changes to system pods, and tells of them only if they fail. */
  system?: SyncChange[];
  notes: string[];
  /** These say what will not run as it is written. */
  warnings?: string[];
  /** A dry run lists what would keep its apps from working. Some of these lines are among the notes and warnings too. */
  obstacles?: string[];
  /** The dry run tells what the agent would do if its followed files held the same. */
  previewsFollowed?: boolean;
  /** The sync has made these revisions, by app. */
  revisions?: Record<string, number>;
  /** The rollback returns to this revision. */
  rolledBackTo?: number;
  /** By app: only this step of the Helm release was applied. Wait for `changes`, then ask again with `afterSteps`. */
  steps?: Record<string, number>;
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
