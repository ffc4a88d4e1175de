import { sleep, systemClock } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { allContainerStatuses } from "../../core/model/pod";
import type { SyncChange } from "../../core/model/sync";
import type { Snapshot } from "../../core/model/view";
import { AgentGone } from "../../core/server/client/failures";
import { Assessor, type ChangeResult, type Expectation, viewsOf } from "./assess";
import type { GoalState } from "./goal";
import type { ProgressPrinter } from "./progress";
import type { SyncSession } from "./session";

/** Time enough for the engine to report a container that exits as soon as it starts. */
const STABILITY_WAIT_MS = 250;

/** Waits until every pod and workload has reached the goal or failed. When the signal aborts, some are still `waiting`. */
export async function waitForChanges(
  { node, signal }: SyncSession,
  changes: SyncChange[],
  expectation: Expectation,
  progress: ProgressPrinter,
): Promise<ChangeResult[]> {
  const assessor = new Assessor(changes, expectation);
  const assess = (snapshot: Snapshot): Promise<ChangeResult[]> => {
    if (snapshot.engineError) throw new Failure("no-engine", snapshot.engineError);
    return assessor.assess(snapshot);
  };
  const has = (results: ChangeResult[], goalState: GoalState): boolean =>
    results.some((one) => one.goalState === goalState);

  let untouched = changes.every(({ kind, action, pending }) => kind !== "Pod" || (action === "unchanged" && !pending));
  for await (const snapshot of node.watch(signal)) {
    const results = await assess(snapshot);
    await progress.show(node, results);
    untouched &&= !has(results, "waiting");
    if (has(results, "waiting")) continue;
    if (untouched || !has(results, "unproven")) return results;
    await sleep(systemClock, STABILITY_WAIT_MS);
    const later = await assess(await node.snapshot());
    if (!has(later, "waiting") && Bun.deepEquals(restartsOf(later), restartsOf(results))) return later;
  }
  if (signal.reason instanceof AgentGone) throw signal.reason;
  return assess(await node.snapshot());
}

function restartsOf(results: ChangeResult[]): number[][] {
  return results.flatMap(viewsOf).map(({ pod }) => allContainerStatuses(pod.status).map((one) => one.restartCount));
}
