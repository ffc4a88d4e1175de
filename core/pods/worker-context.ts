import type { NameService } from "../dns/name-service";
import type { ImageFetcher } from "../images/fetcher";
import type { Clock } from "../lib/clock";
import type { Logger } from "../lib/logger";
import type { NodeDevices } from "../model/devices";
import type { EventNote } from "../model/event";
import type { HistoryStore } from "../model/history";
import type { ObjectLookup } from "../model/manifest";
import type { NodeFacts } from "../model/node";
import type { Container, Pod } from "../model/pod";
import type { HostEntry, PodSetup, WaitingReason } from "../model/pod-setup";
import type { Policy } from "../model/policy";
import type { PodRecord, PodWaitingReason, Refusal, ResizeRefusal } from "../model/record";
import type { MountInUse, Runtime } from "../model/runtime";
import type { Store } from "../model/store";
import type { NodePolicies } from "../network-policy/node-policies";
import type { Mask } from "../podspec/secret-mask";
import type { ProbeManager } from "../probes/manager";
import type { ProbeResults } from "../probes/results";
import type { NodeServices } from "../services/node-services";
import type { Metrics } from "../stats/metrics";
import type { RecordEvent } from "../store/event-recorder";
import type { PodRecords } from "../store/pod-records";

/** WorkerDeps is what all workers of a node share. */
export interface WorkerDeps {
  clock: Clock;
  /** Returns a number in [0, 1), for jitter. */
  random(): number;
  logger: Logger;
  policy: Policy;
  node: NodeFacts;
  /** Without this, the node has no devices. */
  devices?: { read(): NodeDevices };
  runtime: Runtime;
  setup: PodSetup;
  images: Pick<ImageFetcher, "fetch">;
  probes: Pick<ProbeManager, "match">;
  probeResults: Pick<ProbeResults, "states">;
  records: PodRecords;
  recordEvent: RecordEvent;
  store: Pick<Store, "keyedDigest" | "seal" | "unseal" | "events">;
  /** Without this, nothing is kept of a pod that has gone. */
  history?: HistoryStore;
  services: NodeServices;
  policies: NodePolicies;
  names: Pick<NameService, "address" | "servingAddress" | "addressFor" | "isFor" | "arrivals">;
  metrics: Pick<Metrics, "podStarted" | "podSynced">;
}

/** Writers tells a worker who else writes to its pod's folders. */
export interface Writers {
  /** foldersOf returns the folders that a container would write to if it were created now. */
  foldersOf(record: PodRecord, container: Container): string[];
  /** mountsInDoubt asks the engine what `check` cannot tell from the records. Usually that is nothing. */
  mountsInDoubt(record: PodRecord): Promise<MountInUse[]>;
  /** check returns why a waiting pod must not start yet. The caller admits the pod before it awaits anything. */
  check(record: PodRecord, mounts: MountInUse[]): PodWaitingReason | undefined;
}

/** NodeContext answers what a worker cannot tell from its own pod. */
export interface NodeContext {
  /** Returns false for a pod that a `sync` with no agent did not name. Only that pod's files are kept up to date. */
  inScope(pod: Pod): boolean;
  /** Returns why the node does not admit the pod now, or the other edits that must go ahead for it to fit. */
  checkAdmission(pod: Pod): { rejection?: Refusal } & Pick<PodRecord, "jointEdits">;
  checkResize(pod: Pod, resized: Pod): ResizeRefusal | undefined;
  nameTaken(pod: Pod): boolean;
  writers: Writers;
  objects(record: PodRecord): ObjectLookup;
  /** Resolves with a reason while the pod's ConfigMaps, Secrets and claims have not been fetched yet. */
  objectsLoaded(record: PodRecord): Promise<WaitingReason | undefined>;
  serviceHosts(record: PodRecord): HostEntry[];
  /**
   * A worker calls onActivity when something changes that `status` shows and no record holds, such as a pull's
   * progress.
   */
  onActivity(): void;
}

/** PodHandle is the part of a worker that its actions and tasks use. */
export interface PodHandle {
  readonly record: PodRecord;
  readonly objects: ObjectLookup;
  /** `mask` hides Secret values. Apply it to every text that a container or the engine wrote. */
  readonly mask: Mask;
  foldersOf(container: Container): string[];
  /** Stores a change to the record and wakes the worker. */
  update(change: (record: PodRecord) => PodRecord): void;
  event(note: EventNote): void;
}
