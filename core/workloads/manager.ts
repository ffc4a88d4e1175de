import type { Cancel, Clock } from "../lib/clock";
import { Failure } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { Notifier } from "../lib/notifier";
import { fullName, type ObjectName, type Pod } from "../model/pod";
import { RETRY_MS } from "../model/policy";
import type { DesiredPod, PodRecord } from "../model/record";
import type { WorkloadView } from "../model/view";
import type { RolloutFailure, WorkloadState } from "../model/workload";
import type { Catalog } from "../sources/catalog";
import { objectKey } from "../sources/precedence";
import type { PodRecords } from "../store/pod-records";
import { shiftDeadlines } from "./clock-step";
import { type ControllerInput, type ControllerResult, uidOf } from "./controller";
import { type Declared, declaredIn, ownerKeyOf, ownerKeysOf } from "./declared";
import { hookOf, runsBefore } from "./hook-order";
import { logTransition } from "./log";
import { Members } from "./members";
import { reconcile } from "./reconcile";
import { stateAfterRestart } from "./restart";
import { WorkloadStates, type WorkloadStore } from "./states";

export interface WorkloadManagerDeps {
  catalog: Pick<Catalog, "entries" | "changes" | "claim">;
  records: Pick<PodRecords, "all" | "changes" | "isObserved" | "firstObservations">;
  store: WorkloadStore;
  clock: Clock;
  logger: Logger;
  /** Those found at start-up. */
  orphans: { pod: Pod }[];
  /** Otherwise it only looks at the workloads that it has not been told to `adopt`, and keeps no schedule. */
  resident: boolean;
}

interface Controlled {
  declared: Declared;
  result?: ControllerResult;
  /** The last failure whose details were asked for. */
  explaining?: RolloutFailure;
  timer?: { at: number; cancel: Cancel };
}

/** Runs the controllers, and so turns the catalog into the pods that should run now. Names are as they were written. */
export class WorkloadManager {
  /** A pod is wanted, is not, or is wanted otherwise. */
  readonly changes = new Notifier<ObjectName>();
  /** A workload's status has changed. */
  readonly activity = new Notifier();
  /** A failure has yet to be explained. */
  readonly failures = new Notifier<{ key: string; failure: RolloutFailure }>();
  readonly #controlled = new Map<string, Controlled>();
  readonly #keysByOwner = new Map<string, string>();
  readonly #wanted = new Map<string, { key: string; desired: DesiredPod }>();
  readonly #dirty = new Set<string>();
  readonly #adoptedKeys = new Set<string>();
  readonly #adoptedNames = new Set<string>();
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
    // An agent may have been killed between a manifest's removal and that of its state.
    if (deps.resident)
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

  /** The workload or Pod that wants this pod. */
  ownerOf(name: ObjectName): Declared | undefined {
    this.#flush();
    return this.declared(this.#wanted.get(fullName(name))?.key ?? "");
  }

  declared(key: string): Declared | undefined {
    return this.#controlled.get(key)?.declared;
  }

  /** Its pods, of every version and stage. A pod that another manifest has is not its own, whatever it says. */
  recordsOf(declared: Declared): PodRecord[] {
    return this.#members.of(declared).filter(({ pod }) => !this.#isTaken(declared, pod.metadata.name));
  }

  view(key: string): WorkloadView | undefined {
    this.#flush();
    const { declared, result } = this.#controlled.get(key) ?? {};
    if (!declared?.workload || !result) return undefined;
    const { kind, namespace, name, source, workload, pods } = declared;
    const revision = pods[0]?.metadata.uid;
    return { kind, namespace, name, labels: workload.metadata.labels, source, revision, ...result.status };
  }

  views(): WorkloadView[] {
    const order = ({ namespace, kind, name }: WorkloadView): string => `${namespace} ${name} ${kind}`;
    return [...this.#controlled.keys()]
      .flatMap((key) => this.view(key) ?? [])
      .sort((a, b) => (order(a) < order(b) ? -1 : 1));
  }

  /** From now on a one-shot sync steers this workload, and looks after its pods. Returns those that it has or wants. */
  adopt(key: string): ObjectName[] {
    if (!this.deps.resident && !this.#adoptedKeys.has(key)) {
      this.#adoptedKeys.add(key);
      this.#markDirty(key);
    }
    this.#flush();
    const { declared, result } = this.#controlled.get(key) ?? {};
    return declared && result ? [...result.pods, ...this.recordsOf(declared)].map(({ pod }) => pod.metadata) : [];
  }

  isAdopted(pod: ObjectName): boolean {
    return this.#adoptedNames.has(fullName(pod));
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

  /** Adds to a failure what its pod has said. */
  explain(key: string, { uid, at }: RolloutFailure, details: Pick<RolloutFailure, "warning" | "logs">): void {
    const state = this.#states.get(key);
    if (this.#stopped || state.failure?.uid !== uid || state.failure.at !== at) return;
    this.#states.remember(key, { ...state, failure: { ...state.failure, ...details } });
    this.#markDirty(key);
  }

  #readCatalog(): void {
    const all = declaredIn(this.deps.catalog.entries);
    const gone = [...this.#controlled].filter(([key]) => !all.has(key));
    this.#keysByOwner.clear();
    for (const [key, declared] of all) {
      this.#keysByOwner.set(ownerKeyOf(declared), key);
      const known = this.#controlled.get(key);
      // A rollout's surge pod gives its name up to a manifest that asks for it.
      if (known && Bun.deepEquals(known.declared, declared) && !known.result?.state.rollout) continue;
      this.#controlled.set(key, { ...known, declared });
      if (known) this.#wakeHooksAfter(known.declared);
      this.#markDirty(key);
    }
    for (const [key, { declared, result, timer }] of gone) {
      this.#wakeHooksAfter(declared);
      timer?.cancel();
      this.#controlled.delete(key);
      this.#states.trySave(key, {});
      this.#states.remember(key, {});
      for (const { pod } of result?.pods ?? []) this.#want(key, pod.metadata, undefined);
      this.activity.notify();
    }
  }

  #podChanged({ pod }: PodRecord): void {
    for (const owner of ownerKeysOf(pod)) {
      const key = this.#keysByOwner.get(owner);
      if (key !== undefined) this.#markDirty(key);
    }
  }

  #markDirty(key: string): void {
    if (this.#dirty.size === 0) queueMicrotask(() => this.#flush());
    this.#dirty.add(key);
  }

  /** Every answer comes after this, so that no pod is stopped on the strength of what was true a moment ago. */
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

  #reconcile(controlled: Controlled): void {
    const { clock, logger, resident } = this.deps;
    const { declared, result: before } = controlled;
    const { key, workload, pods, source } = declared;
    const steered = resident || this.#adoptedKeys.has(key);
    const records = this.recordsOf(declared);
    const state = this.#states.get(key);
    const input = {
      pods,
      records,
      state,
      claims: this.deps.catalog,
      now: clock.now(),
      unobserved: !steered || records.some((record) => !this.deps.records.isObserved(uidOf(record))),
      readOnly: !steered,
      schedules: resident,
      earlierHook: this.#earlierHook(declared),
      isTaken: (name: string) => this.#isTaken(declared, name),
    };
    let result = reconcile(workload, input);
    if (steered && !this.#states.trySave(key, result.state)) {
      result = { ...reconcile(workload, { ...input, readOnly: true }), wakeAt: input.now + RETRY_MS };
      this.#states.remember(key, result.state);
    }
    controlled.result = result;
    if (before?.status.condition !== result.status.condition) this.#wakeHooksAfter(declared);
    if (steered) this.#wakeAt(controlled, result.wakeAt);
    if (steered && !resident) {
      for (const { pod } of [...result.pods, ...records]) this.#adoptedNames.add(fullName(pod.metadata));
    }

    const names = new Set(result.pods.map(({ pod }) => pod.metadata.name));
    for (const { pod } of before?.pods ?? [])
      if (!names.has(pod.metadata.name)) this.#want(key, pod.metadata, undefined);
    for (const { pod, ended, deferred, upToDate } of result.pods) {
      this.#want(key, pod.metadata, {
        pod,
        source,
        unsupported: upToDate ? declared.unsupported : undefined,
        ended,
        deferred,
      });
    }
    const { failure } = result.state;
    if (steered && failure && !failure.logs && failure !== controlled.explaining) {
      controlled.explaining = failure;
      this.failures.notify({ key, failure });
    }
    if (!workload || Bun.deepEquals(before?.status, result.status)) return;
    if (steered && before) logTransition(logger, workload, before.status, result.status);
    this.activity.notify();
  }

  #earlierHook(declared: Declared): ControllerInput["earlierHook"] {
    if (!hookOf(declared)) return undefined;
    const earlier = [...this.#controlled.values()].filter((other) => runsBefore(other.declared, declared));
    // One that was edited in the same change is no longer complete.
    for (const other of earlier) if (this.#dirty.delete(other.declared.key)) this.#reconcile(other);
    const open = earlier.filter(({ result }) => !["Complete", "Suspended"].includes(result?.status.condition ?? ""));
    const failed = open.find(({ result }) => result?.state.job?.result?.condition === "Failed");
    const first = failed ?? open[0];
    return first && { name: first.declared.name, failed: failed !== undefined };
  }

  #wakeHooksAfter(declared: Declared): void {
    if (!hookOf(declared)) return;
    for (const [key, other] of this.#controlled) if (runsBefore(declared, other.declared)) this.#markDirty(key);
  }

  #want(key: string, name: ObjectName, desired: DesiredPod | undefined): void {
    const before = this.#wanted.get(fullName(name));
    if (desired) this.#wanted.set(fullName(name), { key, desired });
    else if (before?.key === key) this.#wanted.delete(fullName(name));
    else return;
    if (!Bun.deepEquals(before?.desired, desired)) this.changes.notify(name);
  }

  #isTaken({ kind, namespace, name, workload }: Declared, podName: string): boolean {
    const owner =
      workload && this.deps.catalog.entries.get(objectKey("Pod", { namespace, name: podName }))?.declaration;
    return owner !== undefined && (owner.kind !== kind || owner.name !== name);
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
