import { backoffMs } from "./backoff";
import type { Cancel, Clock } from "./clock";

const FIRST_RETRY_MS = 250;

export interface WorkQueueOptions<Key> {
  clock: Clock;
  signal: AbortSignal;
  concurrency: number;
  maxRetryMs: number;
  /** `work` should act on the key's present state. It may return a delay after which it wants another turn. */
  work(key: Key): Promise<number | undefined>;
  onFailure?(key: Key, error: unknown, failuresInARow: number): void;
}

/**
 * A WorkQueue works on each key one turn at a time. All additions before a turn count as one, and a failure is retried.
 */
export class WorkQueue<Key extends string = string> {
  readonly #due = new Set<Key>();
  readonly #busy = new Set<Key>();
  readonly #timers = new Map<Key, Cancel>();
  readonly #failures = new Map<Key, number>();

  constructor(private readonly options: WorkQueueOptions<Key>) {
    options.signal.addEventListener("abort", () => {
      for (const cancel of this.#timers.values()) cancel();
    });
  }

  add(key: Key): void {
    this.#due.add(key);
    queueMicrotask(() => this.#dispatch());
  }

  #dispatch(): void {
    for (const key of this.#due) {
      if (this.options.signal.aborted || this.#busy.size >= this.options.concurrency) return;
      if (!this.#busy.has(key)) void this.#turn(key);
    }
  }

  async #turn(key: Key): Promise<void> {
    const { clock, signal, work, onFailure, maxRetryMs } = this.options;
    this.#due.delete(key);
    this.#busy.add(key);
    this.#timers.get(key)?.();
    this.#timers.delete(key);
    let delayMs: number | undefined;
    try {
      delayMs = await work(key);
      this.#failures.delete(key);
    } catch (error) {
      const failures = (this.#failures.get(key) ?? 0) + 1;
      this.#failures.set(key, failures);
      delayMs = backoffMs(failures, FIRST_RETRY_MS, maxRetryMs);
      if (!signal.aborted) onFailure?.(key, error, failures);
    }
    this.#busy.delete(key);
    if (delayMs !== undefined && !signal.aborted) {
      const cancel = clock.after(delayMs, () => this.add(key));
      this.#timers.set(key, cancel);
    }
    this.#dispatch();
  }
}
