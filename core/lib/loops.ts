import { backoffMs } from "./backoff";
import { type Cancel, type Clock, MINUTE, SECOND, sleep } from "./clock";
import { messageOf } from "./errors";
import type { Logger } from "./logger";

const FIRST_RESTART_MS = SECOND;
const LONGEST_RESTART_MS = 30 * SECOND;
/**
 * A restarted loop counts as healthy after this long. That is longer than any loop's round, so one that dies in every
 * round never does.
 */
const STEADY_MS = 2 * MINUTE;

/** Loops keeps a node's background loops running, and knows which of them are not. */
export class Loops {
  readonly #problems = new Map<symbol, string>();

  constructor(
    private readonly clock: Clock,
    private readonly logger: Pick<Logger, "error">,
  ) {}

  /** Names a loop that is down, or that keeps dying. */
  get problem(): string | undefined {
    return this.#problems.values().next().value;
  }

  /**
   * Calls `loop` at once, and again whenever it rejects, until the signal aborts. A loop that resolves has done its
   * work. `name` completes "the loop that ...".
   */
  keep(name: string, signal: AbortSignal, loop: () => Promise<void>): void {
    const key = Symbol(name);
    void this.#supervise(key, signal, loop).finally(() => this.#problems.delete(key));
  }

  async #supervise(key: symbol, signal: AbortSignal, loop: () => Promise<void>): Promise<void> {
    const { clock, logger } = this;
    let deaths = 0;
    let endProbation: Cancel | undefined;
    while (!signal.aborted) {
      try {
        return await loop();
      } catch (error) {
        if (signal.aborted) return;
        const [name, cause] = [key.description, messageOf(error)];
        const problem = `the loop that ${name} failed: ${cause}`;
        if (this.#problems.get(key) !== problem)
          logger.error(`The loop that ${name} failed, and is started again: ${cause}`, { reason: "LoopFailed" });
        this.#problems.set(key, problem);
      } finally {
        endProbation?.();
      }
      await sleep(clock, backoffMs(++deaths, FIRST_RESTART_MS, LONGEST_RESTART_MS), signal);
      if (signal.aborted) return;
      if (deaths === 1) this.#problems.delete(key);
      endProbation = clock.after(STEADY_MS, () => {
        deaths = 0;
        this.#problems.delete(key);
      });
    }
  }
}
