import { availableParallelism } from "node:os";
import { type Clock, SECOND, withDeadline } from "../lib/clock";
import { Semaphore } from "../lib/semaphore";
import { type ContainerIdentity, SANDBOX_NAME } from "../model/container-config";

/**
 * At most this many creations, starts and removals run at once. More would be no faster, and nearer to their deadlines.
 */
export const CONCURRENT_CHANGES = Math.min(16, Math.max(8, 2 * availableParallelism()));
/** A new pod's sandbox waits behind all other changes, so that a crowd of new pods holds up no restart. */
const NEW_POD_RANK = 1;
/** A call gives up its slot after this long and runs on, so that calls on stuck containers cannot take every slot. */
const LONGEST_SLOT_MS = 10 * SECOND;

/** `ChangeSlots` limits how many changes an engine is asked for at once. */
export class ChangeSlots {
  readonly #semaphore = new Semaphore(CONCURRENT_CHANGES);

  constructor(private readonly clock: Clock) {}

  /** `created` is what the call creates, if it does. */
  take<T>(call: () => Promise<T>, created?: ContainerIdentity): Promise<T> {
    const { promise, resolve, reject } = Promise.withResolvers<T>();
    const slot = { what: "a slot", timeoutMs: LONGEST_SLOT_MS };
    const job = () => withDeadline(this.clock, slot, () => call().then(resolve, reject)).catch(() => {});
    void this.#semaphore.take(job, created?.container === SANDBOX_NAME && created.attempt === 0 ? NEW_POD_RANK : 0);
    return promise;
  }
}
