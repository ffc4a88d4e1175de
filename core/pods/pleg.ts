import { type Clock, SECOND, sleep } from "../lib/clock";
import { messageOf } from "../lib/errors";
import type { ContainerSummary, Runtime } from "../model/runtime";

const RELIST_MS = SECOND;
/** While events flow, relisting only catches the ones that were lost. */
const RELIST_WITH_EVENTS_MS = 5 * SECOND;
const REWATCH_MS = SECOND;

export interface PlegListener {
  onChange(podUid: string): void;
  /** The engine went away, with the cause, or came back. */
  onEngine(error: string | undefined): void;
  onRelist(durationMs: number): void;
}

/** The pod lifecycle event generator. The engine's events make it fast; relisting and diffing make it true. */
export class Pleg {
  #error: string | undefined;
  #streaming = false;
  #states = new Map<string, string>();
  #pause = new AbortController();
  readonly #stop = new AbortController();

  constructor(
    private readonly runtime: Pick<Runtime, "list" | "watch">,
    private readonly clock: Clock,
    private readonly listener: PlegListener,
  ) {}

  /** Why the last relist failed, if it did. */
  get error(): string | undefined {
    return this.#error;
  }

  start(listed: ContainerSummary[]): void {
    this.#states = statesByPod(listed);
    void this.#watchForever();
    void this.#relistForever();
  }

  stop(): void {
    this.#stop.abort();
    this.#pause.abort();
  }

  async #watchForever(): Promise<void> {
    const { signal } = this.#stop;
    const setStreaming = (streaming: boolean): void => {
      if (this.#streaming !== streaming) this.#pause.abort();
      this.#streaming = streaming;
    };
    while (!signal.aborted) {
      // A broken stream needs no report of its own: the relist that follows finds the cause.
      await this.runtime
        .watch({ signal, onOpen: () => setStreaming(true), onChange: this.listener.onChange })
        .catch(() => {});
      setStreaming(false);
      await sleep(this.clock, REWATCH_MS, signal);
    }
  }

  async #relistForever(): Promise<void> {
    for (;;) {
      const intervalMs = this.#streaming && !this.#error ? RELIST_WITH_EVENTS_MS : RELIST_MS;
      await sleep(this.clock, intervalMs, this.#pause.signal);
      if (this.#stop.signal.aborted) return;
      if (this.#pause.signal.aborted) this.#pause = new AbortController();
      await this.#relist();
    }
  }

  async #relist(): Promise<void> {
    const begun = this.clock.now();
    let error: string | undefined;
    try {
      const [before, after] = [this.#states, statesByPod(await this.runtime.list())];
      this.#states = after;
      this.listener.onRelist(this.clock.now() - begun);
      for (const uid of new Set([...before.keys(), ...after.keys()])) {
        if (before.get(uid) !== after.get(uid)) this.listener.onChange(uid);
      }
    } catch (cause) {
      error = messageOf(cause);
    }
    const changed = (error === undefined) !== (this.#error === undefined);
    this.#error = error;
    if (changed && !this.#stop.signal.aborted) this.listener.onEngine(error);
  }
}

function statesByPod(summaries: ContainerSummary[]): Map<string, string> {
  const groups = Map.groupBy(summaries, ({ identity }) => identity.podUid);
  return new Map(
    [...groups].map(([uid, group]) => [
      uid,
      group
        .map(({ id, state }) => `${id.id}=${state}`)
        .sort()
        .join(),
    ]),
  );
}
