import { refusalOf } from "../decide/admission";
import { requestDeletion } from "../decide/advance";
import { Notifier } from "../lib/notifier";
import type { NodeObject, SourceKind } from "../model/manifest";
import { allContainers, fullName, type ObjectName, type Pod } from "../model/pod";
import { containerRecord, type DesiredPod, hasEverRun, holdsName, newRecord, type PodRecord } from "../model/record";
import type { PullProgress } from "../model/runtime";
import type { RecordChange } from "../report/status-manager";
import type { Catalog } from "../sources/catalog";
import { ServiceDirectory } from "./service-directory";
import { PodWorker } from "./worker";
import type { Neighbourhood, NodeServices } from "./worker-context";

export interface ManagerOptions {
  catalog: Catalog;
  seen(kind: SourceKind): boolean;
  /** A one-shot sync looks after only the pods that it is told to `tend`. */
  tendsAll: boolean;
}

/** Gives each pod a worker, and decides which version of a pod has its name. It touches no container itself. */
export class PodManager {
  /** Something that a view shows, and that is in no record, has changed. */
  readonly activity = new Notifier();
  readonly #workers = new Map<string, PodWorker>();
  readonly #directory: ServiceDirectory;
  readonly #neighbourhood: Neighbourhood;
  readonly #tended = new Set<string>();
  readonly #unsettled = new Map<string, ObjectName>();
  /** Pods of ours that have containers and no record. */
  #orphans: DesiredPod[] = [];
  #stopped = false;

  constructor(
    private readonly services: NodeServices,
    private readonly options: ManagerOptions,
  ) {
    this.#directory = new ServiceDirectory(options.catalog, services.statuses, () => this.#refreshFiles());
    this.#neighbourhood = {
      tends: ({ metadata }) => this.#tends(metadata),
      refusal: ({ metadata }) => {
        const desired = options.catalog.pod(metadata);
        return desired && refusalOf(desired, services.policy);
      },
      nameTaken: (pod) => this.#nameTaken(pod),
      serviceHosts: (pod) => this.#directory.hostsFor(pod),
      onPullProgress: () => this.activity.notify(),
    };
  }

  /** The orphans found at start-up come first, so that no new pod starts under a name that one of them holds. */
  start(orphans: DesiredPod[]): void {
    const { statuses } = this.services;
    this.#orphans = orphans;
    for (const record of statuses.all()) this.#addWorker(record).wake();
    statuses.changes.listen((change) => this.#recordChanged(change));
    this.options.catalog.changes.listen((objects) => this.#objectsChanged(objects));
    for (const { pod } of [...statuses.all(), ...this.options.catalog.pods(), ...orphans]) this.#settle(pod.metadata);
  }

  stop(): void {
    this.#stopped = true;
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

  get orphans(): DesiredPod[] {
    return this.#orphans.filter(({ pod }) => !this.#workers.has(pod.metadata.uid));
  }

  setOrphans(orphans: DesiredPod[]): void {
    const affected = [...this.#orphans, ...orphans];
    this.#orphans = orphans;
    for (const { pod } of affected) this.#settle(pod.metadata);
  }

  pullsOf(uid: string): Record<string, PullProgress> {
    return this.#workers.get(uid)?.pulls ?? {};
  }

  wake(uid: string): void {
    this.#workers.get(uid)?.wake();
  }

  wakeAll(): void {
    for (const worker of this.#workers.values()) worker.retry([]);
  }

  /** Takes up a pod that a sync has named, and tries its failed steps again. */
  tend(name: ObjectName): void {
    if (!this.options.tendsAll) this.#tended.add(fullName(name));
    this.#settle(name);
    for (const worker of this.#workersNamed(name)) worker.retry(["pull", "launch"]);
  }

  /** The pods under a name, in any version and stage, orphans included. */
  named(name: ObjectName): Pod[] {
    return [...this.services.statuses.named(name), ...this.#orphansNamed(name)].map(({ pod }) => pod);
  }

  /** Deletes every version of a pod that the catalog no longer has, or shortens a stop under way. */
  delete(name: ObjectName, reason: string, graceSeconds?: number): void {
    for (const pod of this.named(name)) this.#delete(pod, reason, graceSeconds);
  }

  /** Brings the workers of one name in line with the catalog. */
  #settle(name: ObjectName): void {
    if (this.#stopped || !this.#tends(name)) return;
    const desired = this.options.catalog.pod(name);
    const successor = desired && this.#workerFor(desired);
    const isWanted = (pod: Pod): boolean => pod.metadata.uid === desired?.pod.metadata.uid;
    const reason = desired ? "its manifest changed" : "its manifest is gone";
    const replaceable = successor !== undefined && isPrepared(successor.record);
    for (const { record } of this.#workersNamed(name)) {
      if (isWanted(record.pod) || record.deletion) continue;
      if (!desired || replaceable || !hasEverRun(record)) this.#delete(record.pod, reason);
    }
    for (const { pod, source } of this.#orphansNamed(name)) {
      if (desired ? replaceable : this.options.seen(source.kind)) this.#delete(pod, reason);
    }
    if (successor?.record.stage === "waiting" && !this.#nameTaken(successor.record.pod)) successor.wake();
  }

  #workerFor(desired: DesiredPod): PodWorker {
    const worker = this.#workers.get(desired.pod.metadata.uid);
    if (!worker) return this.#addPod(desired, (record) => record);
    const { source, deletion } = worker.record;
    if (!deletion && !Bun.deepEquals(source, desired.source))
      worker.update((record) => ({ ...record, source: desired.source }));
    return worker;
  }

  #delete(pod: Pod, reason: string, graceSeconds?: number): void {
    const { uid } = pod.metadata;
    const change = (record: PodRecord): PodRecord =>
      requestDeletion(record, reason, this.services.clock.now(), graceSeconds);
    const orphan = this.orphans.find((other) => other.pod.metadata.uid === uid);
    if (orphan) this.#addPod(orphan, change);
    else this.#workers.get(uid)?.update(change);
  }

  #addPod(desired: DesiredPod, change: (record: PodRecord) => PodRecord): PodWorker {
    this.#orphans = this.#orphans.filter(({ pod }) => pod.metadata.uid !== desired.pod.metadata.uid);
    const worker = this.#addWorker(newRecord(desired, this.services.clock.now()));
    worker.update(change);
    return worker;
  }

  #addWorker(record: PodRecord): PodWorker {
    const worker = new PodWorker(record, this.services, this.#neighbourhood);
    this.#workers.set(record.pod.metadata.uid, worker);
    return worker;
  }

  #recordChanged({ before, after }: RecordChange): void {
    const pod = (after ?? before)?.pod;
    if (!pod) return;
    const { metadata } = pod;
    if (!after) {
      this.#workers.get(metadata.uid)?.end();
      this.#workers.delete(metadata.uid);
      this.services.logger.info("The pod is gone", { pod: fullName(metadata), reason: "Deleted" });
    }
    this.#settleSoon(metadata);
  }

  /** Not at once: a worker may be in the middle of publishing, or a sync about to give a grace period. */
  #settleSoon(name: ObjectName): void {
    if (this.#unsettled.size === 0) queueMicrotask(() => this.#settlePending());
    this.#unsettled.set(fullName(name), name);
  }

  #settlePending(): void {
    const names = [...this.#unsettled.values()];
    this.#unsettled.clear();
    for (const name of names) this.#settle(name);
  }

  #objectsChanged(objects: NodeObject[]): void {
    for (const { kind, metadata } of objects) if (kind === "Pod") this.#settleSoon(metadata);
    if (objects.every(({ kind }) => kind === "Pod" || kind === "Service")) return;
    this.#refreshFiles();
    for (const worker of this.#workers.values()) {
      const { hold, containers } = worker.record;
      // A new Secret may also be the login that a pull lacked.
      if (hold || Object.values(containers).some(({ setback }) => setback)) worker.retry(["pull", "launch"]);
    }
  }

  #refreshFiles(): void {
    for (const worker of this.#workers.values()) worker.refreshFiles();
  }

  #tends(name: ObjectName): boolean {
    return this.options.tendsAll || this.#tended.has(fullName(name));
  }

  #nameTaken({ metadata }: Pod): boolean {
    const others = this.services.statuses.named(metadata).filter(({ pod }) => pod.metadata.uid !== metadata.uid);
    const keepsName = (record: PodRecord): boolean =>
      holdsName(record) || (record.deletion ? record.stage === "waiting" : record.stage === "stopped");
    return others.some(keepsName) || this.#orphansNamed(metadata).length > 0;
  }

  #workersNamed(name: ObjectName): PodWorker[] {
    return this.services.statuses.named(name).flatMap(({ pod }) => this.#workers.get(pod.metadata.uid) ?? []);
  }

  #orphansNamed(name: ObjectName): DesiredPod[] {
    return this.orphans.filter(({ pod }) => fullName(pod.metadata) === fullName(name));
  }
}

/** An edited pod may stop its predecessor once nothing known would keep it from starting. */
function isPrepared(record: PodRecord): boolean {
  if (record.deletion || record.hold) return false;
  return (
    record.stage !== "waiting" || allContainers(record.pod).every(({ name }) => containerRecord(record, name).image)
  );
}
