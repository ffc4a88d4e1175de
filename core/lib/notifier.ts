import type { Cancel } from "./clock";

/** A Notifier calls any number of listeners, synchronously, with a typed value. */
export class Notifier<T = void> {
  readonly #listeners = new Set<(value: T) => void>();

  /** Adds a listener, which stays until it is cancelled or `signal` aborts. */
  listen(listener: (value: T) => void, signal?: AbortSignal): Cancel {
    this.#listeners.add(listener);
    const cancel: Cancel = () => this.#listeners.delete(listener);
    signal?.addEventListener("abort", cancel);
    return cancel;
  }

  notify(value: T): void {
    for (const listener of [...this.#listeners]) listener(value);
  }

  /** Yields at once and then after each announcement. Those made while the consumer is busy count as one. */
  async *ticks(signal: AbortSignal): AsyncGenerator<void> {
    let next = Promise.withResolvers<void>();
    const wake = (): void => next.resolve();
    const cancel = this.listen(wake);
    signal.addEventListener("abort", wake);
    try {
      while (!signal.aborted) {
        yield;
        await next.promise;
        next = Promise.withResolvers<void>();
      }
    } finally {
      cancel();
      signal.removeEventListener("abort", wake);
    }
  }
}
