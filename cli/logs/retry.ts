import { type Clock, SECOND, sleep } from "../../core/lib/clock";
import { Failure, isFailure } from "../../core/lib/errors";
import { Notifier } from "../../core/lib/notifier";
import { type ContainerID, parseContainerID } from "../../core/model/container-id";
import { type LogOptions, sinceMsOf } from "../../core/model/log-options";
import { containerNamed, containerStatusNamed, isFinished, roleOf } from "../../core/model/pod";
import type { ContainerRef, NodeView, Snapshot } from "../../core/model/view";
import { limited } from "../../core/view/logs";
import { LogCursor } from "./cursor";
import { containerLabel, type LogTarget, refOf, type SelectTargets } from "./targets";

const RETRY_MS = SECOND / 2;

type LogView = Pick<NodeView, "watch" | "logs">;

export interface RetryPlan {
  /** Gives the agent's view if one runs at that moment, else a local one. */
  open(): Promise<LogView>;
  select: SelectTargets;
  /** With a selector the following never ends, since more pods may come to match. */
  endless: boolean;
  /** The following ends when this holds for a snapshot, and all that was begun has been copied. */
  isOver?(snapshot: Snapshot): boolean;
  options: LogOptions;
  copy(target: ContainerRef, chunks: AsyncIterable<Uint8Array>): Promise<void>;
  onNotice(text: string): void;
  clock: Clock;
}

/** One run of a container. */
interface FollowedInstance {
  id: ContainerID;
  /** Aborted once the pod's status says that it no longer runs. */
  ended: AbortController;
  /** `--tail` applies only to a run that existed when the command began. Later runs are shown whole. */
  tailLines?: number;
}

/** The runs of one container name, across restarts and replacements. */
interface FollowedContainer {
  runs: Map<string, FollowedInstance>;
  /** Settles when the runs so far have been copied, one after another. */
  copied: Promise<void>;
  bytesLeft: number;
  /** The waiting reason that was last printed, so that it is not repeated. */
  waitingFor?: string;
}

/** Follows containers until none of them will ever run again, or the signal aborts. */
export function followWithRetry(plan: RetryPlan, signal: AbortSignal): Promise<void> {
  return new Follower(plan).run(signal);
}

class Follower {
  readonly #tracks = new Map<string, FollowedContainer>();
  readonly #stop = new AbortController();
  readonly #outcome = Promise.withResolvers<void>();
  readonly #linked = new Notifier();
  readonly #startedAt: number;
  #link: { view: LogView; signal: AbortSignal } | undefined;
  #snapshots = 0;
  #targets: LogTarget[] = [];
  #copying = 0;
  #isOver = false;
  #lastError: string | undefined;

  constructor(private readonly plan: RetryPlan) {
    this.#startedAt = plan.clock.now();
  }

  async run(signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    signal.addEventListener("abort", () => this.#outcome.resolve(), { signal: this.#stop.signal });
    const watching = this.#watchForEver().catch(this.#outcome.reject);
    try {
      await this.#outcome.promise;
    } finally {
      this.#stop.abort();
      await watching;
    }
  }

  async #watchForEver(): Promise<void> {
    while (!this.#stop.signal.aborted) {
      try {
        await this.#watch(await this.plan.open());
      } catch (error) {
        // An error before the first snapshot, such as a missing permission, will not fix itself.
        if (this.#snapshots === 0) throw error;
        this.#survive(error);
      }
      await sleep(this.plan.clock, RETRY_MS, this.#stop.signal);
    }
  }

  async #watch(view: LogView): Promise<void> {
    const over = new AbortController();
    const signal = AbortSignal.any([over.signal, this.#stop.signal]);
    this.#link = { view, signal };
    this.#linked.notify();
    try {
      for await (const snapshot of view.watch(signal)) {
        this.#see(snapshot);
        // The view is reopened while the node is empty, because its next agent may give it another name.
        if (!snapshot.agentRunning && snapshot.pods.length === 0 && this.#copying === 0) return;
      }
    } finally {
      this.#link = undefined;
      over.abort();
    }
  }

  #survive(error: unknown): void {
    if (!(error instanceof Failure) || error.kind === "usage") throw error;
    if (error.message !== this.#lastError) this.plan.onNotice(`Waiting: ${error.message}`);
    this.#lastError = error.message;
  }

  #see(snapshot: Snapshot): void {
    const first = this.#snapshots++ === 0;
    this.#isOver = this.plan.isOver?.(snapshot) ?? false;
    try {
      this.#targets = this.#isOver ? [] : this.plan.select(snapshot);
    } catch (error) {
      this.#targets = [];
      this.#survive(error);
    }
    const present = new Set(this.#targets.map(containerLabel));
    for (const [label, track] of this.#tracks) {
      if (!present.has(label)) for (const run of track.runs.values()) run.ended.abort();
    }
    for (const target of this.#targets) this.#update(target, first);
    this.#endIfDone();
  }

  #update(target: LogTarget, first: boolean): void {
    const { options, onNotice } = this.plan;
    const label = containerLabel(target);
    const track = this.#tracks.getOrInsert(label, {
      runs: new Map(),
      copied: Promise.resolve(),
      bytesLeft: options.limitBytes ?? Number.POSITIVE_INFINITY,
    });

    const { state, lastState, containerID } = containerStatusNamed(target.view.pod, target.container) ?? {};
    const running = state?.running && containerID;
    const shown = [lastState?.terminated?.containerID, running ?? state?.terminated?.containerID].flatMap(
      (text) => text || [],
    );
    for (const text of shown) {
      const id = parseContainerID(text);
      if (!id || track.runs.has(text)) continue;
      const run = { id, ended: new AbortController(), tailLines: first ? options.tailLines : undefined };
      track.runs.set(text, run);
      if (!first || text === shown.at(-1)) this.#enqueue(refOf(target), track, run);
    }
    for (const [text, run] of track.runs) if (text !== running) run.ended.abort();

    const waitingFor = shown.length === 0 && !isOver(target) ? (state?.waiting?.reason ?? "Pending") : undefined;
    if (waitingFor && waitingFor !== track.waitingFor) onNotice(`Waiting for ${label} to start: ${waitingFor}`);
    track.waitingFor = waitingFor;
  }

  #enqueue(target: ContainerRef, track: FollowedContainer, run: FollowedInstance): void {
    this.#copying++;
    track.copied = track.copied
      .then(() => this.plan.copy(target, limited(this.#read(target, run), track)))
      .then(() => {
        this.#copying--;
        this.#endIfDone();
      }, this.#outcome.reject);
  }

  #endIfDone(): void {
    if (this.plan.endless || this.#copying > 0 || (this.#targets.length === 0 && !this.#isOver)) return;
    const done = (target: LogTarget): boolean =>
      isOver(target) || this.#tracks.get(containerLabel(target))?.bytesLeft === 0;
    if (!this.#targets.every(done)) return;
    const unborn = this.#targets.find((target) => this.#tracks.get(containerLabel(target))?.runs.size === 0);
    if (unborn)
      this.#outcome.reject(new Failure("failed", `${containerLabel(unborn)} never started, and its pod has finished`));
    else this.#outcome.resolve();
  }

  /**
   * Yields one run's log. A stream can end while its container runs, so reading repeats until one begins after the
   * exit.
   */
  async *#read(target: ContainerRef, run: FollowedInstance): AsyncGenerator<Uint8Array> {
    const { clock, options } = this.plan;
    const cursor = new LogCursor(options.timestamps ?? false);
    let opened = false;
    let reachedEnd = false;
    for await (const _ of this.#linked.ticks(this.#stop.signal)) {
      for (let link = this.#link; link && !link.signal.aborted; link = this.#link) {
        const last = run.ended.signal.aborted;
        try {
          const start = this.#start(run, cursor, opened);
          const request = { ...start, instance: run.id, follow: !last, timestamps: true, complete: true };
          const chunks = await link.view.logs(target, request, link.signal);
          opened = true;
          reachedEnd = false;
          yield* cursor.advance(chunks);
          if (link.signal.aborted) continue;
          if (last) return;
          reachedEnd = true;
          await sleep(clock, RETRY_MS, AbortSignal.any([run.ended.signal, link.signal]));
        } catch (error) {
          if (link.signal.aborted) continue;
          if (isFailure(error, "not-found")) return this.#noteRemoval(target, reachedEnd);
          this.#survive(error);
          await sleep(clock, RETRY_MS, link.signal);
        }
      }
    }
  }

  #noteRemoval(target: ContainerRef, reachedEnd: boolean): void {
    const notice = `Lines may be missing: a run of ${containerLabel(target)} was removed before all of it was read`;
    if (!reachedEnd) this.plan.onNotice(notice);
  }

  #start({ tailLines }: FollowedInstance, cursor: LogCursor, opened: boolean): LogOptions {
    if (cursor.resumeTime) return { sinceTime: cursor.resumeTime };
    const asked = sinceMsOf(this.plan.options, this.#startedAt);
    // With `--tail 0` and no line seen yet, a second read must skip the old lines by their time.
    const sinceMs = opened && tailLines === 0 ? Math.max(asked ?? 0, this.#startedAt) : asked;
    return {
      tailLines: opened ? undefined : tailLines,
      sinceTime: sinceMs === undefined ? undefined : new Date(sinceMs).toISOString(),
    };
  }
}

/** Tells whether a container will never run again. A pod that is being deleted does not count: it may be replaced. */
function isOver({ view: { pod, successor }, container }: LogTarget): boolean {
  const role = roleOf(pod, containerNamed(pod, container));
  const exit = containerStatusNamed(pod, container)?.state?.terminated;
  if (role === "ephemeral" && exit) return true;
  if (pod.metadata.deletionTimestamp || successor) return false;
  return (role === "init" && exit?.exitCode === 0) || isFinished(pod.status);
}
