import { SECOND, steadyNow } from "../../lib/clock";
import { WorkQueue } from "../../lib/work-queue";
import { type BoundPods, isApiError, isMirror, MIRROR_ANNOTATION } from "../../model/cluster";
import { fullName, isFinished, type Pod, type PodStatus } from "../../model/pod";
import { anyRunning, hasStopped, type PodRecord } from "../../model/record";
import { traitsOf } from "../../model/source-traits";
import type { PodRecords } from "../../store/pod-records";
import { isNewer, isRejectedByApi, nameFrom, podPath, removePod } from "../api-objects";
import type { ClusterDeps } from "../deps";
import { standsFor } from "./mirror-object";
import { statusPatch } from "./status-patch";

const CONCURRENCY = 8;
const MAX_RETRY_MS = 10 * SECOND;
const CONFLICTS_PER_TURN = 3;
/** Someone who keeps undoing our writes must not cause a tight loop. */
const REPAIR_INTERVAL_MS = 2 * SECOND;

export interface StatusWriterOptions extends Omit<ClusterDeps, "loops" | "nodeName"> {
  records: PodRecords;
  bound: BoundPods;
}

/** Progress is what we know of a pod on the API server, beyond what the watch has told. */
interface Progress {
  uid: string;
  /** This copy came in a reply, and is used until the watch catches up. */
  copy?: Pod;
  written?: { status?: PodStatus; resourceVersion?: string; at: number };
  removed?: boolean;
}

/** Keeps the API server's pod statuses equal to the stored ones, and removes deleted pods once they have stopped. */
export function startStatusWriter({ client, clock, logger, records, bound, signal }: StatusWriterOptions): void {
  const progressByName = new Map<string, Progress>();

  function recordOf(remote: Pod): PodRecord | undefined {
    const record = records.get(remote.metadata.annotations?.[MIRROR_ANNOTATION] ?? remote.metadata.uid);
    return record && (isMirror(remote) ? standsFor(remote, record) : !traitsOf(record).mirrored) ? record : undefined;
  }

  function progressOf(key: string, watched: Pod): Progress {
    const { uid } = watched.metadata;
    const known = progressByName.get(key);
    const progress = known?.uid === uid ? known : { uid };
    progressByName.set(key, progress);
    if (progress.copy && !isNewer(progress.copy, watched)) progress.copy = undefined;
    return progress;
  }

  /** Writes one pod's status, and then removes the pod if it is deleted and has ended. It may return a delay to retry. */
  async function sync(key: string, conflicts = 0): Promise<number | undefined> {
    const watched = bound.get(nameFrom(key));
    const record = watched && recordOf(watched);
    if (!watched || !record) {
      progressByName.delete(key);
      return undefined;
    }
    const progress = progressOf(key, watched);
    const remote = progress.copy ?? watched;
    const removable = isRemovable(remote, record);
    try {
      const delayMs = await write(record, remote, progress);
      if (delayMs !== undefined) return delayMs;
    } catch (error) {
      if (isApiError(error, 404)) return undefined;
      if (isApiError(error, 409) && conflicts < CONFLICTS_PER_TURN) return rereadAndSync(key, progress, conflicts + 1);
      // A last status that will never be accepted must not leave the pod terminating for ever.
      if (!(removable && isApiError(error, 422))) throw error;
    }
    if (removable && !progress.removed) {
      await removePod(client, remote, signal);
      progress.removed = true;
    }
    return undefined;
  }

  async function rereadAndSync(key: string, progress: Progress, conflicts: number): Promise<number | undefined> {
    progress.copy = await client.request<Pod>({ method: "GET", path: podPath(nameFrom(key)), signal });
    return progress.copy.metadata.uid === progress.uid ? sync(key, conflicts) : undefined;
  }

  async function write(record: PodRecord, remote: Pod, progress: Progress): Promise<number | undefined> {
    const status = statusPatch(record, remote.status);
    if (!status) return undefined;
    const { uid, resourceVersion } = remote.metadata;
    const { written } = progress;
    if (written?.status && written.status === record.status) {
      // What still differs is the API server's own doing: it respells quantities and drops fields that it lacks.
      if (written.resourceVersion === resourceVersion) return undefined;
      const waitMs = written.at + REPAIR_INTERVAL_MS - steadyNow(clock);
      if (waitMs > 0) return waitMs;
    }
    // The resourceVersion is a precondition, so that a request that timed out cannot land after a later one.
    const body = { metadata: { uid, resourceVersion }, status };
    const path = `${podPath(remote.metadata)}/status`;
    const copy = await client.request<Pod>({ method: "PATCH", path, body, signal });
    progress.copy = copy;
    const withheld = isFinished(record.status) && anyRunning(record);
    progress.written = withheld
      ? undefined
      : { status: record.status, resourceVersion: copy.metadata.resourceVersion, at: steadyNow(clock) };
    return undefined;
  }

  const queue = new WorkQueue({
    clock,
    signal,
    concurrency: CONCURRENCY,
    maxRetryMs: MAX_RETRY_MS,
    work: sync,
    onFailure(pod, error, failures) {
      // One refusal may be a race with the pod's deletion. An outage is the node's to report.
      if (failures !== 2 || !isRejectedByApi(error)) return;
      logger.warn(`The API server refuses the pod's status: ${error.message}`, { pod, reason: "StatusRefused" });
    },
  });
  bound.changes.listen((name) => queue.add(fullName(name)), signal);
  records.changes.listen(({ after }) => after && queue.add(fullName(after.pod.metadata)), signal);
  for (const { metadata } of bound.all()) queue.add(fullName(metadata));
}

/** The node removes a pod from the API server once it has been deleted there, and has ended here. */
function isRemovable(remote: Pod, record: PodRecord): boolean {
  if (isMirror(remote) || remote.metadata.deletionTimestamp === undefined) return false;
  return hasStopped(record) && isFinished(record.status) && !anyRunning(record);
}
