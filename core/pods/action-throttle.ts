import { SECOND } from "../lib/clock";
import type { Action } from "../lifecycle/plan";
import { RETRY_MS } from "../model/policy";

/** An action that succeeded and is planned again has not shown its effect yet, so it waits this long. */
const REPEAT_MS = SECOND;

function keyOf(action: Action): string {
  if ("id" in action) return `${action.kind} ${action.id.id}`;
  return "identity" in action ? `${action.kind} ${action.identity.container} ${action.identity.attempt}` : action.kind;
}

/** ActionThrottle keeps a worker from repeating one action in a tight loop, whatever the engine does. */
export class ActionThrottle {
  readonly #notBefore = new Map<string, number>();

  /** Returns the actions that may run now, and the time at which the first of the others may. */
  admit(actions: Action[], now: number): { ready: Action[]; nextAt?: number } {
    for (const [key, at] of this.#notBefore) if (at <= now) this.#notBefore.delete(key);
    const waits = actions.flatMap((action) => this.#notBefore.get(keyOf(action)) ?? []);
    const ready = actions.filter((action) => !this.#notBefore.has(keyOf(action)));
    return { ready, nextAt: waits.length > 0 ? Math.min(...waits) : undefined };
  }

  ran(action: Action, succeeded: boolean, now: number): void {
    this.#notBefore.set(keyOf(action), now + (succeeded ? REPEAT_MS : RETRY_MS));
  }

  reset(): void {
    this.#notBefore.clear();
  }
}
