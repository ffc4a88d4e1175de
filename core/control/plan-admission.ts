import { admissible, checkFit, hostPortsOf, type NodeCapacity, portsClash, takesRoom } from "../admission/admit";
import type { ClaimLookup } from "../admission/one-writer";
import { checkServicePorts } from "../admission/service-ports";
import type { SyncPlan } from "../apps/plan";
import { describeHolder, type Listener, readListeners } from "../host/sockets";
import { plural } from "../lib/text";
import { podOrTemplateOf } from "../manifests/workload-pods";
import type { ResourceList } from "../model/node";
import { fullName, isOfJob, type ObjectName, type Pod } from "../model/pod";
import { holdsName, type PodRecord } from "../model/record";
import { portText, type ServicesState } from "../model/service";
import type { SyncChange, SyncRequest } from "../model/sync";
import { isWorkload, strategyOf, type Workload, workloadLabel } from "../model/workload";
import type { DesiredPods } from "../sources/desired-pods";
import { declarationsIn } from "../sources/entry";
import { rollingLimits } from "../workloads/strategy";

export interface PlannedNode {
  capacity: Pick<NodeCapacity, "labels" | "lowDisk" | "devices" | "engineFeatures"> & { allocatable: ResourceList };
  /** The ports that are in use on the machine that the pods run on. */
  listeners: Listener[];
  services: ServicesState;
  records: PodRecord[];
  /** The claims as the plan leaves them. */
  claims: ClaimLookup;
  desired: Pick<DesiredPods, "runningName">;
}

/** Reads the machine's listening ports, but only for a dry run with a host port and an engine on this machine. */
export async function listenersFor({ dryRun, files }: SyncRequest, localEngine: boolean): Promise<Listener[]> {
  const pods = declarationsIn(files).flatMap(({ object }) => podOrTemplateOf(object) ?? []);
  return dryRun && localEngine && pods.some((pod) => hostPortsOf(pod).length > 0) ? readListeners() : [];
}

interface Arrival {
  label: string;
  workload?: Workload;
  pods: Pod[];
}

/** admissionWarnings says what admission would refuse of a plan, in one line for each Pod or workload. */
export function admissionWarnings(plan: SyncPlan, changes: SyncChange[], node: PlannedNode): string[] {
  const nameOf = (written: ObjectName): string => fullName(node.desired.runningName(written));
  const present = node.records
    .filter(holdsName)
    .filter(takesRoom)
    .map(({ pod }) => pod);
  const refused = new Set(node.records.flatMap(({ pod, blockedBy }) => (blockedBy?.refused ? pod.metadata.uid : [])));
  const moving = changes.filter(({ action, uid = "" }) => action !== "unchanged" || refused.has(uid));
  const leaving = new Set(moving.filter(({ kind }) => kind === "Pod").map(fullName));
  const staying = present.filter(({ metadata }) => !leaving.has(fullName(metadata)));
  // What listens on the ports of this node's pods and Services goes with them.
  const ours = [
    ...present.flatMap(hostPortsOf),
    ...Object.values(node.services.allocations).flatMap(({ open }) => open),
  ];
  const listeners = node.listeners.filter((listener) => !ours.some((port) => portsClash(port, listener)));
  const allocations = Object.entries(node.services.allocations).filter(([name]) =>
    plan.after.entries.has(`Service/${name}`),
  );
  const services = { ...node.services, allocations: Object.fromEntries(allocations) };

  const { labels, lowDisk, devices, engineFeatures } = node.capacity;
  const capacity = { labels, lowDisk, devices, engineFeatures, allocatable: admissible(node.capacity, false) };

  /** Adds the pods to `admitted` until one is refused. */
  function admit(pods: Pod[], admitted: Pod[]): { count: number; why?: string } {
    for (const [count, pod] of pods.entries()) {
      const taken = listeners.find((listener) => hostPortsOf(pod).some((port) => portsClash(port, listener)));
      const why =
        (checkFit(pod, { ...capacity, admitted }) ?? checkServicePorts(pod, services))?.message ??
        (taken && `the host port ${portText(taken)} is taken by ${describeHolder(taken)}`);
      if (why) return { count, why };
      admitted.push(pod);
    }
    return { count: pods.length };
  }

  const arrivals = arrivalsOf(plan, (pod) => leaving.has(nameOf(pod.metadata)));
  const ends = ({ workload }: Arrival): boolean => workload?.kind === "Job" || workload?.kind === "CronJob";
  const lasting = [...staying];
  const refusals = [...arrivals.filter((one) => !ends(one)), ...arrivals.filter(ends)].flatMap((arrival) => {
    // A Job's pods give their room back, so each Job need only fit beside what stays for good.
    const beside = ends(arrival) ? lasting.filter((pod) => !isOfJob(pod)) : lasting;
    const pods = arrival.pods.slice(0, parallelismOf(arrival.workload));
    const { count, why } = admit(pods, beside);
    if (!why) return [];
    const what = count === 0 ? "would not start" : `has room for ${count} of ${plural(pods.length, "pod")}`;
    return { arrival, text: `${arrival.label} ${what}: ${why}` };
  });

  const stalls = arrivals.flatMap((arrival) => {
    const { workload, pods, label } = arrival;
    if (!workload || refusals.some((refusal) => refusal.arrival === arrival)) return [];
    const names = new Set(pods.map(({ metadata }) => nameOf(metadata)));
    const old = present.filter(({ metadata }) => names.has(fullName(metadata)));
    const beside = [...lasting.filter((pod) => !pods.includes(pod)), ...old];
    const { why } = admit(surgeOf(workload, pods, old, node.claims), beside);
    return why ? `${label} has no room for the extra pods of its rollout: ${why}. Set maxSurge: 0, or make room` : [];
  });
  return [...refusals.map(({ text }) => text), ...stalls];
}

function arrivalsOf({ changes }: SyncPlan, isComing: (pod: Pod) => boolean): Arrival[] {
  return changes.flatMap(({ action, after }) => {
    if (!after?.template) return [];
    const { object, template } = after;
    const pods = object.kind === "CronJob" && action !== "unchanged" ? [template] : after.pods.filter(isComing);
    return { label: workloadLabel(object), workload: isWorkload(object) ? object : undefined, pods };
  });
}

function parallelismOf(workload: Workload | undefined): number | undefined {
  if (workload?.kind !== "Job") return undefined;
  return workload.spec.suspend ? 0 : (workload.spec.parallelism ?? 1);
}

function surgeOf(workload: Workload, pods: Pod[], old: Pod[], claims: ClaimLookup): Pod[] {
  if (workload.kind === "Job" || workload.kind === "CronJob" || workload.kind === "StatefulSet") return [];
  if (old.length === 0 || strategyOf(workload).type !== "RollingUpdate") return [];
  return pods.slice(
    0,
    rollingLimits(workload, pods.length, [...pods.slice(0, 1), ...old.slice(0, 1)], claims).maxSurge,
  );
}
