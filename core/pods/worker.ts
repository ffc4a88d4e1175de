import { type Cancel, SECOND, steadyNow } from "../lib/clock";
import { isFailure, messageOf } from "../lib/errors";
import { advance } from "../lifecycle/advance";
import { shiftTimes, withoutFuture } from "../lifecycle/clock-step";
import { eventsBetween } from "../lifecycle/events";
import { fold, foldProbes } from "../lifecycle/fold";
import { type Action, ephemeralPart, plan } from "../lifecycle/plan";
import { probeAssignments } from "../lifecycle/probe-assignments";
import { allocate } from "../lifecycle/resize";
import { deriveStatus } from "../lifecycle/status";
import { clearStepFailures } from "../lifecycle/step-failures";
import type { EventNote } from "../model/event";
import type { ObjectLookup } from "../model/manifest";
import { type Container, containersWithEphemeral, fullName, pullPolicyOf } from "../model/pod";
import { SetupError, type WaitingReason } from "../model/pod-setup";
import { RETRY_MS } from "../model/policy";
import {
  containerRecord,
  type ObservedContainer,
  type PodRecord,
  type StepFailure,
  withContainer,
} from "../model/record";
import type { PullProgress } from "../model/runtime";
import { traitsOf } from "../model/source-traits";
import { withAllConfigDigests } from "../podspec/config-digests";
import type { Mask } from "../podspec/secret-mask";
import { ActionThrottle } from "./action-throttle";
import { runAction } from "./actions";
import { observe } from "./observe";
import { PodFiles } from "./pod-files";
import { PodSecrets } from "./pod-secrets";
import { Tasks } from "./tasks";
import type { NodeContext, PodHandle, WorkerDeps } from "./worker-context";

/** Spreads the resyncs of pods that started together. */
const RESYNC_JITTER = 0.1;
/**
 * A pod's status warns of a slow engine after this long. A busy engine answers far sooner, and the call times out
 * later.
 */
const SLOW_ENGINE_MS = 10 * SECOND;

/**
 * A PodWorker manages one pod, and nothing else changes that pod's record and containers. Events, probes and timers
 * only mark the worker dirty; each pass then observes, records, plans and acts.
 */
export class PodWorker implements PodHandle {
  #record: PodRecord;
  readonly #files: PodFiles;
  readonly #secrets: PodSecrets;
  readonly mask: Mask;
  readonly #tasks: Tasks;
  readonly #throttle = new ActionThrottle();
  #dirty = false;
  #filesDirty = false;
  #filesCheckedAt: number;
  #hasObserved = false;
  /** A finished pod is left alone until it is deleted. */
  #retired = false;
  #ended = false;
  /**
   * `debug` has changed this pod. If this process does not manage the pod, it then manages just its ephemeral
   * containers.
   */
  #debugged = false;
  #busy: Promise<void> | undefined;
  /** The record's times were last shifted for this value of `clock.steppedMs()`. */
  #steppedMs: number;
  #syncProblem: string | undefined;
  #timer: { steadyAt: number; cancel: Cancel } | undefined;

  constructor(
    record: PodRecord,
    private readonly deps: WorkerDeps,
    private readonly nodeContext: NodeContext,
  ) {
    this.#record = withoutFuture(record, deps.clock.now());
    this.#steppedMs = deps.clock.steppedMs();
    this.#filesCheckedAt = steadyNow(deps.clock);
    this.#secrets = new PodSecrets(this, deps.store);
    this.mask = this.#secrets.mask;
    // An earlier version's record lacks what its containers were given. That is taken before a sync or a file changes it.
    if (traitsOf(record).objects === "catalog") {
      this.#secrets.remember();
      this.#record = withAllConfigDigests(this.#record, { objects: this.objects, store: deps.store });
    }
    this.#files = new PodFiles(this, deps, nodeContext);
    this.#tasks = new Tasks(this, deps, {
      onProgress: () => nodeContext.onActivity(),
      onError: (error) => this.#failed(error),
    });
  }

  get record(): PodRecord {
    return this.#record;
  }

  get objects(): ObjectLookup {
    return this.nodeContext.objects(this.#record);
  }

  get pulls(): Record<string, PullProgress> {
    return Object.fromEntries(this.#tasks.pulls);
  }

  /** Returns why the record may be out of date, or why its plan is not being carried out. */
  get syncProblem(): string | undefined {
    return this.#syncProblem;
  }

  /** Returns a promise while the worker is running passes, which resolves when it is idle. */
  get busy(): Promise<void> | undefined {
    return this.#busy;
  }

  foldersOf(container: Container): string[] {
    return this.nodeContext.writers.foldersOf(this.#record, container);
  }

  update(change: (record: PodRecord) => PodRecord): void {
    if (this.#ended) return;
    this.#publish(change(this.#recordNow()));
    // A record that could not be stored needs another pass, because only a pass tries the store again.
    this.#retired &&= this.deps.records.isSaved(this.#record.pod.metadata.uid);
    this.wake();
  }

  changeEphemeral(change: (record: PodRecord) => PodRecord): void {
    this.#debugged = true;
    this.update(change);
  }

  event(note: EventNote): void {
    if (!this.#ended) this.deps.recordEvent(this.#record.pod, note);
  }

  wake(): void {
    const lookedAfter = this.#debugged || this.nodeContext.inScope(this.#record.pod);
    if (!lookedAfter || (this.#retired && !this.#record.deletion)) return;
    this.#dirty = true;
    this.#work();
  }

  /** Retries failed steps now, because their cause may be gone. The back-off after a crash is not cut short. */
  retry(steps: StepFailure["step"][]): void {
    this.#throttle.reset();
    this.update((record) => clearStepFailures(record, steps));
  }

  /** Call refreshFiles when something that the pod's files are made from has changed. */
  refreshFiles(): void {
    this.#files.invalidate();
    this.#filesDirty = true;
    this.#work();
  }

  /**
   * Call objectsChanged when a ConfigMap, Secret or claim has changed. The pod may have lacked it, or a pull may need
   * it.
   */
  objectsChanged(): void {
    this.refreshFiles();
    const { stage, containers } = this.#record;
    // A waiting pod is retried even if nothing blocks it: a pass under way may be about to record a cause that has
    // cleared.
    if (stage === "waiting" || Object.values(containers).some(({ stepFailure }) => stepFailure))
      this.retry(["pull", "launch"]);
  }

  /** Stops the worker and leaves the pod as it is. It does not wait for an action that is under way. */
  end(): void {
    this.#ended = true;
    this.#timer?.cancel();
    this.#tasks.match([]);
    this.deps.probes.match(this.#record.pod.metadata.uid, [], this.mask);
  }

  #work(): void {
    // Starting a moment later lets one pass answer a burst of wake-ups.
    this.#busy ??= Promise.resolve().then(async () => {
      try {
        while (!this.#ended && (this.#dirty || this.#filesDirty)) {
          await (this.#dirty ? this.#timedPass() : this.#refreshFiles());
        }
      } finally {
        this.#busy = undefined;
      }
    });
  }

  async #timedPass(): Promise<void> {
    const { clock, metrics, policy, random } = this.deps;
    const begun = steadyNow(clock);
    this.#dirty = false;
    this.#timer?.cancel();
    this.#timer = undefined;
    if (begun - this.#filesCheckedAt >= policy.syncFrequencyMs) {
      this.#filesCheckedAt = begun;
      this.#files.invalidate();
    }
    let succeeded = false;
    try {
      succeeded = await this.#pass();
    } catch (error) {
      this.#failed(error);
    }
    metrics.podSynced(steadyNow(clock) - begun, succeeded);
    if (this.#retired) return;
    this.#wakeAt(clock.now() + policy.syncFrequencyMs * (1 + RESYNC_JITTER * random()));
  }

  async #pass(): Promise<boolean> {
    const { clock, policy, node, probes, probeResults, records } = this.deps;
    const { uid } = this.#record.pod.metadata;
    this.#secrets.remember();
    const waitingReason = await this.#preflight();
    await this.#noticeNewImages();
    const mounts = await this.nodeContext.writers.mountsInDoubt(this.#record);
    const observed = await this.#observe();
    if (this.#ended) return true;

    // Nothing is awaited from here to `plan`, so that the plan is made from the record that was just stored.
    const now = clock.now();
    const folded = foldProbes(fold(this.#recordNow(), observed, now), probeResults.states(uid));
    const seen = allocate(folded, this.nodeContext.checkResize);
    // A resize changes the downward API files that show the pod's resources.
    if (seen.pod !== folded.pod) this.#files.invalidate();
    const { rejection, jointEdits } = seen.stage === "waiting" ? this.nodeContext.checkAdmission(seen.pod) : {};
    const blockedBy = rejection
      ? { ...rejection, refused: true }
      : (waitingReason ?? this.nodeContext.writers.check(seen, mounts));
    this.#publish(
      advance(seen, { now, observed, blockedBy, jointEdits, nameTaken: this.nodeContext.nameTaken(seen.pod) }),
    );
    this.#hasObserved = true;
    records.markObserved(this.#record);

    const managed = this.nodeContext.inScope(this.#record.pod);
    probes.match(uid, managed ? probeAssignments(this.#record, node.ip, policy) : [], this.mask);
    const draining = this.deps.services.isDraining(this.#record);
    const whole = plan({ record: this.#record, draining, observed, now, policy });
    const { actions, tasks, wakeAt } = managed ? whole : ephemeralPart(whole, this.#record);
    this.#tasks.match(tasks);
    this.#wakeAt(wakeAt);

    const saved = records.isSaved(uid);
    if (!saved) this.#wakeAt(now + RETRY_MS);
    // No container is removed while the record is not stored, because it may hold the only trace of an exit.
    const safe = saved || this.#record.deletion ? actions : actions.filter(({ kind }) => kind !== "remove");
    const { ready, nextAt } = this.#throttle.admit(safe, steadyNow(clock));
    this.#wakeAt(nextAt && nextAt + clock.steppedMs());
    this.#retired = this.#record.stage === "stopped" && actions.length === 0 && saved && !draining;
    this.#filesDirty ||= ready.length === 0 && this.#files.needRefresh;
    const succeeded = await this.#act(ready);
    if (succeeded && nextAt === undefined) this.#setSyncProblem(undefined);
    for (const { identity, terminationMessage } of saved ? observed : [])
      if (terminationMessage) await this.deps.setup.clearTerminationMessage(identity);
    return succeeded;
  }

  async #observe(): Promise<ObservedContainer[]> {
    const silence = `the engine has not told of its containers for ${SLOW_ENGINE_MS / SECOND}s`;
    const cancel = this.deps.clock.after(SLOW_ENGINE_MS, () => this.#setSyncProblem(this.#syncProblem ?? silence));
    try {
      return await observe(this.deps, this.#record, this.mask);
    } finally {
      cancel();
    }
  }

  /**
   * Returns the record with its times shifted for any clock step since the last call. Always call it before adding a
   * time.
   */
  #recordNow(): PodRecord {
    const before = this.#steppedMs;
    this.#steppedMs = this.deps.clock.steppedMs();
    return shiftTimes(this.#record, this.#steppedMs - before);
  }

  #setSyncProblem(problem: string | undefined): void {
    if (problem === this.#syncProblem) return;
    this.#syncProblem = problem;
    this.nodeContext.onActivity();
  }

  /** Runs the actions. Creates and starts run one after another, in order, and all others in parallel. */
  async #act(actions: Action[]): Promise<boolean> {
    let launches = Promise.resolve(true);
    const results = actions.map((action) => {
      if (action.kind !== "create" && action.kind !== "start") return this.#run(action);
      launches = launches.then(() => this.#run(action));
      return launches;
    });
    return (await Promise.all(results)).every(Boolean);
  }

  async #run(action: Action): Promise<boolean> {
    if (this.#ended) return true;
    const pod = fullName(this.#record.pod.metadata);
    this.deps.logger.debug(`${describeAction(action)}, because ${action.reason}`, { pod, reason: "Action" });
    let succeeded = false;
    try {
      await runAction(action, { pod: this, files: this.#files, secrets: this.#secrets, deps: this.deps });
      succeeded = true;
      this.#dirty = true;
    } catch (error) {
      this.#failed(error, `cannot ${action.kind} (${action.reason}): `);
    }
    this.#throttle.ran(action, succeeded, steadyNow(this.deps.clock));
    return succeeded;
  }

  async #refreshFiles(): Promise<void> {
    this.#filesDirty = false;
    if (!this.#files.needRefresh) return;
    try {
      if (!this.#hasObserved) {
        // The pod is observed first, because the sandbox in the stored record may be long gone.
        const observed = await this.#observe();
        if (this.#ended) return;
        this.#publish(fold(this.#recordNow(), observed, this.deps.clock.now()));
        this.#hasObserved = true;
      }
      if (this.#secrets.remember()) this.#publish(this.#recordNow());
      if (this.#files.needRefresh) await this.#files.refresh();
    } catch (error) {
      if (error instanceof SetupError) this.event({ type: "Warning", reason: "FailedMount", message: error.message });
      this.#failed(error);
    }
  }

  async #preflight(): Promise<WaitingReason | undefined> {
    const { stage, deletion } = this.#record;
    if (stage !== "waiting" || deletion) return undefined;
    const waitingReason =
      (await this.nodeContext.objectsLoaded(this.#record)) ?? (await this.deps.setup.preflight(this.#files.context));
    return waitingReason && { reason: waitingReason.reason, message: waitingReason.message };
  }

  /** An image that was built or loaded by hand ends its pull back-off. */
  async #noticeNewImages(): Promise<void> {
    for (const container of containersWithEphemeral(this.#record.pod)) {
      const { name, image = "", imagePullPolicy } = container;
      if (containerRecord(this.#record, name).stepFailure?.reason !== "ErrImagePull" || imagePullPolicy === "Always")
        continue;
      const found = await this.deps.runtime.image(image);
      if (!found || (found.fromRegistry && pullPolicyOf(container) === "Always")) continue;
      this.#record = withContainer(this.#record, name, { stepFailure: undefined });
    }
  }

  #publish(record: PodRecord): void {
    const { clock, node, policy, records, metrics } = this.deps;
    const before = this.#record;
    const now = clock.now();
    const status = deriveStatus(record, { now, nodeIP: node.ip, policy });
    const after = { ...record, sealedSecrets: this.#secrets.sealed(), status };
    if (after.stage !== "waiting") delete after.reported;
    this.#record = after;
    records.commit(after);
    for (const note of eventsBetween(before, after, policy)) this.event(note);
    if (before.status?.phase === "Pending" && after.status.phase === "Running")
      metrics.podStarted(now - after.createdAt);
  }

  #failed(error: unknown, prefix = ""): void {
    if (this.#ended) return;
    this.#wakeAt(this.deps.clock.now() + RETRY_MS);
    // An unreachable engine is reported once for the node, and its return wakes every worker.
    if (!isFailure(error, "no-engine") && !(error instanceof SetupError)) {
      const message = prefix + this.mask(messageOf(error));
      this.#setSyncProblem(message);
      this.event({ type: "Warning", reason: "FailedSync", message });
    }
  }

  /** Sets the timer for the next pass, unless it is already set for an earlier time. */
  #wakeAt(at: number | undefined): void {
    if (at === undefined || this.#ended) return;
    const { clock } = this.deps;
    const steadyAt = at - clock.steppedMs();
    if (this.#timer && this.#timer.steadyAt <= steadyAt) return;
    this.#timer?.cancel();
    const cancel = clock.after(at - clock.now(), () => {
      this.#timer = undefined;
      this.wake();
    });
    this.#timer = { steadyAt, cancel };
  }
}

function describeAction(action: Action): string {
  if ("container" in action) return `${action.kind} ${action.container.name}`;
  return "id" in action ? `${action.kind} ${action.id.id.slice(0, 12)}` : action.kind;
}
