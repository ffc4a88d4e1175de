import { allContainers } from "../model/pod";
import { containerRecord, hasEverRun, holdsName, type PodRecord } from "../model/record";

/**
 * Tells whether a new pod of the same name must wait for this one. A finished pod keeps its name until it is replaced,
 * and a deleted one until it is known to have no containers. So does a pod whose end is not stored yet, because after a
 * crash it would come back beside its successor.
 */
export function keepsName(record: PodRecord, saved: boolean): boolean {
  if (!saved && record.startTime !== undefined) return true;
  // A start that an earlier agent asked for may still reach a sandbox that is only created, until that is removed.
  if (record.stage === "purging" && record.sandbox?.state === "created") return true;
  return holdsName(record) || record.stage === (record.deletion ? "waiting" : "stopped");
}

/** An edited pod may stop its predecessor once nothing known would keep it from starting. */
export function isPrepared(record: PodRecord): boolean {
  if (record.deletion || (record.blockedBy && record.blockedBy.awaits !== "leaving pod")) return false;
  if (record.stage !== "waiting" || hasEverRun(record)) return true;
  return allContainers(record.pod).every(({ name }) => containerRecord(record, name).image);
}
