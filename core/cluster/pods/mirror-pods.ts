import { MINUTE, SECOND, steadyNow } from "../../lib/clock";
import type { Notifier } from "../../lib/notifier";
import { WorkQueue } from "../../lib/work-queue";
import { namedPod } from "../../lifecycle/pod-view";
import { type BoundPods, isMirror } from "../../model/cluster";
import { fullName, isFinished, type Pod } from "../../model/pod";
import type { PodRecord } from "../../model/record";
import { traitsOf } from "../../model/source-traits";
import type { RecordEvent } from "../../store/event-recorder";
import type { PodRecords } from "../../store/pod-records";
import { isRejectedByApi, nameFrom, removePod } from "../api-objects";
import type { ClusterDeps } from "../deps";
import { firstReference, mirrorOf, standsFor } from "./mirror-object";

const CONCURRENCY = 4;
const MAX_RETRY_MS = 10 * SECOND;
/** A refused mirror pod is tried again, because someone may create the namespace or lift a quota. */
const FIRST_REFUSAL_WAITS_MS = [SECOND, 10 * SECOND, MINUTE];
const REFUSAL_WAIT_MS = 5 * MINUTE;
/** The watch gets this long to show a new mirror pod before it is created again. */
const ECHO_WAIT_MS = 10 * SECOND;

export interface MirrorOptions extends Omit<ClusterDeps, "logger" | "loops"> {
  records: PodRecords;
  bound: BoundPods;
  node: { readonly uid: string | undefined; readonly changes: Notifier };
  recordEvent: RecordEvent;
}

/** Attempts tracks the tries to give one pod a mirror pod. */
interface Attempts {
  podUid: string;
  refusals: number;
  notBefore: number;
  explained?: boolean;
}

/** Keeps a mirror pod on the API server for each manifest pod, and no others. */
export function startMirrorPods(options: MirrorOptions): void {
  const { client, clock, records, bound, nodeName, node, recordEvent, signal } = options;
  const attemptsByName = new Map<string, Attempts>();

  async function sync(key: string): Promise<number | undefined> {
    const name = nameFrom(key);
    const record = namedPod(records.named(name).filter((one) => traitsOf(one).mirrored))?.holder;
    const existing = bound.get(name);
    const mirror = existing && isMirror(existing) ? existing : undefined;
    if (!record) attemptsByName.delete(key);
    if (mirror) {
      if (record && isCurrent(mirror, record, node.uid)) attemptsByName.delete(key);
      // The watch tells when it has gone, and the next turn makes the new one.
      else await removePod(client, mirror, signal);
      return undefined;
    }
    if (!record || record.deletion) return undefined;
    if (!bound.seen) return SECOND;

    const podUid = record.pod.metadata.uid;
    const known = attemptsByName.get(key);
    const attempts = known?.podUid === podUid ? known : { podUid, refusals: 0, notBefore: 0 };
    attemptsByName.set(key, attempts);
    const reference = firstReference(record.pod);
    if (reference) explain(record, attempts, `it uses the local ${reference}, and a mirror pod may refer to no object`);
    else if (existing) explain(record, attempts, "a pod of the cluster has the same name. Rename one of them");
    else if (node.uid !== undefined) return create(record, attempts, node.uid);
    return undefined;
  }

  async function create(record: PodRecord, attempts: Attempts, uid: string): Promise<number> {
    if (steadyNow(clock) < attempts.notBefore) return attempts.notBefore - steadyNow(clock);
    const path = `/api/v1/namespaces/${record.pod.metadata.namespace}/pods`;
    try {
      await client.request({ method: "POST", path, body: mirrorOf(record, { name: nodeName, uid }), signal });
      return ECHO_WAIT_MS;
    } catch (error) {
      if (!isRejectedByApi(error)) throw error;
      const waitMs = FIRST_REFUSAL_WAITS_MS[attempts.refusals++] ?? REFUSAL_WAIT_MS;
      attempts.notBefore = steadyNow(clock) + waitMs;
      // The first refusal may only mean that a cache, ours or the API server's, is a moment behind.
      if (attempts.refusals > 1) explain(record, attempts, `the API server refuses it: ${error.message}`);
      return waitMs;
    }
  }

  function explain({ pod }: PodRecord, attempts: Attempts, cause: string): void {
    if (attempts.explained) return;
    attempts.explained = true;
    const message = `The pod has no mirror pod, so kubectl does not show it: ${cause}`;
    recordEvent(pod, { type: "Warning", reason: "NoMirrorPod", message });
  }

  const queue = new WorkQueue({ clock, signal, concurrency: CONCURRENCY, maxRetryMs: MAX_RETRY_MS, work: sync });
  function syncAll(): void {
    for (const record of records.all()) if (traitsOf(record).mirrored) queue.add(fullName(record.pod.metadata));
    for (const pod of bound.all()) if (isMirror(pod)) queue.add(fullName(pod.metadata));
  }
  node.changes.listen(syncAll, signal);
  bound.changes.listen((name) => queue.add(fullName(name)), signal);
  records.changes.listen(({ before, after }) => {
    const record = after ?? before;
    const mayChangeHolder = before?.stage !== after?.stage || !before?.deletion !== !after?.deletion;
    const reborn = before?.createdAt !== after?.createdAt;
    if (record && (mayChangeHolder || reborn)) queue.add(fullName(record.pod.metadata));
  }, signal);
  syncAll();
}

function isCurrent(mirror: Pod, record: PodRecord, nodeUid: string | undefined): boolean {
  const { deletionTimestamp, ownerReferences } = mirror.metadata;
  const owned = nodeUid === undefined || ownerReferences?.[0]?.uid === nodeUid;
  // A final phase cannot be taken back, so a mirror pod that someone else has ended must be replaced.
  const endedAlone = isFinished(mirror.status) && !isFinished(record.status);
  return standsFor(mirror, record) && owned && !deletionTimestamp && !endedAlone;
}
