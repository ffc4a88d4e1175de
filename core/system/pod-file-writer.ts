import { backoffMs } from "../lib/backoff";
import { type Cancel, type Clock, MINUTE, SECOND, withDeadline } from "../lib/clock";
import { messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { Notifier } from "../lib/notifier";
import { Passes } from "../lib/passes";
import type { DerivedState } from "../model/derived-state";
import { isSystem } from "../model/manifest";
import { fullName, isReady } from "../model/pod";
import { type PodSetup, SetupError } from "../model/pod-setup";
import { anyRunning, type PodRecord } from "../model/record";
import type { PodRecords } from "../store/pod-records";
import { SYSTEM_FILES } from "./objects";

/** A drain and a new pod wait this long for a system pod that does not take its file. */
const CONFIRM_MS = 10 * SECOND;

export interface PodFileWriterDeps {
  records: Pick<PodRecords, "all" | "get" | "changes">;
  setup: Pick<PodSetup, "putFile">;
  clock: Clock;
  logger: Logger;
}

/** A PodFile is the file that tells a system part's pods what to serve. */
export interface PodFile<Content extends { text: string }> {
  part: string;
  /** The path is within `SYSTEM_FILES`. */
  path: string;
  contentFor(record: PodRecord): Content;
  /**
   * Resolves with true once the pod's running container serves the content. False means that it serves nothing yet, and
   * will read the file first. It is then asked again when it turns ready.
   */
  confirm(record: PodRecord, content: Content, signal: AbortSignal): Promise<boolean>;
}

interface Target {
  /** The pod has this text, as far as this process knows. */
  written?: string;
  /** The pod serves `written`. */
  confirmed?: boolean;
  /** The pod has served this text, so it could start on it again. */
  lastGood?: string;
  /** A container is starting, though the record does not show it yet. */
  starting?: boolean;
  problem?: string;
}

/**
 * A PodFileWriter keeps a file up to date in each pod of a system part. The file goes with the pod. As root it is in
 * memory, so no key in it reaches the disk, and no address in it outlasts a reboot.
 */
export class PodFileWriter<Content extends { text: string }> implements DerivedState {
  /** `problem` has changed. */
  readonly changes = new Notifier();
  readonly #targets = new Map<string, Target>();
  readonly #stopping = new AbortController();
  readonly #passes = new Passes(() => this.#pass());
  #failures = 0;
  #cancelRetry: Cancel | undefined;

  constructor(
    private readonly deps: PodFileWriterDeps,
    private readonly file: PodFile<Content>,
  ) {
    const isOwn = (record: PodRecord): boolean => isSystem(record) && record.source.origin === file.part;
    for (const { pod } of deps.records.all().filter(isOwn)) this.#targets.set(pod.metadata.uid, {});
    deps.records.changes.listen(({ before, after }) => {
      if (!after) this.#targets.delete(before?.pod.metadata.uid ?? "");
      else if (isOwn(after)) {
        const target = this.#targets.getOrInsert(after.pod.metadata.uid, {});
        if (anyRunning(after)) target.starting = false;
        const stateOf = (record: PodRecord) => [record.stage, anyRunning(record), isReady(record.status)];
        if (!before || !Bun.deepEquals(stateOf(before), stateOf(after))) void this.refresh();
      }
    });
  }

  /** This says why a pod does not have the latest file. */
  get problem(): string | undefined {
    return this.#targets.values().find(({ problem }) => problem)?.problem;
  }

  /** Asks for a pass over the pods. All requests that come before it begins share that one pass. */
  refresh(): Promise<void> {
    return this.#targets.size > 0 ? this.#passes.request() : this.settled();
  }

  settled(): Promise<void> {
    return this.#passes.settled();
  }

  beforeNewAddress(): Promise<void> {
    return this.refresh();
  }

  async beforeStart({ pod }: PodRecord): Promise<void> {
    const target = this.#targets.get(pod.metadata.uid);
    if (!target) return;
    // After a reboot the volume is empty again.
    Object.assign(target, { written: undefined, starting: true });
    await this.refresh();
    if (target.problem) throw new SetupError("ContainerCreating", target.problem);
  }

  stop(): void {
    this.#stopping.abort();
    this.#cancelRetry?.();
  }

  async #pass(): Promise<void> {
    const { clock, logger } = this.deps;
    const before = this.problem;
    if (this.#stopping.signal.aborted) return;
    await Promise.all([...this.#targets].map(([uid, target]) => this.#update(uid, target)));
    if (this.#stopping.signal.aborted) return;
    const { problem } = this;
    this.#cancelRetry?.();
    this.#failures = problem ? this.#failures + 1 : 0;
    if (problem) this.#cancelRetry = clock.after(backoffMs(this.#failures, SECOND, MINUTE), () => this.refresh());
    // A first failure is often a pod that has ended, as after a reboot, and whose record is about to say so.
    if (problem && this.#failures === 2) logger.warn(problem, { reason: "SystemPodProblem" });
    if (problem !== before) this.changes.notify();
  }

  async #update(uid: string, target: Target): Promise<void> {
    const { records, setup, clock } = this.deps;
    const record = records.get(uid);
    const sandbox = record?.sandbox;
    if (!record || sandbox?.state !== "running" || !(target.starting || anyRunning(record))) {
      target.problem = undefined;
      return;
    }
    const put = (text: string) => setup.putFile({ pod: record.pod, sandbox }, SYSTEM_FILES.name, this.file.path, text);
    try {
      const content = this.file.contentFor(record);
      if (content.text !== target.written) {
        await put(content.text);
        Object.assign(target, { written: content.text, confirmed: false });
      }
      if (!target.confirmed && anyRunning(record)) {
        const deadline = {
          what: "waiting for it to load its file",
          timeoutMs: CONFIRM_MS,
          signal: this.#stopping.signal,
        };
        target.confirmed = await withDeadline(clock, deadline, (signal) => this.file.confirm(record, content, signal));
        if (target.confirmed) target.lastGood = content.text;
      }
      target.problem = undefined;
    } catch (error) {
      if (this.#stopping.signal.aborted) return;
      target.problem = `pod ${fullName(record.pod.metadata)} does not have the latest changes: ${messageOf(error)}`;
      // A pod that rejects a file goes on with the last good one, but would start again with nothing.
      if (target.lastGood !== undefined) await put(target.lastGood).catch(() => {});
      target.written = undefined;
    }
  }
}
