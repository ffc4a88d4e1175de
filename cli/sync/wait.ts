import { sleep, systemClock } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { allContainerStatuses } from "../../core/model/pod";
import type { SyncChange } from "../../core/model/sync";
import type { PodView, Snapshot } from "../../core/model/view";
import type { Progress } from "./progress";
import type { Session } from "./session";
import { awaitsRetry, type Goal, isGone, judge, type Verdict, viewOf, waitsInVain } from "./verdict";

/** Time enough for the engine to report a container that exits as soon as it starts. */
const PROVING_MS = 250;

export interface Standing {
  change: SyncChange;
  view?: PodView;
  verdict: Verdict;
}

/**
 * Waits until every changed pod has reached the goal or failed. When the signal aborts, some are still `waiting`.
 * `mended`: the sync has changed what pods may depend on, so a failure from before it proves nothing.
 */
export async function waitForPods(
  { node, signal }: Session,
  changes: SyncChange[],
  { goal, mended }: { goal: Goal; mended: boolean },
  progress: Progress,
): Promise<Standing[]> {
  const firstSeen = new Map<SyncChange, PodView | undefined>();
  const assess = (snapshot: Snapshot): Standing[] => {
    if (snapshot.engineError) throw new Failure("no-engine", snapshot.engineError);
    return changes.map((change) => {
      if (change.action === "delete") return { change, verdict: isGone(snapshot, change) ? "reached" : "waiting" };
      const view = viewOf(snapshot, change);
      if (!firstSeen.has(change)) firstSeen.set(change, view);
      if (waitsInVain(change, view, snapshot)) return { change, view, verdict: "failed" };
      const verdict = judge(view, goal, snapshot);
      const stale = verdict === "failed" && mended && awaitsRetry(firstSeen.get(change), view);
      return { change, view, verdict: stale ? "waiting" : verdict };
    });
  };
  const has = (standings: Standing[], verdict: Verdict): boolean => standings.some((one) => one.verdict === verdict);

  let first = true;
  for await (const snapshot of node.watch(signal)) {
    const standings = assess(snapshot);
    await progress.show(node, snapshot, changes);
    const untouched = first && changes.every(({ action }) => action === "unchanged");
    first = false;
    if (has(standings, "waiting")) continue;
    if (untouched || !has(standings, "unproven")) return standings;
    await sleep(systemClock, PROVING_MS);
    const later = assess(await node.snapshot());
    if (!has(later, "waiting") && Bun.deepEquals(later.map(restartsOf), standings.map(restartsOf))) return later;
  }
  return assess(await node.snapshot());
}

function restartsOf({ view }: Standing): number[] {
  return allContainerStatuses(view?.pod.status).map(({ restartCount }) => restartCount);
}
