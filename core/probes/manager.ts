import { steadyNow } from "../lib/clock";
import type { ProbeAssignment } from "../model/probe";
import { probeOf } from "../podspec/probe-settings";
import { HIDDEN, type Mask } from "../podspec/secret-mask";
import { probeKey } from "./results";
import { type ProbeOptions, ProbeWorker } from "./worker";

// An agent that adopts a full node finds every probe overdue. Run all at once, they would time each other out, and
// again in every period. So beyond a first few, those that were passing start one after another.
const OVERDUE_BURST = 10;
const OVERDUE_SPACING_MS = 40;

/** Keeps one worker for each assigned probe. */
export class ProbeManager {
  readonly #pods = new Map<string, Map<string, ProbeWorker>>();
  #overdueSlot = 0;
  #stopped = false;

  constructor(private readonly options: ProbeOptions) {}

  /** Starts the workers that are missing and stops those not named. The others are left as they are. */
  match(podUid: string, assignments: ProbeAssignment[], mask: Mask): void {
    if (this.#stopped) return;
    const workers = this.#pods.get(podUid) ?? new Map<string, ProbeWorker>();
    const wanted = new Map(assignments.map((assignment) => [probeKey(assignment), assignment]));
    for (const [key, worker] of workers) {
      if (wanted.has(key)) continue;
      worker.stop();
      workers.delete(key);
    }
    for (const [key, assignment] of wanted) {
      const probe = probeOf(assignment.container, assignment.type);
      if (!probe || workers.has(key)) continue;
      const firstAt = this.#firstAt(assignment);
      workers.set(key, new ProbeWorker(this.options, podUid, { ...assignment, firstAt }, probe, mask));
    }
    if (workers.size > 0) this.#pods.set(podUid, workers);
    else this.#pods.delete(podUid);
  }

  /** Stops every worker for good: later calls of `match` start nothing. */
  stop(): void {
    for (const podUid of this.#pods.keys()) this.match(podUid, [], () => HIDDEN);
    this.#stopped = true;
  }

  #firstAt({ firstAt, verdict }: ProbeAssignment): number {
    const { clock } = this.options;
    const now = steadyNow(clock);
    if (firstAt >= clock.now() || verdict !== true) return firstAt;
    this.#overdueSlot = Math.max(this.#overdueSlot, now - OVERDUE_BURST * OVERDUE_SPACING_MS) + OVERDUE_SPACING_MS;
    return this.#overdueSlot + clock.steppedMs();
  }
}
