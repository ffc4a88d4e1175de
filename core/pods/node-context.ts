import {
  admissible,
  checkFit,
  checkNodeAffinity,
  checkPolicy,
  checkResize,
  type NodeAmounts,
  type NodeCapacity,
  takesRoom,
} from "../admission/admit";
import { jointEdits } from "../admission/joint-edits";
import { preemption } from "../admission/preemption";
import { checkPressure } from "../admission/pressure";
import { NOT_JOINED } from "../cluster/objects/dependencies";
import { firstReference } from "../cluster/pods/mirror-object";
import type { ClusterObjects } from "../model/cluster";
import { NO_DEVICES } from "../model/devices";
import type { Pod } from "../model/pod";
import { holdsName, type PodRecord } from "../model/record";
import { traitsOf } from "../model/source-traits";
import { priorityOf } from "../podspec/priority";
import { ServiceDirectory } from "../services/directory";
import type { Catalog } from "../sources/catalog";
import type { ClaimBinder } from "../sources/claim-binder";
import type { DesiredPods } from "../sources/desired-pods";
import { withRetained } from "../workloads/retention";
import type { NodeContext, WorkerDeps } from "./worker-context";

export interface NodeContextDeps {
  desired: DesiredPods;
  catalog: Catalog;
  claims: Pick<ClaimBinder, "lookupIn" | "folders">;
  clusterObjects?: ClusterObjects;
  capacity(): Omit<NodeCapacity, "admitted" | "allocatable"> & NodeAmounts;
}

/** What the rest of the node means for a pod: whether it fits, and where its objects and Services come from. */
export function nodeContextOf(
  {
    records,
    services,
    policies,
    policy,
    node,
    names,
  }: Pick<WorkerDeps, "names" | "records" | "services" | "policies" | "policy" | "node">,
  { desired, catalog, claims, clusterObjects, capacity }: NodeContextDeps,
  onServicesChange: () => void,
): Pick<NodeContext, "checkAdmission" | "checkResize" | "objects" | "objectsLoaded" | "serviceHosts"> {
  const directory = new ServiceDirectory(catalog, records, services, node.clusterDomain, onServicesChange);
  names.arrivals.listen(onServicesChange);
  const usesCluster = (record: PodRecord): boolean => traitsOf(record).objects === "cluster";
  /** The version that waits for a pod's place, and lacks nothing but room. */
  const editOf = ({ metadata }: Pod): Pod | undefined => {
    const wanted = desired.get(metadata);
    const edit = wanted && records.get(wanted.pod.metadata.uid);
    if (edit?.stage !== "waiting" || !wanted || !traitsOf(edit).local || checkPolicy(wanted, policy)) return undefined;
    return !edit.blockedBy || edit.blockedBy.refused || edit.blockedBy.awaits ? edit.pod : undefined;
  };
  const othersThan = (pod: Pod): PodRecord[] =>
    records.all().filter((other) => takesRoom(other) && takesRoomFrom(pod, other) && !sameName(other.pod, pod));
  const capacityBeside = (others: PodRecord[], scheduled: boolean): NodeCapacity => {
    const facts = capacity();
    const admitted = others.map(({ pod }) => pod);
    const devices = scheduled ? undefined : (facts.devices ?? NO_DEVICES);
    return { ...facts, allocatable: admissible(facts, scheduled), devices, admitted };
  };
  return {
    checkAdmission(pod) {
      const wanted = desired.get(pod.metadata);
      const scheduled = wanted !== undefined && traitsOf(wanted).scheduled;
      const others = !wanted || takesRoom(wanted) ? othersThan(pod) : [];
      const present = capacityBeside(others, scheduled);
      const misplaced = scheduled ? checkNodeAffinity(pod, node.name, present) : undefined;
      const unprotected = scheduled ? undefined : policies.checkAdmission(pod);
      const forbidden =
        wanted && (checkPolicy(wanted, policy) ?? misplaced ?? unprotected ?? checkPressure(wanted, present.evicting));
      const portTaken = services.checkHostPorts(pod);
      const rejection = forbidden ?? checkFit(pod, present) ?? (portTaken && { ...portTaken, waits: true });
      if (!rejection || forbidden || portTaken) return { rejection };
      const isEdit = wanted && traitsOf(wanted).local && records.named(pod.metadata).some(holdsName);
      const edits = isEdit ? jointEdits(pod, present, editOf) : undefined;
      if (edits)
        return { jointEdits: edits.map(({ metadata: { namespace, name, uid } }) => ({ namespace, name, uid })) };
      const staying = others.filter(({ stage, outcome, deletion }) => stage === "active" && !outcome && !deletion);
      // Nothing would bring a manifest's pod back.
      const preemptible = staying.filter((other) => traitsOf(other).scheduled).map((other) => other.pod);
      const preempting = preemption(pod, capacityBeside(staying, scheduled), preemptible);
      if (preempting || !scheduled) return { rejection: preempting ?? rejection };
      const fitsForScheduler = !checkFit(pod, capacityBeside(others.filter(isKnownToCluster), scheduled));
      return { rejection: fitsForScheduler ? { ...rejection, waits: true } : rejection };
    },
    checkResize: (pod, resized) => checkResize(pod, resized, capacityBeside(othersThan(pod), true)),
    objects: (record) =>
      usesCluster(record)
        ? (clusterObjects?.lookupFor(record.pod) ?? NOT_JOINED)
        : {
            ...withRetained(claims.lookupIn(record.pod.metadata.namespace), catalog, record.pod),
            linkedServices: () => directory.linkedTo(record.pod),
          },
    objectsLoaded: async (record) => (usesCluster(record) ? clusterObjects?.loaded(record.pod) : undefined),
    serviceHosts: (record) => (usesCluster(record) ? [] : directory.hostsFor(record)),
  };
}

/** The room that a pod has preempted for is its own. */
function takesRoomFrom(pod: Pod, other: PodRecord): boolean {
  const preempts = other.stage === "waiting" && other.blockedBy?.preempts !== undefined;
  return holdsName(other) || (preempts && priorityOf(other.pod) > priorityOf(pod));
}

function isKnownToCluster(record: PodRecord): boolean {
  return !traitsOf(record).mirrored || firstReference(record.pod) === undefined;
}

function sameName({ metadata: a }: Pod, { metadata: b }: Pod): boolean {
  return a.name === b.name && a.namespace === b.namespace;
}
