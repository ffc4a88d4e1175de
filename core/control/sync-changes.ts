import { Failure } from "../lib/errors";
import { namedPod } from "../lifecycle/pod-view";
import type { Declaration } from "../model/manifest";
import { fullName } from "../model/pod";
import { traitsOf } from "../model/source-traits";
import type { SyncChange } from "../model/sync";
import { isWorkloadKind, workloadLabel } from "../model/workload";
import type { PodManager } from "../pods/manager";
import type { DesiredPods } from "../sources/desired-pods";
import { objectKey } from "../sources/precedence";
import type { PodRecords } from "../store/pod-records";
import { contentOf } from "../workloads/generation";
import type { WorkloadManager } from "../workloads/manager";
import { heldBackPods } from "../workloads/plan";

export interface SyncChangeDeps {
  records: Pick<PodRecords, "named">;
  desired: DesiredPods;
  workloads: WorkloadManager;
  pods: Pick<PodManager, "named">;
}

/** A plan speaks of manifests. This makes it speak of the pods that run, under the names that they run as. */
export function asRunning(deps: SyncChangeDeps, planned: SyncChange[], given: Declaration[]): SyncChange[] {
  const heldBack = heldBackPods(given);
  const named = new Set(planned.map((change) => objectKey(change.kind, change)));
  const unlisted = planned
    .flatMap((change) => (change.action === "delete" ? podsOfWorkload(deps, change) : []))
    .filter((pod) => named.size < named.add(objectKey("Pod", pod)).size);
  return [...planned, ...unlisted].map((change) =>
    change.kind === "Pod" ? podAsRunning(deps, change, heldBack.has(objectKey("Pod", change))) : change,
  );
}

/** Adds what to wait for, once the catalog has the change. A pod that was restarted has another UID than its manifest. */
export function asApplied({ desired, workloads }: SyncChangeDeps, change: SyncChange): SyncChange {
  const { kind, action, uid } = change;
  if (isWorkloadKind(kind)) return { ...change, revision: workloads.view(objectKey(kind, change))?.revision };
  const isBarePod = kind === "Pod" && action !== "delete" && !change.workload;
  return isBarePod ? { ...change, uid: desired.get(change)?.pod.metadata.uid ?? uid } : change;
}

/** Its manifest does not list its surge pods, nor a CronJob's runs. */
function podsOfWorkload({ workloads }: SyncChangeDeps, { kind, namespace, name }: SyncChange): SyncChange[] {
  const declared = workloads.declared(objectKey(kind, { namespace, name }));
  return (declared?.workload ? workloads.recordsOf(declared) : []).map(({ pod: { metadata } }) => ({
    kind: "Pod",
    namespace,
    name: metadata.name,
    action: "delete",
    uid: metadata.uid,
    workload: { kind, name },
  }));
}

function podAsRunning(deps: SyncChangeDeps, change: SyncChange, heldBack: boolean): SyncChange {
  const { desired, pods, workloads } = deps;
  const running = { ...change, ...desired.runningName(change) };
  if (change.action === "unchanged" || change.action === "replace") return againstHolder(deps, running, heldBack);
  if (change.action !== "absent") return running;
  // The catalog knows nothing of a pod that is already on its way out, or of an orphan.
  const lingering = [running, change].find((name) => pods.named(name).length > 0);
  if (!lingering) return change;
  const wanted = desired.get(lingering);
  if (wanted && !traitsOf(wanted).local) {
    throw new Failure("failed", `pod ${fullName(lingering)} comes from the API server. Delete it with kubectl.`);
  }
  const owner = workloads.ownerOf(desired.writtenName(lingering) ?? lingering)?.workload;
  if (!owner) return { ...lingering, action: "delete" };
  const wayOut = "Delete that, or edit its manifest.";
  throw new Failure("failed", `Pod ${fullName(lingering)} is part of ${workloadLabel(owner)} here. ${wayOut}`);
}

/** A workload's pod may be behind its manifest. So an edit may find it as it should be, and no edit may replace it. */
function againstHolder(deps: SyncChangeDeps, change: SyncChange, heldBack: boolean): SyncChange {
  const holder = change.workload && namedPod(deps.records.named(change))?.holder;
  const runs = holder?.stage === "active" ? contentOf(holder.pod.metadata.uid) : undefined;
  const isCurrent = runs === contentOf(change.uid ?? "");
  const unchanged: SyncChange = { ...change, action: "unchanged", reason: undefined };
  if (heldBack && runs) return unchanged;
  if (change.action === "replace") return isCurrent ? unchanged : change;
  const told = withPending(deps, change);
  return runs && !isCurrent && !told.pending
    ? { ...change, action: "replace", reason: "its edit was held back" }
    : told;
}

/** Its manifest is as it was, but an earlier change, or a restart, may not have reached the pod yet. */
function withPending({ records, desired, workloads }: SyncChangeDeps, change: SyncChange): SyncChange {
  const { namespace, workload } = change;
  const wanted = desired.get(change)?.pod.metadata.uid;
  const holder = namedPod(records.named(change))?.holder;
  const status = workload && workloads.view(objectKey(workload.kind, { namespace, name: workload.name }));
  const underWay = status && ["Progressing", "Stalled", "Running"].includes(status.condition);
  const outdated = underWay && status.pods.some(({ uid, upToDate }) => uid === wanted && !upToDate);
  const current = { ...change, uid: wanted ?? change.uid };
  if (wanted === undefined && !underWay) return current;
  if (!holder) return { ...current, pending: "create" };
  if (outdated || holder.deletion || holder.pod.metadata.uid !== wanted) return { ...current, pending: "replace" };
  return holder.stage === "waiting" ? { ...current, pending: "create" } : current;
}
