import { sleep, systemClock } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { allContainerStatuses } from "../../core/model/pod";
import type { SyncChange } from "../../core/model/sync";
import type { NodeView, Snapshot } from "../../core/model/view";
import { AgentGone } from "../../core/server/client/failures";
import { runningContainers } from "../../core/stats/sample";
import { takeReadings } from "../top/usage";
import { Assessor, type ChangeResult, type Expectation, viewsOf } from "./assess";
import type { GoalState } from "./goal";
import type { ProgressPrinter } from "./progress";
import type { SyncSession } from "./session";

/** How long a container that no probe vouches for must stay up. */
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
  for await (const first of node.watch(signal)) {
    let results = await assess(first);
    // The command must not end before the system pods serve its changes. Each late snapshot has waited a second.
    let snapshot = first;
    while (snapshot.late && expectation.system?.length && !has(results, "waiting") && !signal.aborted) {
      snapshot = await node.snapshot();
      results = await assess(snapshot);
    }
    await progress.show(node, results, expectation.system);
    untouched &&= !has(results, "waiting");
    if (has(results, "waiting")) continue;
    if (untouched || !has(results, "unproven")) return results;
    await sleep(systemClock, STABILITY_WAIT_MS);
    // A busy engine reports an exit late. The snapshot that has it is still to come.
    if (await hasUnreportedExit(node, results)) continue;
    const later = await assess(await node.snapshot());
    if (!has(later, "waiting") && Bun.deepEquals(restartsOf(later), restartsOf(results))) return later;
  }
  if (signal.reason instanceof AgentGone) throw signal.reason;
  return assess(await node.snapshot());
}

/** Only a container whose process lives has a usage. Where none can be read, the status has the last word. */
async function hasUnreportedExit(node: Pick<NodeView, "usage">, results: ChangeResult[]): Promise<boolean> {
  const views = results.filter(({ goalState }) => goalState === "unproven").flatMap(viewsOf);
  const readings = await takeReadings(node, views).catch(() => undefined);
  return readings !== undefined && readings.size < views.flatMap(runningContainers).length;
}

function restartsOf(results: ChangeResult[]): number[][] {
  return results.flatMap(viewsOf).map(({ pod }) => allContainerStatuses(pod.status).map((one) => one.restartCount));
}
