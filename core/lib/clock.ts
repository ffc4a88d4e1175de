import { uptime } from "node:os";

export type Cancel = () => void;

/** All waiting goes through a clock, so that tests can move time by hand. */
export interface Clock {
  /** Returns milliseconds since the epoch. */
  now(): number;
  /** Returns how far `now` has been set forward, or back, since this process began. Timers are not affected by that. */
  steppedMs(): number;
  after(delayMs: number, callback: () => void): Cancel;
}

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;

// setTimeout fires at once for anything longer.
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

/** Smaller steps are ignored, because uptime comes in whole seconds. Uptime counts a suspend, so that is not a step. */
const SMALLEST_STEP_MS = 2 * SECOND;
const bootTime = (): number => Date.now() - uptime() * SECOND;
const firstBootTime = bootTime();
const timerOrigin = (): number => Date.now() - performance.now();
let [steppedMs, measuredOrigin] = [0, timerOrigin()];

export const systemClock: Clock = {
  now: () => Date.now(),
  steppedMs() {
    // The uptime costs a system call, and is of interest only when the clock has moved against the timers.
    if (Math.abs(timerOrigin() - measuredOrigin) < SECOND) return steppedMs;
    measuredOrigin = timerOrigin();
    const measured = Math.round(bootTime() - firstBootTime);
    if (Math.abs(measured - steppedMs) > SMALLEST_STEP_MS) steppedMs = measured;
    return steppedMs;
  },
  after(delayMs, callback) {
    let timer: ReturnType<typeof setTimeout>;
    const arm = (left: number): void => {
      timer =
        left > LONGEST_TIMEOUT_MS
          ? setTimeout(() => arm(left - LONGEST_TIMEOUT_MS), LONGEST_TIMEOUT_MS)
          : setTimeout(callback, Math.max(0, left));
    };
    arm(delayMs);
    return () => clearTimeout(timer);
  },
};

/** steadyNow does not jump when the clock is set. Use it for waits and ages that stay in memory. */
export function steadyNow(clock: Clock): number {
  return clock.now() - clock.steppedMs();
}

/** Resolves after the delay, or early when the signal aborts. It never rejects: check the signal. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const finish = (): void => {
      cancel();
      signal?.removeEventListener("abort", finish);
      resolve();
    };
    const cancel = clock.after(delayMs, finish);
    signal?.addEventListener("abort", finish);
  });
}

export class TimeoutError extends Error {}

export interface Deadline {
  /** `what` completes the message "... took longer than 5s". */
  what: string;
  timeoutMs: number;
  signal?: AbortSignal;
}

/** Rejects when time runs out or the signal aborts, even if `work` ignores the signal that it is given. */
export function withDeadline<T>(
  clock: Clock,
  { what, timeoutMs, signal }: Deadline,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  if (signal?.aborted) return Promise.reject(signal.reason);
  const controller = new AbortController();
  const { promise, resolve, reject } = Promise.withResolvers<T>();
  const giveUp = (reason: unknown): void => {
    reject(reason);
    controller.abort(reason);
  };
  const onAbort = (): void => giveUp(signal?.reason);
  const cancel = clock.after(timeoutMs, () =>
    giveUp(new TimeoutError(`${what} took longer than ${timeoutMs / SECOND}s`)),
  );
  signal?.addEventListener("abort", onAbort);
  Promise.try(work, controller.signal).then(resolve, reject);
  return promise.finally(() => {
    cancel();
    signal?.removeEventListener("abort", onAbort);
  });
}

/** Formats a time as Kubernetes does: RFC 3339 in whole seconds. */
export function timestamp(epochMs: number): string {
  return `${new Date(epochMs).toISOString().slice(0, 19)}Z`;
}
