import type { ImageFetcher } from "../images/fetcher";
import type { Clock } from "../lib/clock";
import type { Logger } from "../lib/logger";
import type { EventNote } from "../model/event";
import type { ObjectLookup } from "../model/manifest";
import type { NodeFacts } from "../model/node";
import type { Container, Pod } from "../model/pod";
import type { HostEntry, PodSetup, WaitingReason } from "../model/pod-setup";
import type { Policy } from "../model/policy";
import type { PodRecord, PodWaitingReason, Refusal, ResizeRefusal } from "../model/record";
import type { MountInUse, Runtime } from "../model/runtime";
import type { Store } from "../model/store";
import type { Mask } from "../podspec/secret-mask";
import type { ProbeManager } from "../probes/manager";
import type { ProbeResults } from "../probes/results";
import type { NodeServices } from "../services/node-services";
import type { Metrics } from "../stats/metrics";
import type { RecordEvent } from "../store/event-recorder";
import type { PodRecords } from "../store/pod-records";

/** What all workers of a node share. */
export interface WorkerDeps {
  clock: Clock;
  /** In [0, 1), for jitter. */
  random(): number;
  logger: Logger;
  policy: Policy;
  node: NodeFacts;
  runtime: Runtime;
  setup: PodSetup;
  images: Pick<ImageFetcher, "fetch">;
  probes: Pick<ProbeManager, "match">;
  probeResults: Pick<ProbeResults, "states">;
  records: PodRecords;
  recordEvent: RecordEvent;
  store: Pick<Store, "keyedDigest">;
  services: NodeServices;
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

/** What a worker cannot tell from its own pod. */
export interface NodeContext {
  /** False for a pod that a one-shot sync did not name: only its files are kept up to date. */
  manages(pod: Pod): boolean;
  /** Why the node does not admit the pod now, or the other edits that it needs. */
  checkAdmission(pod: Pod): { rejection?: Refusal } & Pick<PodRecord, "jointEdits">;
  checkResize(pod: Pod, resized: Pod): ResizeRefusal | undefined;
  nameTaken(pod: Pod): boolean;
  writers: Writers;
  objects(record: PodRecord): ObjectLookup;
  /** Why it is not yet known which of its objects exist. */
  objectsLoaded(record: PodRecord): Promise<WaitingReason | undefined>;
  serviceHosts(record: PodRecord): HostEntry[];
  /** Something that a view shows, and that is in no record, has changed. */
  onActivity(): void;
}

/** A worker, as its actions and tasks see it. */
export interface PodHandle {
  readonly record: PodRecord;
  readonly objects: ObjectLookup;
  /** For every text that a container or the engine wrote. */
  readonly mask: Mask;
  foldersOf(container: Container): string[];
  /** Stores a change to the record and wakes the worker. */
  update(change: (record: PodRecord) => PodRecord): void;
  event(note: EventNote): void;
}
