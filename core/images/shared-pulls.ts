import { type Cancel, type Clock, MINUTE, TimeoutError } from "../lib/clock";
import { formatDuration } from "../lib/duration";
import { Notifier } from "../lib/notifier";
import type { ImageReference } from "../model/image-reference";
import type { ImageSource, PullProgress, PullRequest, RegistryCredentials } from "../model/runtime";

/**
 * A slow pull may take any time, but one has hung once no pull at all has made progress for this long. The engine
 * downloads three layers at a time, so a pull may be silent only because it waits for the others.
 */
export const STALL_TIMEOUT_MS = 5 * MINUTE;

interface Pull {
  credentials: RegistryCredentials | undefined;
  done: Promise<void>;
  progress: Notifier<PullProgress>;
  latest?: PullProgress;
  waiters: number;
  restartTimer(): void;
  abandon(reason: unknown): void;
}

/** SharedPulls runs one pull at a time for an image. The pull lasts as long as anyone waits for it. */
export class SharedPulls {
  readonly #pulls = new Map<string, Pull>();

  constructor(
    private readonly runtime: ImageSource,
    private readonly clock: Clock,
  ) {}

  async pull(image: ImageReference, request: PullRequest): Promise<void> {
    for (;;) {
      request.signal.throwIfAborted();
      const pull = this.#pulls.get(image.canonical) ?? this.#start(image, request.credentials);
      if (Bun.deepEquals(pull.credentials, request.credentials)) return this.#waitFor(pull, request);
      // The outcome of another login says nothing about this one, which takes its turn afterwards.
      await this.#waitFor(pull, request).catch(() => {});
    }
  }

  #start(image: ImageReference, credentials: RegistryCredentials | undefined): Pull {
    const controller = new AbortController();
    const { promise: done, resolve, reject } = Promise.withResolvers<void>();
    let cancelTimer: Cancel | undefined;
    const isCurrent = (): boolean => this.#pulls.get(image.canonical) === pull;
    const finish = (): void => {
      cancelTimer?.();
      if (isCurrent()) this.#pulls.delete(image.canonical);
    };
    const abandon = (reason: unknown): void => {
      finish();
      reject(reason);
      controller.abort(reason);
    };
    const restartTimer = (): void => {
      cancelTimer?.();
      cancelTimer = this.clock.after(STALL_TIMEOUT_MS, () =>
        abandon(new TimeoutError(`the pull made no progress for ${formatDuration(STALL_TIMEOUT_MS)}`)),
      );
    };
    const onProgress = (progress: PullProgress): void => {
      if (!isCurrent()) return;
      for (const one of this.#pulls.values()) one.restartTimer();
      pull.latest = progress;
      pull.progress.notify(progress);
    };
    const pull: Pull = { credentials, done, progress: new Notifier(), waiters: 0, restartTimer, abandon };
    this.#pulls.set(image.canonical, pull);
    restartTimer();
    this.runtime
      .pull(image.exact, { credentials, signal: controller.signal, onProgress })
      .finally(finish)
      .then(resolve, reject);
    return pull;
  }

  #waitFor(pull: Pull, { signal, onProgress }: PullRequest): Promise<void> {
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const leave = (): void => {
      reject(signal.reason);
      if (--pull.waiters === 0) pull.abandon(signal.reason);
    };
    pull.waiters++;
    pull.done.then(resolve, reject);
    signal.addEventListener("abort", leave);
    const stopListening = pull.progress.listen((progress) => onProgress(progress));
    if (pull.latest) onProgress(pull.latest);
    return promise.finally(() => {
      stopListening();
      signal.removeEventListener("abort", leave);
    });
  }
}
