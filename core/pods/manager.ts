import { admissible } from "../admission/admit";
import { PREEMPTED } from "../admission/preemption";
import { Notifier } from "../lib/notifier";
import { applyDesired, keepForLogs, release } from "../lifecycle/apply-desired";
import { type EvictionCause, evict } from "../lifecycle/eviction";
import { isPrepared, keepsName } from "../lifecycle/replacement";
import type { ObjectLookup } from "../model/manifest";
import { fullName, type ObjectName, type Pod, WORKLOAD_ANNOTATION } from "../model/pod";
import { type DesiredPod, hasEverRun, hasStopped, holdsName, newRecord, type PodRecord } from "../model/record";
import { definesServices } from "../model/service";
import { traitsOf } from "../model/source-traits";
import type { PodView } from "../model/view";
import { isWorkloadKind } from "../model/workload";
import { HIDDEN } from "../podspec/secret-mask";
import type { Scope } from "../sources/scope";
import type { RecordChange } from "../store/pod-records";
import type { WorkloadManager } from "../workloads/manager";
import { FolderWriters } from "./folder-writers";
import { LingeringPods } from "./lingering-pods";
import { type NodeContextDeps, nodeContextOf } from "./node-context";
import type { Orphan } from "./orphans";
import { PodWorker } from "./worker";
import type { NodeContext, WorkerDeps } from "./worker-context";

export interface ManagerOptions extends NodeContextDeps {
  scope: Scope;
  workloads: Pick<WorkloadManager, "pods" | "ownerOf">;
}

type Change = (record: PodRecord) => PodRecord;

/** PodManager gives each pod a worker, and decides which version of a pod has its name. It touches no container itself. */
export class PodManager {
  /** Something that a view shows, and that is in no record, has changed. */
  readonly activity = new Notifier();
  readonly #workers = new Map<string, PodWorker>();
  readonly #nodeContext: NodeContext;
  readonly #writers: FolderWriters;
  readonly #lingering: LingeringPods;
  /** By UID, the grace periods that a sync has given to pods that linger. */
  readonly #laterGrace = new Map<string, number | undefined>();
  readonly #pending = new Map<string, ObjectName>();
  /** Pods of ours that have containers and no record. */
  #orphans: Orphan[] = [];
  #stopped = false;

  constructor(
    private readonly deps: WorkerDeps,
    private readonly options: ManagerOptions,
  ) {
    const lookAfter = (name: ObjectName): void => {
      if (!this.#inScope(name)) queueMicrotask(() => this.addToScope(name));
    };
    this.#writers = new FolderWriters({
      ...deps,
      ...options,
      wake: (uid) => this.wake(uid),
      lookAfter,
    });
    this.#lingering = new LingeringPods({
      ...deps,
      ...options,
      allocatable: () => admissible(options.capacity(), false),
      release: (name) => this.#reconcile(name),
      lookAfter,
      onChange: () => this.activity.notify(),
    });
    this.#nodeContext = {
      ...nodeContextOf(deps, options, () => {
        for (const worker of this.#manifestWorkers()) worker.refreshFiles();
      }),
      inScope: ({ metadata }) => this.#inScope(metadata),
      nameTaken: (pod) => this.#nameTaken(pod),
      writers: this.#writers,
      onActivity: () => this.activity.notify(),
    };
  }

  /** The orphans found at start-up come first, so that no new pod starts under a name that one of them holds. */
  start(orphans: Orphan[]): void {
    const { records, services } = this.deps;
    const { desired, catalog, clusterObjects } = this.options;
    this.#orphans = orphans;
    this.#writers.setOrphans(orphans);
    for (const record of records.all()) this.#addWorker(record).wake();
    records.changes.listen((change) => this.#recordChanged(change));
    for (const cause of [records.changes, records.firstObservations, desired.changes, catalog.changes])
      cause.listen(() => this.#lingering.reviewSoon());
    // A Service may have given up a port.
    services.changes.listen(() => this.#wakeRefused());
    desired.changes.listen((name) => this.#desireChanged(name));
    catalog.changes.listen((objects) => {
      if (objects.every(({ kind }) => kind === "Pod" || definesServices({ kind }) || isWorkloadKind(kind))) return;
      for (const worker of this.#manifestWorkers()) worker.objectsChanged();
    });
    clusterObjects?.changes.listen((uid) => this.#workers.get(uid)?.objectsChanged());
    // The desired pods come first, because joining a cluster renames a manifest's pod, and must not end it.
    for (const { pod } of [...desired.all(), ...records.all(), ...orphans]) this.#reconcileSoon(pod.metadata);
  }

  stop(): void {
    this.#stopped = true;
    this.#lingering.stop();
    for (const worker of this.#workers.values()) worker.end();
  }

  /** Resolves when no worker has work in hand. Pulls and hooks do not count. */
  async idle(): Promise<void> {
    for (;;) {
      await Promise.resolve();
      const busy = [...this.#workers.values()].flatMap((worker) => worker.busy ?? []);
      if (busy.length === 0) return;
      await Promise.all(busy);
    }
  }

  get orphans(): Orphan[] {
    return this.#orphans;
  }

  setOrphans(orphans: Orphan[]): void {
    for (const { pod } of [...this.#orphans, ...orphans]) this.#reconcileSoon(pod.metadata);
    this.#orphans = orphans;
    this.#writers.setOrphans(orphans);
  }

  /** progressOf returns what a view shows of a pod, and what is not in its record. */
  progressOf(uid: string): Pick<PodView, "pulls" | "syncProblem" | "lingering"> {
    const { pulls = {}, syncProblem } = this.#workers.get(uid) ?? {};
    return { pulls, syncProblem, lingering: this.#lingering.get(uid) };
  }

  objectsOf(record: PodRecord): ObjectLookup {
    return this.#nodeContext.objects(record);
  }

  /** Hides a pod's Secret values in a text that it, or the engine, wrote. */
  maskSecrets(uid: string, text: string): string {
    return this.#workers.get(uid)?.mask(text) ?? HIDDEN;
  }

  wake(uid: string): void {
    this.#workers.get(uid)?.wake();
  }

  wakeAll(): void {
    for (const worker of this.#workers.values()) worker.retry([]);
  }

  /** The node's labels, room or network have changed. */
  nodeChanged(): void {
    this.#wakeRefused();
    for (const worker of this.#workers.values()) if (worker.record.sandboxFailure) worker.retry(["launch"]);
  }

  #wakeRefused(): void {
    for (const worker of this.#workers.values()) {
      const { blockedBy, jointEdits, resize } = worker.record;
      if (blockedBy?.refused || jointEdits || resize?.refusal) worker.wake();
    }
  }

  evict(uid: string, cause: EvictionCause, graceSeconds?: number): void {
    this.#workers.get(uid)?.update((record) => evict(record, cause, this.deps.clock.now(), graceSeconds));
  }

  /** Adds a pod that a command has named to the scope, and tries its failed steps again. */
  addToScope(name: ObjectName): void {
    this.options.scope.add("Pod", this.options.desired.writtenName(name) ?? name);
    this.#reconcile(name);
    for (const worker of this.#workersNamed(name)) worker.retry(["pull", "launch"]);
  }

  /** Returns whether the pod is still there. */
  changeEphemeral(uid: string, change: Change): boolean {
    this.#workers.get(uid)?.changeEphemeral(change);
    return this.#workers.has(uid);
  }

  /** Deletes every version of a pod that is no longer desired, or shortens a stop under way. */
  delete(name: ObjectName, reason: string, graceSeconds?: number): void {
    for (const { pod } of [...this.deps.records.named(name), ...this.#orphansNamed(name)])
      this.#delete(pod, reason, graceSeconds);
  }

  /** withdraw is like `delete`, but a pod that a Service still needs lingers until its successor is available. */
  withdraw(name: ObjectName, reason: string, graceSeconds?: number): void {
    for (const record of [...this.deps.records.named(name), ...this.#orphansNamed(name)]) {
      const { uid } = record.pod.metadata;
      if (this.#lingering.spares(uid)) this.#laterGrace.set(uid, graceSeconds ?? this.#laterGrace.get(uid));
      else this.#delete(record.pod, reason, graceSeconds);
    }
  }

  /** Gives the desired pod of this name a worker, and deletes the other pods of that name once they may go. */
  #reconcile(name: ObjectName): void {
    if (this.#stopped || !this.#inScope(name)) return;
    const desired = this.options.desired.get(name);
    if (desired) this.#laterGrace.delete(desired.pod.metadata.uid);
    const successor = desired && this.#workerFor(desired);
    const canStart =
      successor !== undefined && isPrepared(successor.record) && this.#jointEditsPrepared(successor.record);
    for (const worker of this.#workersNamed(name)) {
      const { record } = worker;
      const { uid } = record.pod.metadata;
      const isEarlierTry = desired?.earlierTries?.includes(uid);
      if (record.deletion?.keepsLogs && !isEarlierTry) this.#delete(record.pod, "its logs are no longer kept");
      const reason = worker === successor ? undefined : this.#whyDelete(record, desired, canStart);
      if (reason && isEarlierTry) worker.update((latest) => keepForLogs(latest, this.deps.clock.now()));
      else if (reason) this.#delete(record.pod, reason, this.#laterGrace.get(uid));
    }
    for (const { pod, source, neverStarted } of this.#orphansNamed(name)) {
      // Deleting a cluster's pod reports it as Failed, so even one that never started waits for the API server's list.
      const losesNothing = neverStarted && traitsOf({ source }).local;
      const unwanted = desired ? canStart : losesNothing || this.options.desired.seen(source.kind);
      if (unwanted) this.#delete(pod, "no source wants it");
    }
    const waiting = successor?.record;
    if (waiting?.stage === "waiting" && !waiting.blockedBy && !this.#nameTaken(waiting.pod)) successor?.wake();
  }

  /** Judges a pod that is not the desired one. A manifest's old pod stays until its successor can start. */
  #whyDelete(record: PodRecord, desired: DesiredPod | undefined, successorCanStart: boolean): string | undefined {
    if (record.deletion && !record.deletion.awaitsSource) return undefined;
    if (!traitsOf(record).local)
      return desired || this.options.desired.seen(record.source.kind) ? "it is gone from the API server" : undefined;
    const { uid, annotations } = record.pod.metadata;
    const unwanted = annotations?.[WORKLOAD_ANNOTATION] ? "its workload no longer wants it" : "its manifest is gone";
    if (!desired) return this.#lingering.spares(uid) ? undefined : unwanted;
    return successorCanStart || !hasEverRun(record) ? "its manifest changed" : undefined;
  }

  #jointEditsPrepared({ jointEdits = [] }: PodRecord): boolean {
    return jointEdits.map(({ uid }) => this.deps.records.get(uid)).every((edit) => edit && isPrepared(edit));
  }

  #workerFor(desired: DesiredPod): PodWorker {
    const change: Change = (record) => applyDesired(record, desired, this.deps.clock.now());
    const worker = this.#workers.get(desired.pod.metadata.uid);
    if (!worker) return this.#addPod(desired, change);
    const before = worker.record;
    if ((before.deletion && !before.deletion.awaitsSource) || Bun.deepEquals(change(before), before)) return worker;
    worker.update(change);
    // A new ephemeral container may need more ConfigMaps or Secrets.
    this.#trackObjects(worker.record);
    // Its labels and annotations may be in its files.
    worker.refreshFiles();
    return worker;
  }

  #delete(pod: Pod, reason: string, graceSeconds?: number): void {
    const { uid } = pod.metadata;
    const change: Change = (record) => release(record, reason, this.deps.clock.now(), graceSeconds);
    const orphan = this.#orphans.find((other) => other.pod.metadata.uid === uid);
    if (orphan) this.#addPod(orphan, change);
    else this.#workers.get(uid)?.update(change);
  }

  #addPod(desired: DesiredPod, change: Change): PodWorker {
    this.#orphans = this.#orphans.filter(({ pod }) => pod.metadata.uid !== desired.pod.metadata.uid);
    const worker = this.#addWorker(newRecord(desired, this.deps.clock.now()));
    worker.update(change);
    return worker;
  }

  #addWorker(record: PodRecord): PodWorker {
    const worker = new PodWorker(record, this.deps, this.#nodeContext);
    this.#workers.set(record.pod.metadata.uid, worker);
    this.#trackObjects(record);
    return worker;
  }

  #trackObjects(record: PodRecord): void {
    if (traitsOf(record).objects === "cluster" && !hasStopped(record)) this.options.clusterObjects?.track(record.pod);
  }

  #recordChanged({ before, after }: RecordChange): void {
    const record = after ?? before;
    if (!record) return;
    const { metadata } = record.pod;
    if (traitsOf(record).objects === "cluster" && hasStopped(record))
      this.options.clusterObjects?.untrack(metadata.uid);
    if (!after) {
      this.#workers.get(metadata.uid)?.end();
      this.#workers.delete(metadata.uid);
      this.#laterGrace.delete(metadata.uid);
      this.deps.logger.info("The pod is gone", { pod: fullName(metadata), reason: "Deleted" });
    }
    const mayHaveShrunk = before?.resize && !after?.resize;
    if (before && holdsName(before) && (mayHaveShrunk || !(after && holdsName(after)))) this.#wakeRefused();
    if (after?.stage === "waiting") for (const uid of after.blockedBy?.preempts ?? []) this.evict(uid, PREEMPTED);
    for (const edit of after?.jointEdits ?? []) {
      // It may have been refused before this one came.
      if (!before?.jointEdits) this.wake(edit.uid);
      this.#reconcileSoon(edit);
    }
    this.#reconcileSoon(metadata);
  }

  #desireChanged(name: ObjectName): void {
    // A pod that the API server deletes by force is gone by the next turn, and its grace period with it.
    const desired = this.options.desired.get(name);
    if (desired?.deletionGraceSeconds !== undefined && this.#workers.has(desired.pod.metadata.uid))
      this.#reconcile(name);
    else this.#reconcileSoon(name);
  }

  /** Reconciles in a microtask. Right now a worker may be publishing, or a sync may be about to give a grace period. */
  #reconcileSoon(name: ObjectName): void {
    if (this.#pending.size === 0) {
      queueMicrotask(() => {
        const names = [...this.#pending.values()];
        this.#pending.clear();
        for (const one of names) this.#reconcile(one);
      });
    }
    this.#pending.set(fullName(name), name);
  }

  #inScope(name: ObjectName): boolean {
    return this.options.scope.includes("Pod", this.options.desired.writtenName(name) ?? name);
  }

  #nameTaken({ metadata }: Pod): boolean {
    const { records } = this.deps;
    const others = records.named(metadata).filter(({ pod }) => pod.metadata.uid !== metadata.uid);
    return (
      others.some((other) => keepsName(other, records.isSaved(other.pod.metadata.uid))) ||
      this.#orphansNamed(metadata).length > 0 ||
      this.options.desired.get(metadata)?.deferred === true
    );
  }

  #manifestWorkers(): PodWorker[] {
    return [...this.#workers.values()].filter(({ record }) => traitsOf(record).objects === "catalog");
  }

  #workersNamed(name: ObjectName): PodWorker[] {
    return this.deps.records.named(name).flatMap(({ pod }) => this.#workers.get(pod.metadata.uid) ?? []);
  }

  #orphansNamed(name: ObjectName): Orphan[] {
    return this.#orphans.filter(({ pod }) => fullName(pod.metadata) === fullName(name));
  }
}
