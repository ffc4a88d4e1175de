import { type Cancel, type Clock, SECOND, sleep } from "../../lib/clock";
import { type EngineEndpoint, unreachable } from "./endpoint";
import { pingSocket } from "./ping-socket";
import type { EngineRequest, EngineTransport } from "./request";

// Silence is counted in short steps, not by one timer. If this process was itself held up, it then reads the replies
// that came meanwhile before it blames the engine.
const STEP_MS = SECOND / 2;
const SILENT_STEPS = 6;

/** Tells an engine that has frozen from one that is busy: the busy one still answers something. */
export class EngineLiveness {
  #replies = 0;

  constructor(
    private readonly send: EngineTransport,
    private readonly endpoint: EngineEndpoint,
    private readonly clock: Clock,
  ) {}

  /** All requests go through `transport`, so that each reply counts as a sign of life. */
  readonly transport: EngineTransport = async (request, signal) => {
    const reply = await this.send(request, signal);
    this.noteReply();
    return reply;
  };

  noteReply(): void {
    this.#replies++;
  }

  /**
   * Pings the engine, which takes no lock to answer. It rejects if neither that nor any other call gets a reply for 3
   * s.
   */
  check(): Promise<void> {
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const giveUp = new AbortController();
    const listen = (silentSteps: number): void => {
      const repliesBefore = this.#replies;
      cancel = this.clock.after(STEP_MS, () => {
        const silent = this.#replies === repliesBefore ? silentSteps + 1 : 0;
        if (silent < SILENT_STEPS) return listen(silent);
        reject(unreachable(this.endpoint, new Error("it has stopped answering")));
        giveUp.abort();
      });
    };
    let cancel: Cancel;
    listen(0);
    this.#ping(giveUp.signal).then(resolve, reject);
    return promise.finally(() => cancel());
  }

  async #ping(signal: AbortSignal): Promise<void> {
    if (this.endpoint.kind === "unix" && (await pingSocket(this.endpoint.path).ping())) this.noteReply();
    else await (await this.transport({ method: "GET", path: "/_ping" }, signal)).text();
  }

  /** Makes a request that may be slow, and gives up on it as soon as the engine shows no life. */
  async requestWhileAlive(request: EngineRequest, signal: AbortSignal): ReturnType<EngineTransport> {
    const [answered, frozen] = [new AbortController(), new AbortController()];
    const watch = async (): Promise<void> => {
      for (;;) {
        await sleep(this.clock, STEP_MS, answered.signal);
        if (answered.signal.aborted) return;
        await this.check();
      }
    };
    watch().catch((error) => answered.signal.aborted || frozen.abort(error));
    return this.transport(request, AbortSignal.any([signal, frozen.signal])).finally(() => answered.abort());
  }
}
