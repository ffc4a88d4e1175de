import { checkFit, hostPortsOf, type NodeCapacity, portsClash } from "../admission/admit";
import type { ClaimLookup } from "../admission/one-writer";
import { checkServicePorts } from "../admission/service-ports";
import { type Listener, readListeners } from "../host/sockets";
import { plural } from "../lib/text";
import { podsIn } from "../manifests/workload-pods";
import { fullName, type ObjectName, type Pod } from "../model/pod";
import { holdsName, type PodRecord } from "../model/record";
import { portText, type ServicesState } from "../model/service";
import type { SyncChange, SyncRequest } from "../model/sync";
import { isWorkload, type Workload, workloadLabel } from "../model/workload";
import type { DesiredPods } from "../sources/desired-pods";
import { type Entry, objectKey } from "../sources/precedence";
import { rollingLimits } from "../workloads/strategy";

export interface PlannedNode {
  capacity: Omit<NodeCapacity, "admitted">;
  /** Of the machine that the pods run on. */
  listeners: Listener[];
  services: ServicesState;
  records: PodRecord[];
  /** They are the claims as the plan leaves them. */
  claims: ClaimLookup;
  desired: Pick<DesiredPods, "runningName">;
}

/** Only a dry run with a host port needs them, and only the engine's own machine knows them. */
export async function listenersFor({ dryRun, files }: SyncRequest, localEngine: boolean): Promise<Listener[]> {
  const pods = files.flatMap(({ declarations }) => declarations.flatMap(({ objects }) => objects.flatMap(podsIn)));
  return dryRun && localEngine && pods.some((pod) => hostPortsOf(pod).length > 0) ? readListeners() : [];
}

interface Arrival {
  label: string;
  workload?: Workload;
  pods: Pod[];
}

/** What admission would say to the pods of a plan, one line for each Pod or workload. `after` is the catalog then. */
export function admissionWarnings(changes: SyncChange[], after: Map<string, Entry>, node: PlannedNode): string[] {
  const nameOf = (written: ObjectName): string => fullName(node.desired.runningName(written));
  const present = node.records.filter(holdsName).map(({ pod }) => pod);
  const refused = new Set(node.records.flatMap(({ pod, blockedBy }) => (blockedBy?.refused ? pod.metadata.uid : [])));
  const moving = changes.filter(({ action, uid = "" }) => action !== "unchanged" || refused.has(uid));
  const leaving = new Set(moving.filter(({ kind }) => kind === "Pod").map(nameOf));
  const staying = present.filter(({ metadata }) => !leaving.has(fullName(metadata)));
  // What listens on the ports of this node's pods and Services goes with them.
  const ours = [
    ...present.flatMap(hostPortsOf),
    ...Object.values(node.services.allocations).flatMap(({ open }) => open),
  ];
  const listeners = node.listeners.filter((listener) => !ours.some((port) => portsClash(port, listener)));
  const allocations = Object.entries(node.services.allocations).filter(([name]) => after.has(`Service/${name}`));
  const services = { ...node.services, allocations: Object.fromEntries(allocations) };

  /** Adds them to `admitted` until one is refused. */
  function admit(pods: Pod[], admitted: Pod[]): { count: number; why?: string } {
    for (const [count, pod] of pods.entries()) {
      const taken = hostPortsOf(pod).find((port) => listeners.some((listener) => portsClash(port, listener)));
      const why =
        (checkFit(pod, { ...node.capacity, admitted }) ?? checkServicePorts(pod, services))?.message ??
        (taken && `the host port ${portText(taken)} is taken by a process on this machine`);
      if (why) return { count, why };
      admitted.push(pod);
    }
    return { count: pods.length };
  }

  const arrivals = arrivalsOf(moving, after);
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

function arrivalsOf(changes: SyncChange[], after: Map<string, Entry>): Arrival[] {
  const entries = changes.flatMap((change) => after.get(objectKey(change.kind, change)) ?? []);
  return [...Map.groupBy(entries, ({ declaration }) => declaration)].map(([declaration, own]) => ({
    label: workloadLabel({ kind: declaration.kind, metadata: declaration }),
    workload: declaration.objects.find(isWorkload),
    pods: own.flatMap(({ object }) => podsIn(object)),
  }));
}

function isOfJob({ metadata }: Pod): boolean {
  return metadata.labels?.["batch.kubernetes.io/job-name"] !== undefined;
}

function parallelismOf(workload: Workload | undefined): number | undefined {
  if (workload?.kind !== "Job") return undefined;
  return workload.spec.suspend ? 0 : (workload.spec.parallelism ?? 1);
}

function surgeOf(workload: Workload, pods: Pod[], old: Pod[], claims: ClaimLookup): Pod[] {
  if (workload.kind === "Job" || workload.kind === "CronJob" || workload.kind === "StatefulSet") return [];
  if (old.length === 0 || (workload.spec.strategy ?? "RollingUpdate") !== "RollingUpdate") return [];
  return pods.slice(
    0,
    rollingLimits(workload, pods.length, [...pods.slice(0, 1), ...old.slice(0, 1)], claims).maxSurge,
  );
}
