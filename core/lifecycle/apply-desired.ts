import { allContainers } from "../model/pod";
import { type DesiredPod, type PodRecord, withContainer } from "../model/record";
import { traitsOf } from "../model/source-traits";
import { requestDeletion } from "./advance";
import { keepingEphemeral } from "./ephemeral";
import { holdingBackSizes } from "./resize";

/**
 * Brings a record in line with what its source now says of the same pod: a manifest may have moved, and an API pod may
 * have a new image, size, labels or deadline, or have been deleted or failed from outside.
 */
export function applyDesired(start: PodRecord, desired: DesiredPod, now: number): PodRecord {
  const { pod, source, gates, ended, deletionGraceSeconds } = desired;
  let record: PodRecord = { ...start, pod: keepingEphemeral(start, pod), source, gates };
  if (desired.app) record.app = desired.app;
  if (desired.tryNumber) record.tryNumber = desired.tryNumber;
  if (desired.pinnedImages)
    record.pinnedImages = Object.keys(desired.pinnedImages).length > 0 ? desired.pinnedImages : undefined;
  // A record with no status is new, but its pod may already run. The API server then knows the sizes that it has.
  if (traitsOf(record).scheduled)
    record = holdingBackSizes(record, start.status ? allContainers(start.pod) : (desired.reportedSizes ?? []));
  const images = new Map(allContainers(start.pod).map(({ name, image }) => [name, image]));
  for (const { name, image } of allContainers(pod)) {
    if (image !== images.get(name)) record = withContainer(record, name, { image: undefined, stepFailure: undefined });
  }
  if (ended && !record.outcome) {
    const outcome = { ...ended, at: now };
    if (record.stage === "waiting") record = { ...record, stage: "stopping", blockedBy: undefined, outcome };
    // Only the outcome is set. A start may be under way, so the worker's next pass changes the stage.
    else if (record.stage === "active") record = { ...record, outcome };
  }
  if (deletionGraceSeconds === undefined) return record;
  const deleted = requestDeletion(record, "it was deleted from the API server", now, deletionGraceSeconds);
  return { ...deleted, deletion: deleted.deletion && { ...deleted.deletion, awaitsSource: true } };
}

/** Deletes a pod that its source no longer has, so that its record is purged once it has stopped. */
export function release(record: PodRecord, reason: string, now: number, graceSeconds?: number): PodRecord {
  const deleted = requestDeletion(record, reason, now, graceSeconds);
  return {
    ...deleted,
    deletion: deleted.deletion && { ...deleted.deletion, awaitsSource: undefined, keepsLogs: undefined },
  };
}

/** keepForLogs deletes a Job's failed try, except for its containers. They go when the pod is released. */
export function keepForLogs(record: PodRecord, now: number): PodRecord {
  const deleted = requestDeletion(record, "its Job tries again", now);
  return { ...deleted, deletion: deleted.deletion && { ...deleted.deletion, keepsLogs: true } };
}
