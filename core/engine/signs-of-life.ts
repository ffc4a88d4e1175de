import { type Cancel, type Clock, SECOND, sleep } from "../lib/clock";

// Silence is counted in short steps, not by one timer. If this process was itself held up, it then reads the replies
// that came meanwhile before it blames the engine.
const STEP_MS = SECOND / 2;
const SILENT_STEPS = 6;

/** `SignsOfLife` tells an engine that has frozen from one that is busy: the busy one still answers something. */
export class SignsOfLife {
  #replies = 0;

  constructor(
    private readonly clock: Clock,
    /** `ping` makes a call that the engine takes no lock to answer. */
    private readonly ping: (signal: AbortSignal) => Promise<unknown>,
    private readonly unreachable: (cause: Error) => Error,
  ) {}

  noteReply(): void {
    this.#replies++;
  }

  /** Pings the engine. It rejects if neither that nor any other call gets a reply for 3 s. */
  check(): Promise<void> {
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const giveUp = new AbortController();
    const listen = (silentSteps: number): void => {
      const repliesBefore = this.#replies;
      cancel = this.clock.after(STEP_MS, () => {
        const silent = this.#replies === repliesBefore ? silentSteps + 1 : 0;
        if (silent < SILENT_STEPS) return listen(silent);
        reject(this.unreachable(new Error("it has stopped answering")));
        giveUp.abort();
      });
    };
    let cancel: Cancel;
    listen(0);
    this.ping(giveUp.signal).then(() => resolve(), reject);
    return promise.finally(() => cancel());
  }

  /** Makes a call that may be slow, and gives up on it as soon as the engine shows no life. */
  whileAlive<T>(call: (signal: AbortSignal) => Promise<T>, signal: AbortSignal): Promise<T> {
    const [answered, frozen] = [new AbortController(), new AbortController()];
    const watch = async (): Promise<void> => {
      for (;;) {
        await sleep(this.clock, STEP_MS, answered.signal);
        if (answered.signal.aborted) return;
        await this.check();
      }
    };
    watch().catch((error) => answered.signal.aborted || frozen.abort(error));
    return call(AbortSignal.any([signal, frozen.signal])).finally(() => answered.abort());
  }
}
