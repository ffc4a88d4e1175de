import type { ObjectChange } from "../apps/plan";
import { Failure } from "../lib/errors";
import { namedPod } from "../lifecycle/pod-view";
import { podsOf } from "../manifests/workload-pods";
import { fullName, type ObjectName, type Pod, WORKLOAD_ANNOTATION } from "../model/pod";
import { traitsOf } from "../model/source-traits";
import type { SyncChange } from "../model/sync";
import { isReplicated, isWorkload, workloadLabel } from "../model/workload";
import type { Catalog } from "../sources/catalog";
import { describeDifferences } from "../sources/differences";
import { type Entry, keyOf } from "../sources/entry";
import { sameContent } from "../workloads/generation";
import { abandonedPods } from "../workloads/lingering";
import { heldBackCount } from "../workloads/strategy";
import type { NodeObjects } from "./node-objects";

export interface PodChangeDeps extends NodeObjects {
  orphans(): { pod: Pod }[];
}

type Outcome = Pick<SyncChange, "action" | "reason" | "pending" | "uid">;

/** podChanges returns a function that says what one object's change means for its pods, under the names that they run as. */
export function podChanges(node: PodChangeDeps, after: Catalog): (change: ObjectChange) => SyncChange[] {
  const byName = (catalog: Catalog): Map<string, Pod> =>
    new Map(
      [...catalog.entries.values()]
        .flatMap((entry) => podsMadeBy(node, entry))
        .map((pod) => [fullName(pod.metadata), pod]),
    );
  const [podsBefore, podsAfter] = [byName(node.catalog), byName(after)];
  return (change) => {
    const { kind, name } = change.declaration;
    if (change.action === "absent") return absentPods(node, change);
    const workload = kind === "Pod" ? undefined : { kind, name };
    const changeOf = ({ metadata }: Pod, outcome: Outcome): SyncChange => {
      return { kind: "Pod", ...node.desired.runningName(metadata), uid: metadata.uid, workload, ...outcome };
    };
    const object = change.after?.object;
    const heldBack = object && isReplicated(object) ? heldBackCount(object) : 0;
    const wanted = podsMadeBy(node, change.after).map((pod, index) =>
      changeOf(pod, outcomeFor(node, change, pod, podsBefore.get(fullName(pod.metadata)), index < heldBack)),
    );
    const unwanted = podsThatMayGo(node, change)
      .filter(({ metadata }) => !podsAfter.has(fullName(metadata)))
      .map((pod) => changeOf(pod, { action: "delete", reason: reasonToGo(change) }));
    return [...wanted, ...unwanted];
  };
}

/** A Deployment that is created paused makes no pods until it is resumed. */
function podsMadeBy({ workloads }: PodChangeDeps, entry: Entry | undefined): Pod[] {
  if (!entry) return [];
  const isPaused = entry.object.kind === "Deployment" && entry.object.spec.paused;
  return isPaused && !workloads.hasHadVersion(entry.key) ? [] : entry.pods;
}

export function reasonToGo({ after, reason, declaration }: ObjectChange): string | undefined {
  return after ? `no longer part of ${declaration.kind} ${declaration.name}` : reason;
}

/** A workload that is deleted also loses the pods that its manifest does not list: surge pods, and a CronJob's runs. */
function podsThatMayGo(node: PodChangeDeps, { before, after }: ObjectChange): Pod[] {
  const { workloads } = node;
  const declared = before && !after ? workloads.declared(before.key) : undefined;
  const running = declared?.workload ? workloads.recordsOf(declared).map(({ pod }) => pod) : [];
  return [...new Map([...podsMadeBy(node, before), ...running].map((pod) => [pod.metadata.name, pod])).values()];
}

/**
 * Compares a pod of the new manifest with the `earlier` manifest's, and with the pod that runs. A workload's pod can be
 * behind its manifest. So an edit may find it already as wanted, and a sync with no edit may let it be replaced.
 */
function outcomeFor(
  node: PodChangeDeps,
  change: ObjectChange,
  pod: Pod,
  earlier: Pod | undefined,
  heldBack: boolean,
): Outcome {
  const holder = namedPod(node.records.named(node.desired.runningName(pod.metadata)))?.holder;
  if (!earlier) {
    // A pod that lingers is taken up again when its manifest comes back.
    const lingers = holder?.stage === "active" && !holder.deletion && !node.desired.get(holder.pod.metadata);
    if (lingers && sameContent(holder.pod, pod)) return { action: "unchanged", uid: holder.pod.metadata.uid };
    return { action: "create", reason: "it does not exist yet" };
  }
  const running = change.declaration.kind !== "Pod" && holder?.stage === "active" ? holder.pod : undefined;
  const isCurrent = running !== undefined && isSameVersion(running, pod);
  if (running && heldBack) return { action: "unchanged" };
  if (change.hook && change.action === "update") return { action: "replace", reason: change.reason };
  if (!isSameVersion(earlier, pod))
    return isCurrent ? { action: "unchanged" } : { action: "replace", reason: describeDifferences(earlier, pod) };
  if (holder && change.offImages?.includes(holder.pod.metadata.uid))
    return change.action === "unchanged"
      ? { action: "unchanged", pending: "replace" }
      : { action: "replace", reason: change.reason };
  const outcome = unchangedOutcome(node, change, pod);
  return running && !isCurrent && !outcome.pending ? { action: "replace", reason: "its edit was held back" } : outcome;
}

/** An edit to a Job's limits changes the UIDs in the catalog, but neither the pods' content nor the pods that run. */
function isSameVersion(a: Pod, b: Pod): boolean {
  return sameContent(a, b) || describeDifferences(a, b) === "";
}

/** The pod's manifest is as it was, but an earlier change or a restart may not have reached the pod yet. */
function unchangedOutcome({ records, desired, workloads }: PodChangeDeps, change: ObjectChange, pod: Pod): Outcome {
  const name = desired.runningName(pod.metadata);
  const wanted = desired.get(name)?.pod.metadata.uid;
  const holder = namedPod(records.named(name))?.holder;
  const status = workloads.view(keyOf(change.declaration));
  const underWay = status && ["Progressing", "Stalled", "Running"].includes(status.condition);
  const outdated = underWay && status.pods.some(({ uid, upToDate }) => uid === wanted && !upToDate);
  const outcome: Outcome = { action: "unchanged", uid: wanted ?? pod.metadata.uid };
  if (wanted === undefined && !underWay) return outcome;
  if (!holder) return { ...outcome, pending: "create" };
  if (outdated || holder.deletion || holder.pod.metadata.uid !== wanted) return { ...outcome, pending: "replace" };
  return holder.stage === "waiting" ? { ...outcome, pending: "create" } : outcome;
}

/** Handles `--delete` of something that the catalog lacks. Its pods may still exist, as orphans or on their way out. */
function absentPods(node: PodChangeDeps, { declaration }: ObjectChange): SyncChange[] {
  const { kind, namespace, name, object } = declaration;
  if (kind === "Pod") return [absentPod(node, { namespace, name })];
  const label = workloadLabel({ kind, metadata: { name } });
  const left = abandonedPods(node)
    .map(({ pod }) => pod.metadata)
    .filter((one) => one.namespace === namespace && one.annotations?.[WORKLOAD_ANNOTATION] === label)
    .map((one) => node.desired.writtenName(one) ?? one);
  const written = object && isWorkload(object) ? podsOf(object).map(({ metadata }) => metadata) : [];
  return [...new Set([...written, ...left].map((one) => one.name))]
    .map((podName) => ({ namespace, name: podName }))
    .filter((pod) => !node.workloads.ownerOf(pod))
    .map((pod) => ({ ...absentPod(node, pod), workload: { kind, name } }));
}

function absentPod({ desired, records, workloads, orphans }: PodChangeDeps, written: ObjectName): SyncChange {
  const exists = (name: ObjectName): boolean =>
    records.named(name).length > 0 || orphans().some(({ pod }) => fullName(pod.metadata) === fullName(name));
  const name = [desired.runningName(written), written].find((one) => exists(one) || desired.get(one));
  if (!name) return { kind: "Pod", ...written, action: "absent" };
  const wanted = desired.get(name);
  if (wanted && !traitsOf(wanted).local)
    throw new Failure("failed", `pod ${fullName(name)} comes from the API server. Delete it with kubectl.`);
  const owner = workloads.ownerOf(desired.writtenName(name) ?? name)?.workload;
  if (!owner) return { kind: "Pod", ...name, action: "delete" };
  const wayOut = "Delete that, or edit its manifest.";
  throw new Failure("failed", `Pod ${fullName(name)} is part of ${workloadLabel(owner)} here. ${wayOut}`);
}
