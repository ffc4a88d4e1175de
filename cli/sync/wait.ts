import { sleep, systemClock } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { allContainerStatuses, fullName } from "../../core/model/pod";
import type { NodeControl, SyncChange, SyncRequest } from "../../core/model/sync";
import type { PodView, Snapshot } from "../../core/model/view";
import { awaitsRetry, type Goal, type GoalState, goalStateOf, isGone, lacksDependency, viewOf } from "./goal";
import type { ProgressPrinter } from "./progress";
import type { SyncSession } from "./session";

/** Time enough for the engine to report a container that exits as soon as it starts. */
const STABILITY_WAIT_MS = 250;

export interface ChangeResult {
  change: SyncChange;
  view?: PodView;
  goalState: GoalState;
}

/**
 * Waits until every changed pod has reached the goal or failed. When the signal aborts, some are still `waiting`.
 * `dependenciesChanged`: the sync has changed what pods may depend on, so a failure from before it proves nothing.
 */
export async function waitForPods(
  { node, signal }: SyncSession,
  changes: SyncChange[],
  { request, goal, dependenciesChanged }: { request: SyncRequest; goal: Goal; dependenciesChanged: boolean },
  progress: ProgressPrinter,
): Promise<ChangeResult[]> {
  const firstSeen = new Map<SyncChange, PodView | undefined>();
  const assess = async (snapshot: Snapshot): Promise<ChangeResult[]> => {
    if (snapshot.engineError) throw new Failure("no-engine", snapshot.engineError);
    const superseded = await supersededAmong(changes, snapshot, node, request);
    return changes.map((change) => {
      if (change.action === "delete") return { change, goalState: isGone(snapshot, change) ? "reached" : "waiting" };
      if (superseded.includes(change)) return { change, goalState: "superseded" };
      const view = viewOf(snapshot, change);
      if (!firstSeen.has(change)) firstSeen.set(change, view);
      if (lacksDependency(change, view, snapshot)) return { change, view, goalState: "failed" };
      const goalState = goalStateOf(view, goal, snapshot);
      const stale = goalState === "failed" && dependenciesChanged && awaitsRetry(firstSeen.get(change), view);
      return { change, view, goalState: stale ? "waiting" : goalState };
    });
  };
  const has = (results: ChangeResult[], goalState: GoalState): boolean =>
    results.some((one) => one.goalState === goalState);

  let first = true;
  for await (const snapshot of node.watch(signal)) {
    const results = await assess(snapshot);
    await progress.show(node, snapshot, changes);
    const untouched = first && changes.every(({ action }) => action === "unchanged");
    first = false;
    if (has(results, "waiting")) continue;
    if (untouched || !has(results, "unproven")) return results;
    await sleep(systemClock, STABILITY_WAIT_MS);
    const later = await assess(await node.snapshot());
    if (!has(later, "waiting") && Bun.deepEquals(later.map(restartsOf), results.map(restartsOf))) return later;
  }
  return assess(await node.snapshot());
}

/** A pod that is missing or has a successor may only be waiting its turn. A dry run tells whether it is still wanted. */
async function supersededAmong(
  changes: SyncChange[],
  snapshot: Snapshot,
  node: NodeControl,
  request: SyncRequest,
): Promise<SyncChange[]> {
  const doubtful = changes.filter((change) => {
    const view = viewOf(snapshot, change);
    return change.action !== "delete" && (!view || view.successor);
  });
  if (doubtful.length === 0) return [];
  const planned = (await node.sync({ ...request, dryRun: true })).changes;
  const inForce = new Set(planned.filter(({ kind, action }) => kind === "Pod" && action === "unchanged").map(fullName));
  return doubtful.filter((change) => !inForce.has(fullName(change)));
}

function restartsOf({ view }: ChangeResult): number[] {
  return allContainerStatuses(view?.pod.status).map(({ restartCount }) => restartCount);
}
