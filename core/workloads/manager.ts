import { writeToOneFolder } from "../admission/one-writer";
import type { Cancel, Clock } from "../lib/clock";
import { Failure } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { Notifier } from "../lib/notifier";
import { limitsOf } from "../manifests/workload-pods";
import { fullName, type ObjectName, type Pod } from "../model/pod";
import { RETRY_MS } from "../model/policy";
import type { DesiredPod, PodRecord } from "../model/record";
import type { WorkloadView } from "../model/view";
import type { RolloutFailure, WorkloadState } from "../model/workload";
import type { Catalog } from "../sources/catalog";
import type { ClaimBinder } from "../sources/claim-binder";
import { objectKey } from "../sources/entry";
import type { Scope } from "../sources/scope";
import { migrateJobLimits } from "../store/migrations";
import type { PodRecords } from "../store/pod-records";
import { shiftDeadlines } from "./clock-step";
import { type ControllerInput, type ControllerResult, uidOf, type WantedPod } from "./controller";
import { type Declared, declaredOf } from "./declared";
import { logStatus } from "./log";
import { Members, ownerKeyOf, ownerKeysOf } from "./members";
import { reconcile } from "./reconcile";
import { stateAfterRestart, withRestarts } from "./restart";
import { WorkloadStates, type WorkloadStore } from "./states";

export interface WorkloadManagerDeps {
  catalog: Pick<Catalog, "entries" | "changes" | "claim">;
  claims: Pick<ClaimBinder, "folders">;
  records: Pick<PodRecords, "all" | "changes" | "isObserved" | "firstObservations">;
  store: WorkloadStore;
  clock: Clock;
  logger: Logger;
  /** The pods that had containers and no record at start-up. */
  orphans: { pod: Pod }[];
  scope: Scope;
}

interface Controlled {
  declared: Declared;
  result?: ControllerResult;
  /** The last failure whose details were asked for. */
  explaining?: RolloutFailure;
  timer?: { at: number; cancel: Cancel };
}

/**
 * WorkloadManager runs the controllers, and so turns the catalog into the pods that should run now. The pod manager
 * reads them through `pod` and `pods`. It stops every other pod, unless `lingeringPods` says that a Service still needs
 * it. Names are as they were written.
 */
export class WorkloadManager {
  /** The pod that is wanted under this name has changed, or none is wanted any more. */
  readonly changes = new Notifier<ObjectName>();
  /** A workload's status has changed. */
  readonly activity = new Notifier();
  /** A rollout has failed, and its pod's last warning and log lines should be read and given to `explain`. */
  readonly failures = new Notifier<{ key: string; failure: RolloutFailure }>();
  /** A StatefulSet wants this claim's data deleted, and then to be told through `claimDeleted`. */
  readonly claimDeletions = new Notifier<{ key: string; claim: ObjectName }>();
  readonly #controlled = new Map<string, Controlled>();
  #byOwner = new Map<string, Declared[]>();
  readonly #wanted = new Map<string, { key: string; desired: DesiredPod }>();
  readonly #dirty = new Set<string>();
  readonly #states: WorkloadStates;
  readonly #members: Members;
  #steppedMs: number;
  #flushing = false;
  #stopped = false;

  constructor(private readonly deps: WorkloadManagerDeps) {
    const { catalog, records, store, logger, orphans } = deps;
    this.#states = new WorkloadStates(store, logger);
    this.#steppedMs = deps.clock.steppedMs();
    this.#members = new Members(records.all(), orphans);
    catalog.changes.listen(() => this.#readCatalog());
    records.changes.listen(({ before, after }) => {
      const record = after ?? before;
      if (!record) return;
      this.#members.update(record, after);
      this.#podChanged(record);
    });
    records.firstObservations.listen((record) => this.#podChanged(record));
    this.#readCatalog();
    for (const [key, { declared }] of this.#controlled) {
      if (declared.workload?.kind === "Job")
        this.#states.remember(key, migrateJobLimits(this.#states.get(key), limitsOf(declared.workload.spec)));
    }
    // An agent may have been killed between a manifest's removal and that of its state.
    if (deps.scope.agentRunning)
      for (const key of this.#states.keys()) if (!this.#controlled.has(key)) this.#states.trySave(key, {});
  }

  stop(): void {
    this.#stopped = true;
    for (const { timer } of this.#controlled.values()) timer?.cancel();
  }

  pod(name: ObjectName): DesiredPod | undefined {
    this.#flush();
    return this.#wanted.get(fullName(name))?.desired;
  }

  pods(): DesiredPod[] {
    this.#flush();
    return [...this.#wanted.values()].map(({ desired }) => desired);
  }

  /** Returns the workload or Pod that wants this pod. */
  ownerOf(name: ObjectName): Declared | undefined {
    this.#flush();
    return this.declared(this.#wanted.get(fullName(name))?.key ?? "");
  }

  declared(key: string): Declared | undefined {
    return this.#controlled.get(key)?.declared;
  }

  /** Returns a workload's pods, of every version and stage, apart from any whose name a Pod's manifest has. */
  recordsOf(declared: Declared): PodRecord[] {
    return this.#members.of(declared).filter(({ pod }) => !this.#isTaken(declared, pod.metadata.name));
  }

  view(key: string): WorkloadView | undefined {
    this.#flush();
    const { declared, result } = this.#controlled.get(key) ?? {};
    if (!declared?.workload || !result) return undefined;
    const { kind, namespace, name, source, app, workload, template } = declared;
    const revision = template.metadata.uid;
    return { kind, namespace, name, labels: workload.metadata.labels, source, app, revision, ...result.status };
  }

  /** hasHadVersion tells whether a Deployment has ever been unpaused or had pods. Until then it makes none while paused. */
  hasHadVersion(key: string): boolean {
    this.#flush();
    return this.#controlled.get(key)?.result?.state.currentVersion !== undefined;
  }

  views(): WorkloadView[] {
    const order = ({ namespace, kind, name }: WorkloadView): string => `${namespace} ${name} ${kind}`;
    return [...this.#controlled.keys()]
      .flatMap((key) => this.view(key) ?? [])
      .sort((a, b) => (order(a) < order(b) ? -1 : 1));
  }

  /** Adds a workload or Pod to the scope, and returns the names of the pods that it has or wants. */
  addToScope(key: string): ObjectName[] {
    const controlled = this.#controlled.get(key);
    if (!controlled) return [];
    const { declared } = controlled;
    this.deps.scope.add(declared.kind, declared);
    this.#markDirty(key);
    this.#flush();
    return [...(controlled.result?.pods ?? []), ...this.recordsOf(declared)].map(({ pod }) => pod.metadata);
  }

  /** Restarts all of them, or throws and restarts none. */
  restart(targets: { key: string; podName?: string }[]): void {
    this.#flush();
    const states = new Map<string, WorkloadState>();
    for (const { key, podName } of targets) {
      const { declared, result } = this.#controlled.get(key) ?? {};
      if (!declared || !result) throw new Failure("not-found", `${key} not found`);
      const [records, state] = [this.recordsOf(declared), states.get(key) ?? result.state];
      states.set(
        key,
        stateAfterRestart({ declared, records, state, status: result.status, now: this.deps.clock.now(), podName }),
      );
    }
    this.#states.save(states);
    for (const key of states.keys()) this.#markDirty(key);
  }

  /** Replaces exactly these pods of a workload or Pod, and withdraws any restart of its others. */
  replacePods(key: string, uids: string[]): void {
    this.#flush();
    const state = this.#states.get(key);
    const declared = this.declared(key);
    if (!declared || uids.length + (state.restarts?.length ?? 0) === 0) return;
    this.#states.save([[key, withRestarts(state, uids, this.recordsOf(declared), this.deps.clock.now())]]);
    this.#markDirty(key);
  }

  /** Adds the last warning and log lines of a failure's pod to that failure. */
  explain(key: string, { uid, at }: RolloutFailure, details: Pick<RolloutFailure, "warning" | "logs">): void {
    const state = this.#states.get(key);
    if (this.#stopped || state.failure?.uid !== uid || state.failure.at !== at) return;
    this.#states.remember(key, { ...state, failure: { ...state.failure, ...details } });
    this.#markDirty(key);
  }

  awaitsDeletion(key: string, claim: ObjectName): boolean {
    this.#flush();
    return !this.#stopped && (this.#controlled.get(key)?.result?.claimsToDelete?.includes(claim.name) ?? false);
  }

  /** Lets a replica use the claim again. It throws if that cannot be stored, or a crash could cost the new data. */
  claimDeleted(key: string, claim: ObjectName): void {
    if (this.#stopped) return;
    const state = this.#states.get(key);
    const left = state.claimsToDelete?.filter((name) => name !== claim.name);
    this.#states.save([[key, { ...state, claimsToDelete: left?.length ? left : undefined }]]);
    this.#markDirty(key);
  }

  #readCatalog(): void {
    const all = [...this.deps.catalog.entries.values()].flatMap((entry) => declaredOf(entry) ?? []);
    const gone = [...this.#controlled].filter(([key]) => !this.deps.catalog.entries.has(key));
    this.#byOwner = Map.groupBy(all, ownerKeyOf);
    for (const declared of all) {
      const { key } = declared;
      const known = this.#controlled.get(key);
      // A rollout's surge pod gives its name up to a manifest that asks for it.
      if (known && Bun.deepEquals(known.declared, declared) && !known.result?.state.rollout) continue;
      this.#controlled.set(key, { ...known, declared });
      this.#markDirty(key);
    }
    for (const [key, { result, timer }] of gone) {
      timer?.cancel();
      this.#controlled.delete(key);
      this.#states.trySave(key, {});
      this.#states.remember(key, {});
      for (const { pod } of result?.pods ?? []) this.#want(key, pod.metadata, undefined);
      this.activity.notify();
    }
  }

  #podChanged({ pod }: PodRecord): void {
    for (const owner of ownerKeysOf(pod)) for (const { key } of this.#byOwner.get(owner) ?? []) this.#markDirty(key);
  }

  #markDirty(key: string): void {
    if (this.#dirty.size === 0) queueMicrotask(() => this.#flush());
    this.#dirty.add(key);
  }

  /** Runs the dirty controllers. Every query calls this first, so no pod is stopped because of an outdated result. */
  #flush(): void {
    if (this.#dirty.size === 0 || this.#flushing || this.#stopped) return;
    this.#followClock();
    this.#flushing = true;
    try {
      for (const key of this.#dirty) {
        this.#dirty.delete(key);
        const controlled = this.#controlled.get(key);
        if (controlled) this.#reconcile(controlled);
      }
    } finally {
      this.#flushing = false;
    }
  }

  #followClock(): void {
    const stepMs = this.deps.clock.steppedMs() - this.#steppedMs;
    if (stepMs === 0) return;
    this.#steppedMs += stepMs;
    for (const key of this.#states.keys()) {
      this.#states.remember(key, shiftDeadlines(this.#states.get(key), stepMs));
      this.#dirty.add(key);
    }
  }

  /** Outside the scope, a controller runs only to give its status: nothing is stored, timed or logged. */
  #reconcile(controlled: Controlled): void {
    const { scope, logger } = this.deps;
    const { declared, result: before } = controlled;
    const inScope = scope.includes(declared.kind, declared);
    const input = this.#inputFor(declared, inScope);
    const result = inScope ? this.#reconcileAndStore(declared, input) : reconcile(declared.workload, input);
    controlled.result = result;
    if (inScope) {
      this.#wakeAt(controlled, result.wakeAt);
      for (const { pod } of [...result.pods, ...input.records]) scope.add("Pod", pod.metadata);
    }
    this.#handOverPods(declared, before?.pods ?? [], result.pods);
    if (inScope) this.#askForExplanation(controlled, result.state.failure);
    for (const name of result.claimsToDelete ?? [])
      this.claimDeletions.notify({ key: declared.key, claim: { namespace: declared.namespace, name } });
    if (!declared.workload || Bun.deepEquals(before?.status, result.status)) return;
    if (inScope) logStatus(logger, declared.workload, before?.status, result.status);
    this.activity.notify();
  }

  #inputFor(declared: Declared, inScope: boolean): ControllerInput {
    const { clock, scope } = this.deps;
    const records = this.recordsOf(declared);
    return {
      template: declared.template,
      pods: declared.pods,
      records,
      state: this.#states.get(declared.key),
      claims: this.deps.catalog,
      now: clock.now(),
      unobserved: !inScope || records.some((record) => !this.deps.records.isObserved(uidOf(record))),
      readOnly: !inScope,
      agentRunning: scope.agentRunning,
      isTaken: (name) => this.#isTaken(declared, name),
      writeToOneFolder: (a, b) => writeToOneFolder(a, b, this.deps.claims.folders()),
    };
  }

  /** If the state cannot be stored, the controller runs again as `readOnly`, and storing is retried later. */
  #reconcileAndStore({ key, workload }: Declared, input: ControllerInput): ControllerResult {
    const result = reconcile(workload, input);
    if (this.#states.trySave(key, result.state)) return result;
    const cautious = { ...reconcile(workload, { ...input, readOnly: true }), wakeAt: input.now + RETRY_MS };
    this.#states.remember(key, cautious.state);
    return cautious;
  }

  #handOverPods(
    { key, source, app, unsupported, pinnedImages = {} }: Declared,
    before: WantedPod[],
    after: WantedPod[],
  ): void {
    const names = new Set(after.map(({ pod }) => pod.metadata.name));
    for (const { pod } of before) if (!names.has(pod.metadata.name)) this.#want(key, pod.metadata, undefined);
    for (const { upToDate, ...wanted } of after)
      this.#want(key, wanted.pod.metadata, { ...wanted, source, app, ...(upToDate && { unsupported, pinnedImages }) });
  }

  #askForExplanation(controlled: Controlled, failure: RolloutFailure | undefined): void {
    if (!failure || failure.logs || failure === controlled.explaining) return;
    controlled.explaining = failure;
    this.failures.notify({ key: controlled.declared.key, failure });
  }

  #want(key: string, name: ObjectName, desired: DesiredPod | undefined): void {
    const before = this.#wanted.get(fullName(name));
    if (desired) this.#wanted.set(fullName(name), { key, desired });
    else if (before?.key === key) this.#wanted.delete(fullName(name));
    else return;
    if (!Bun.deepEquals(before?.desired, desired)) this.changes.notify(name);
  }

  #isTaken({ namespace, workload }: Declared, podName: string): boolean {
    return workload !== undefined && this.deps.catalog.entries.has(objectKey("Pod", { namespace, name: podName }));
  }

  #wakeAt(controlled: Controlled, at: number | undefined): void {
    if (controlled.timer?.at === at) return;
    const { clock } = this.deps;
    const { key } = controlled.declared;
    controlled.timer?.cancel();
    controlled.timer = undefined;
    if (at === undefined) return;
    const cancel = clock.after(at - clock.now(), () => {
      const current = this.#controlled.get(key);
      if (current) current.timer = undefined;
      this.#markDirty(key);
    });
    controlled.timer = { at, cancel };
  }
}
