import { messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import type { Store } from "../model/store";
import type { WorkloadState } from "../model/workload";

export type WorkloadStore = Pick<Store, "workloadStates" | "putWorkloadStates">;

/** Each controller's state, by its workload's key. It is kept in memory too, for when the store fails. */
export class WorkloadStates {
  readonly #states: Map<string, WorkloadState>;
  readonly #unsaved = new Set<string>();
  readonly #warned = new Set<string>();

  constructor(
    private readonly store: WorkloadStore,
    private readonly logger: Pick<Logger, "warn">,
  ) {
    this.#states = store.workloadStates();
  }

  keys(): string[] {
    return [...this.#states.keys()];
  }

  get(key: string): WorkloadState {
    return this.#states.get(key) ?? {};
  }

  /** Throws if they cannot be stored, and then changes none. */
  save(states: Iterable<[string, WorkloadState]>): void {
    const changed = [...states].filter(
      ([key, state]) => this.#unsaved.has(key) || !Bun.deepEquals(state, this.get(key)),
    );
    if (changed.length === 0) return;
    this.store.putWorkloadStates(changed.map(([key, state]) => [key, isEmpty(state) ? undefined : state]));
    for (const [key, state] of changed) {
      this.#keep(key, state);
      this.#unsaved.delete(key);
      this.#warned.delete(key);
    }
  }

  trySave(key: string, state: WorkloadState): boolean {
    try {
      this.save([[key, state]]);
      return true;
    } catch (error) {
      const effect = state.cron ? "so no scheduled run begins" : "and carries on from memory";
      const message = `cannot store the state of ${key}, ${effect}: ${messageOf(error)}`;
      if (!this.#warned.has(key)) this.logger.warn(message, { reason: "StoreFailed" });
      this.#warned.add(key);
      this.#unsaved.add(key);
      return false;
    }
  }

  /** For a state that would do no harm if it were lost. It is stored with the next that is saved. */
  remember(key: string, state: WorkloadState): void {
    if (Bun.deepEquals(state, this.get(key))) return;
    this.#keep(key, state);
    this.#unsaved.add(key);
  }

  #keep(key: string, state: WorkloadState): void {
    if (isEmpty(state)) this.#states.delete(key);
    else this.#states.set(key, state);
  }
}

function isEmpty(state: WorkloadState): boolean {
  return Object.values(state).every((value) => value === undefined);
}
