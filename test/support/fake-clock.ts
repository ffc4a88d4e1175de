import type { Cancel, Clock } from "../../core/lib/clock";

/** Lets every promise that can settle do so. */
export function settle() {
  return new Promise<void>((resolve) => setImmediate(resolve));
}

/** Time moves only when a test says so. */
export class FakeClock implements Clock {
  #now: number;
  #stepped = 0;
  #timers = new Set<{ at: number; callback: () => void }>();

  #work = new Set<Promise<unknown>>();

  constructor(start = Date.parse("2030-01-01T00:00:00Z")) {
    this.#now = start;
  }

  now() {
    return this.#now + this.#stepped;
  }

  steppedMs() {
    return this.#stepped;
  }

  /** Sets the time, as NTP or a person would. No time passes. */
  step(ms: number) {
    this.#stepped += ms;
  }

  after(delayMs: number, callback: () => void): Cancel {
    const timer = { at: this.#now + Math.max(0, delayMs), callback };
    this.#timers.add(timer);
    return () => this.#timers.delete(timer);
  }

  /** Time stands still until this real work, such as file I/O, is done. */
  standStillFor<T>(work: Promise<T>) {
    const done = work.then(
      () => this.#work.delete(done),
      () => this.#work.delete(done),
    );
    this.#work.add(done);
    return work;
  }

  get pendingTimers() {
    return this.#timers.size;
  }

  /** Fires each timer at its own time, and lets its consequences settle before the next. */
  async advance(ms = 0) {
    const end = this.#now + ms;
    for (;;) {
      for (await settle(); this.#work.size > 0; await settle()) await Promise.all(this.#work);
      const [next] = [...this.#timers].filter(({ at }) => at <= end).sort((a, b) => a.at - b.at);
      if (!next) break;
      this.#timers.delete(next);
      this.#now = next.at;
      next.callback();
    }
    this.#now = end;
  }
}
