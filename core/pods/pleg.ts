import { type Clock, MINUTE, SECOND, sleep, steadyNow } from "../lib/clock";
import { isFailure } from "../lib/errors";
import type { Loops } from "../lib/loops";
import type { ContainerReader, ContainerSummary, EngineStatus } from "../model/runtime";
import { type EngineOutage, engineOutage } from "../model/view";

const RELIST_MS = SECOND;
/** While events flow, relisting only catches the ones that were lost. */
const RELIST_WITH_EVENTS_MS = 20 * SECOND;
const REWATCH_MS = SECOND;
/**
 * A frozen engine does not close the event stream, so only a ping notices it. With the ping's deadline that takes up to
 * 5 s.
 */
const PING_MS = 1.5 * SECOND;
/**
 * An engine that answers pings but cannot list may just be busy. It counts as down after this long, as on the kubelet.
 */
const LIST_PATIENCE_MS = 3 * MINUTE;

export interface PlegListener {
  onChange(podUid: string): void;
  /** onEngine gets the cause when the engine becomes unreachable, and undefined when it is back. */
  onEngine(error: string | undefined): void;
  onRelist(durationMs: number): void;
}

/** The pod lifecycle event generator. The engine's events make it fast; relisting and diffing make it true. */
export class Pleg {
  #errors: { ping?: EngineOutage; list?: EngineOutage } = {};
  #listedAt = 0;
  #streaming = false;
  #states = new Map<string, string>();
  #pause = new AbortController();
  readonly #stop = new AbortController();

  constructor(
    private readonly runtime: ContainerReader & EngineStatus,
    private readonly clock: Clock,
    private readonly listener: PlegListener,
  ) {}

  /** Returns why the engine counts as unreachable, if it does. */
  get outage(): EngineOutage | undefined {
    return this.#errors.ping ?? this.#errors.list;
  }

  get error(): string | undefined {
    return this.outage?.error;
  }

  start(listed: ContainerSummary[], loops: Loops): void {
    this.#states = statesByPod(listed);
    this.#listedAt = steadyNow(this.clock);
    const { signal } = this.#stop;
    loops.keep("pings the engine", signal, () => this.#pingForever());
    loops.keep("follows the engine's events", signal, () => this.#watchForever());
    loops.keep("lists the containers", signal, () => this.#relistForever());
  }

  stop(): void {
    this.#stop.abort();
    this.#pause.abort();
  }

  async #pingForever(): Promise<void> {
    const { signal } = this.#stop;
    for (;;) {
      await sleep(this.clock, PING_MS, signal);
      if (signal.aborted) return;
      const ping = await this.runtime.ping().then(() => undefined, engineOutage);
      this.#setErrors({ ...this.#errors, ping });
    }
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
      const intervalMs = this.#streaming && !this.error ? RELIST_WITH_EVENTS_MS : RELIST_MS;
      await sleep(this.clock, intervalMs, this.#pause.signal);
      if (this.#stop.signal.aborted) return;
      if (this.#pause.signal.aborted) this.#pause = new AbortController();
      await this.#relist();
    }
  }

  async #relist(): Promise<void> {
    const begun = steadyNow(this.clock);
    try {
      const [before, after] = [this.#states, statesByPod(await this.runtime.list())];
      this.#states = after;
      this.listener.onRelist(steadyNow(this.clock) - begun);
      for (const uid of new Set([...before.keys(), ...after.keys()])) {
        if (before.get(uid) !== after.get(uid)) this.listener.onChange(uid);
      }
      this.#listedAt = steadyNow(this.clock);
      this.#setErrors({});
    } catch (error) {
      const away = isFailure(error, "no-engine") || steadyNow(this.clock) - this.#listedAt >= LIST_PATIENCE_MS;
      if (away) this.#setErrors({ ...this.#errors, list: engineOutage(error) });
    }
  }

  #setErrors(errors: { ping?: EngineOutage; list?: EngineOutage }): void {
    const wasAway = this.error !== undefined;
    this.#errors = errors;
    if (wasAway !== (this.error !== undefined) && !this.#stop.signal.aborted) this.listener.onEngine(this.error);
  }
}

function statesByPod(summaries: ContainerSummary[]): Map<string, string> {
  const groups = Map.groupBy(summaries, ({ identity }) => identity.podUid);
  return new Map(
    [...groups].map(([uid, group]) => [
      uid,
      group
        .map(({ id, state, addresses }) => `${id.id}=${state} ${addresses}`)
        .sort()
        .join(),
    ]),
  );
}
