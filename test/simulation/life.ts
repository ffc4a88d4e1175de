import type { Cancel, Clock } from "../../core/lib/clock";

/** One agent's process. Once it has crashed, its timers never fire and its calls neither arrive nor return. */
export class Life {
  readonly clock: Clock;
  readonly #timers = new Set<Cancel>();
  readonly #crash = new AbortController();

  constructor(
    clock: Clock,
    /** Told of each moment at which the process could crash. */
    private readonly onPoint: (when: "before" | "after", call: string) => void,
  ) {
    this.clock = {
      now: () => clock.now(),
      steppedMs: () => clock.steppedMs(),
      after: (delayMs, callback) => {
        if (!this.alive) return () => {};
        const cancel = clock.after(delayMs, () => {
          this.#timers.delete(cancel);
          callback();
        });
        this.#timers.add(cancel);
        return () => this.#timers.delete(cancel) && cancel();
      },
    };
  }

  get signal(): AbortSignal {
    return this.#crash.signal;
  }

  get alive(): boolean {
    return !this.signal.aborted;
  }

  get pendingTimers(): number {
    return this.#timers.size;
  }

  crash(): void {
    for (const cancel of this.#timers) cancel();
    this.#crash.abort();
  }

  /** Whether the process lives to make this call, or to see it return. */
  reaches(call: string, when: "before" | "after" = "before"): boolean {
    if (this.alive) this.onPoint(when, call);
    return this.alive;
  }

  /** unlessCrashed resolves with undefined if the process ends before it has answered a client. */
  unlessCrashed<T>(answer: Promise<T>): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      const giveUp = () => resolve(undefined);
      if (!this.alive) giveUp();
      this.signal.addEventListener("abort", giveUp);
      answer.then(resolve, reject).finally(() => this.signal.removeEventListener("abort", giveUp));
    });
  }

  answered<T>(call: string, answer: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) =>
      answer.then(
        (value) => this.reaches(call, "after") && resolve(value),
        (error) => this.reaches(call, "after") && reject(error),
      ),
    );
  }
}

/** Passes every method call through a guard. */
export function guarded<T extends object>(
  target: T,
  guard: (method: string, args: unknown[], apply: () => unknown) => unknown,
): T {
  return new Proxy(target, {
    get(_target, name) {
      const member = Reflect.get(target, name);
      if (typeof member !== "function") return member;
      return (...args: unknown[]) => guard(String(name), args, () => member.apply(target, args));
    },
  });
}
