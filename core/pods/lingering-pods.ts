import type { Cancel, Clock } from "../lib/clock";
import type { ObjectName } from "../model/pod";
import type { Lingering } from "../model/view";
import { Alarm } from "../workloads/controller";
import { type LingeringInput, lingeringPods } from "../workloads/lingering";

interface LingeringDeps extends LingeringInput {
  clock: Clock;
  /** This pod lingers no longer, and should be reconciled now. */
  release(name: ObjectName): void;
  /** An old pod waits for this one, so someone must see it become available. */
  lookAfter(name: ObjectName): void;
  onChange(): void;
}

/** LingeringPods holds the pods that the pod manager has spared for a Service, and says when each one may go. */
export class LingeringPods {
  readonly #spared = new Map<string, Lingering>();
  #cancelTimer: Cancel | undefined;
  #isDue = false;
  #stopped = false;

  constructor(private readonly deps: LingeringDeps) {}

  get(uid: string): Lingering | undefined {
    return this.#spared.get(uid);
  }

  /** spares tells whether a pod that is not wanted must run on for now. */
  spares(uid: string): boolean {
    if (this.#spared.has(uid)) return true;
    const lingering = lingeringPods(this.deps, new Alarm(this.deps.clock.now())).get(uid);
    if (!lingering) return false;
    this.#spared.set(uid, lingering);
    this.deps.onChange();
    this.reviewSoon();
    return true;
  }

  /** Call reviewSoon when a record, a wanted pod or a Service has changed. */
  reviewSoon(): void {
    if (this.#isDue || this.#spared.size === 0) return;
    this.#isDue = true;
    queueMicrotask(() => {
      this.#isDue = false;
      if (!this.#stopped) this.#review();
    });
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelTimer?.();
  }

  #review(): void {
    const { clock, records } = this.deps;
    const alarm = new Alarm(clock.now());
    const current = lingeringPods(this.deps, alarm);
    this.#cancelTimer?.();
    this.#cancelTimer =
      alarm.wakeAt === undefined ? undefined : clock.after(alarm.wakeAt - alarm.now, () => this.reviewSoon());
    for (const [uid, before] of [...this.#spared]) {
      const [lingering, record] = [current.get(uid), records.get(uid)];
      if (lingering) this.#spared.set(uid, lingering);
      else this.#spared.delete(uid);
      if (!lingering && record) this.deps.release(record.pod.metadata);
      if (!Bun.deepEquals(before, lingering)) this.deps.onChange();
    }
    for (const uid of new Set([...this.#spared.values()].flatMap(({ successorUids }) => successorUids))) {
      const successor = records.get(uid);
      if (successor) this.deps.lookAfter(successor.pod.metadata);
    }
  }
}
