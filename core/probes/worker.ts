import { type Cancel, SECOND, steadyNow } from "../lib/clock";
import { truncate } from "../lib/text";
import type { EventNote } from "../model/event";
import type { Probe } from "../model/pod";
import type { ProbeAssignment, ProbeOutcome, ProbeState, ProbeSubject } from "../model/probe";
import { probeSettings } from "../podspec/probe-settings";
import type { Mask } from "../podspec/secret-mask";
import { type HandlerDeps, MAX_KEPT_CHARACTERS } from "./handler";
import type { ProbeResults } from "./results";
import { type ProbeRun, runProbe } from "./run-probe";

const PROBE_TITLES = { startup: "Startup", liveness: "Liveness", readiness: "Readiness" };
const EVENT_OUTPUT_CHARACTERS = 400;

export interface ProbeOptions extends HandlerDeps {
  results: ProbeResults;
  onEvent(podUid: string, note: EventNote): void;
  onOutcome(subject: ProbeSubject, outcome: ProbeOutcome): void;
}

const TRIES_ON_ERROR = 3;
/**
 * While a new container refuses connections, it is tried again sooner than its period. Waiting a whole period for each
 * pod would slow a rollout.
 */
const EARLY_LOOKS = { firstMs: 25, growth: 1.5 };

/** Probes with a period this long run together on whole seconds, since waking the agent costs more than a probe. */
const SHARED_TURNS_FROM_MS = 10 * SECOND;

function nextRunAt(startedAt: number, periodMs: number): number {
  return (periodMs < SHARED_TURNS_FROM_MS ? startedAt : Math.round(startedAt / SECOND) * SECOND) + periodMs;
}

/** Runs one probe of one container, until it is stopped or has nothing more to say. */
export class ProbeWorker {
  readonly #stopping = new AbortController();
  readonly #streaks = { success: 0, failure: 0, error: 0 };
  #state: ProbeState;
  #cancelTimer: Cancel | undefined;
  /** `#earlyMs` is the wait before the next early try. It is set only while every connection so far was refused. */
  #earlyMs: number | undefined;

  constructor(
    private readonly options: ProbeOptions,
    private readonly podUid: string,
    private readonly assignment: ProbeAssignment,
    private readonly probe: Probe,
    private readonly mask: Mask,
  ) {
    const { container, id, type, verdict, firstAt } = assignment;
    this.#state = { container: container.name, id, type, verdict, streak: 0 };
    this.#earlyMs = verdict === true ? undefined : EARLY_LOOKS.firstMs;
    this.#schedule(firstAt);
  }

  stop(): void {
    this.#cancelTimer?.();
    this.#stopping.abort();
    this.options.results.drop(this.podUid, this.assignment);
  }

  #schedule(dueAt: number): void {
    const { clock, results } = this.options;
    const { type, verdict } = this.#state;
    const settled = type === "startup" ? verdict !== undefined : type === "liveness" && verdict === false;
    const nextAt = Math.max(dueAt, clock.now());
    const waitMs = nextAt - clock.now();
    const earlyMs = this.#state.last && this.#earlyMs;
    const steadyDueAt = nextAt - clock.steppedMs();
    if (!settled) {
      const early = earlyMs !== undefined && earlyMs < waitMs;
      this.#cancelTimer = clock.after(early ? earlyMs : waitMs, () => void this.#turn(early ? steadyDueAt : undefined));
    }
    // This comes last, because a listener may stop this worker.
    results.set(this.podUid, settled ? this.#state : { ...this.#state, nextAt });
  }

  /**
   * Runs the probe once. With `dueAt` it is an early try before the run that is due then, and counts only if it passes.
   */
  async #turn(dueAt: number | undefined): Promise<void> {
    const { clock } = this.options;
    const periodMs = probeSettings(this.probe).periodSeconds * SECOND;
    const startedAt = steadyNow(clock);
    // A rejection means that there is nothing to judge: see runProbe.
    const run = await this.#run().catch(() => undefined);
    const counts = dueAt === undefined || run?.result === "success";
    if (run?.code !== "connection-refused") this.#earlyMs = undefined;
    else if (this.#earlyMs && !counts) this.#earlyMs *= EARLY_LOOKS.growth;
    try {
      if (run && counts && !this.#stopping.signal.aborted) this.#count(run);
    } finally {
      if (!this.#stopping.signal.aborted)
        this.#schedule((counts ? nextRunAt(startedAt, periodMs) : dueAt) + clock.steppedMs());
    }
  }

  async #run(): Promise<ProbeRun> {
    for (let tries = 1; ; tries++) {
      const run = await runProbe(this.options, this.probe, this.assignment, this.#stopping.signal);
      if (run.result !== "error" || tries === TRIES_ON_ERROR) return run;
    }
  }

  #count({ result, output, at, durationMs, suspect }: ProbeRun): void {
    const { successThreshold, failureThreshold } = probeSettings(this.probe);
    const masked = this.mask(output.trim());
    const last = { result, output: truncate(masked, MAX_KEPT_CHARACTERS), at, durationMs };
    const streak = this.#streaks[result] + 1;
    // An error is ignored: it does not interrupt a run of successes or failures.
    if (result !== "error") Object.assign(this.#streaks, { success: 0, failure: 0, error: 0 });
    this.#streaks[result] = streak;

    let { verdict } = this.#state;
    if (result === "success" && streak >= successThreshold) verdict = true;
    if (result === "failure" && streak >= failureThreshold) verdict = false;
    this.#state = { ...this.#state, verdict, last, streak };

    const { type, container } = this.assignment;
    this.options.onOutcome({ podUid: this.podUid, container: container.name, type }, last);
    const failedProbe = { type, output: truncate(last.output, EVENT_OUTPUT_CHARACTERS) };
    if (result === "failure") this.#warn("Unhealthy", `failed: ${last.output}`, { failedProbe });
    else if (result === "error") this.#warn("Unhealthy", `errored and resulted in unknown state: ${last.output}`);
    else if (suspect) this.#warn("ProbeWarning", `warning: ${last.output}`);
  }

  #warn(reason: string, what: string, facts?: Pick<EventNote, "failedProbe">): void {
    const { type, container } = this.assignment;
    const message = `${PROBE_TITLES[type]} probe ${what}`;
    this.options.onEvent(this.podUid, { type: "Warning", reason, message, container: container.name, ...facts });
  }
}
