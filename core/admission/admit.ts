import { deviceCounts, type NodeDevices } from "../model/devices";
import { type PressureType, type Threshold, thresholdAmount } from "../model/eviction";
import { isSystem } from "../model/manifest";
import type { NodeFacts, ResourceList } from "../model/node";
import { allContainers, fullName, type Pod, roleOf } from "../model/pod";
import type { WaitingReason } from "../model/pod-setup";
import type { Policy } from "../model/policy";
import type { DesiredPod, Refusal, ResizeRefusal } from "../model/record";
import { portText } from "../model/service";
import { traitsOf } from "../model/source-traits";
import { checkSysctls } from "../podspec/sysctls";
import { checkDevices } from "./devices";
import { checkMemoryLimits, missingFeature } from "./engine-features";
import { selects } from "./node-selector";
import { type Amounts, amountsOf, describeShortage, shortagesOf, totalRequest } from "./requests";

const HOST_FLAGS = {
  hostNetwork: "--host-network-sources",
  hostPID: "--host-pid-sources",
  hostIPC: "--host-ipc-sources",
} as const;

/** Why this node will not start the pod as it is written, whatever else runs here. */
export function checkPolicy(desired: DesiredPod, policy: Policy): Refusal | undefined {
  const { pod, unsupported = missingFeature(pod, policy.engineFeatures) } = desired;
  const { configSource: kind } = traitsOf(desired);
  const os = pod.spec.os?.name ?? pod.metadata.labels?.["kubernetes.io/os"] ?? "linux";
  if (os !== "linux") return { reason: "PodOSNotSupported", message: `the pod is for ${os}, and this node runs linux` };
  const sysctl = checkSysctls(pod, policy.allowedUnsafeSysctls);
  if (sysctl) return sysctl;
  if (unsupported !== undefined) return { reason: "Unsupported", message: unsupported, waits: true };
  for (const field of ["hostNetwork", "hostPID", "hostIPC"] as const) {
    if (!pod.spec[field] || policy.hostSources[field].includes(kind)) continue;
    const wayOut = `To allow it, start podwright with ${HOST_FLAGS[field]} ${kind}`;
    return {
      reason: "Forbidden",
      message: `spec.${field} is not allowed for pods from the source "${kind}". ${wayOut}`,
      waits: true,
    };
  }
  return undefined;
}

export function capacityOf({ cpuMillis, memoryBytes, storageBytes }: NodeFacts, policy: Policy): ResourceList {
  return { cpuMillis, memoryBytes, storageBytes, pods: policy.maxPods };
}

/** Capacity less what is reserved for the system and for the agent and its engine, and less what eviction keeps free. */
export function allocatableOf(node: NodeFacts, policy: Policy): ResourceList {
  const capacity = capacityOf(node, policy);
  const { system, kube } = policy.reserved;
  const left = (name: keyof typeof system, kept?: Threshold): number =>
    Math.max(0, capacity[name] - (system[name] ?? 0) - (kube[name] ?? 0) - thresholdAmount(kept, capacity[name]));
  return {
    ...capacity,
    cpuMillis: left("cpuMillis"),
    memoryBytes: left("memoryBytes", policy.eviction?.hard["memory.available"]),
    storageBytes: left("storageBytes", policy.eviction?.hard["nodefs.available"]),
  };
}

/** What a pod's requests are held against. Only a scheduler's pods are held to storage, and to what an administrator has added. */
export function admissible({ allocatable, extended = {}, devices }: NodeAmounts, scheduled: boolean): Amounts {
  return new Map([
    ["pods", allocatable.pods],
    ["cpu", allocatable.cpuMillis],
    ["memory", allocatable.memoryBytes],
    ...(scheduled ? [["ephemeral-storage", allocatable.storageBytes] as const, ...amountsOf(extended)] : []),
    ...(devices ? deviceCounts(devices) : []),
  ]);
}

export interface NodeAmounts {
  allocatable: ResourceList;
  /** These are the extended resources in the capacity of the cluster's Node. */
  extended?: Record<string, string>;
  devices?: NodeDevices;
}

export interface NodeCapacity {
  allocatable: Amounts;
  /** Absent while they are not known. */
  labels?: Record<string, string>;
  /** A manifest's pod must find here each device that it asks for. For a cluster's pod, the scheduler has seen to that. */
  devices?: NodeDevices;
  /** Which disk is low, if one is. */
  lowDisk?: string;
  /** The pressures under which pods are evicted. */
  evicting?: PressureType[];
  engineFeatures?: Policy["engineFeatures"];
  /** The pods that have been admitted and have not stopped, apart from one that this pod replaces. */
  admitted: Pod[];
}

/** A system pod comes unasked, also on a node that is full. So unless it has host ports, admission does not count it. */
export function takesRoom({ pod, source }: Pick<DesiredPod, "pod" | "source">): boolean {
  return !isSystem({ source }) || hostPortsOf(pod).length > 0;
}

/** Why the pod does not fit on the node as it is now. */
export function checkFit(pod: Pod, capacity: NodeCapacity): Refusal | undefined {
  if (capacity.lowDisk !== undefined) return { reason: "OutOfDisk", message: capacity.lowDisk };
  return (
    checkMemoryLimits(pod, capacity.engineFeatures) ??
    checkNodeSelector(pod, capacity) ??
    (capacity.devices && checkDevices(pod, capacity.devices, capacity.admitted)) ??
    checkHostPorts(pod, capacity) ??
    checkResources(pod, capacity)
  );
}

/** For a cluster's pods. A manifest's affinity is only noted, since it speaks of a choice between nodes. */
export function checkNodeAffinity(
  { spec }: Pod,
  name: string,
  { labels }: Pick<NodeCapacity, "labels">,
): WaitingReason | undefined {
  const required = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  if (!required || !labels || selects(required, { name, labels })) return undefined;
  return { reason: "NodeAffinity", message: "the node does not match the pod's required nodeAffinity" };
}

function checkNodeSelector({ spec }: Pod, { labels }: NodeCapacity): WaitingReason | undefined {
  const unmet = Object.entries(spec.nodeSelector ?? {}).filter(([name, value]) => labels && labels[name] !== value);
  if (unmet.length === 0) return undefined;
  const wanted = unmet.map(([name, value]) => `${name}=${value}`).join(",");
  const message = `the node does not have the labels of the pod's nodeSelector. Remove it, or give the node --node-labels ${wanted}`;
  return { reason: "NodeAffinity", message };
}

function checkHostPorts(pod: Pod, { admitted }: NodeCapacity): WaitingReason | undefined {
  for (const wanted of hostPortsOf(pod)) {
    const holder = admitted.find((other) => hostPortsOf(other).some((port) => portsClash(port, wanted)));
    if (!holder) continue;
    const message = `the host port ${portText(wanted)} is taken by pod ${fullName(holder.metadata)}`;
    return { reason: "NodePorts", message };
  }
  return undefined;
}

function checkResources(pod: Pod, { admitted, allocatable }: NodeCapacity): WaitingReason | undefined {
  const [shortage] = shortagesOf(pod, admitted, allocatable);
  return shortage && { reason: `OutOf${shortage.resource}`, message: describeShortage(shortage) };
}

/** Why a pod cannot grow from its present size to this one. It can always shrink. */
export function checkResize(
  pod: Pod,
  resized: Pod,
  { admitted, allocatable }: NodeCapacity,
): ResizeRefusal | undefined {
  const shortages = shortagesOf(resized, admitted, allocatable).filter(
    ({ resource, requested }) => requested > totalRequest([pod], resource),
  );
  const hopeless = shortages.find(({ requested, capacity }) => requested > capacity);
  if (!hopeless) return shortages[0] && { reason: "Deferred", message: describeShortage(shortages[0]) };
  const { resource, requested, capacity } = hopeless;
  const message = `Node didn't have enough capacity: ${resource}, requested: ${requested}, capacity: ${capacity}`;
  return { reason: "Infeasible", message };
}

export function totalRequests(pods: Pod[]): Omit<ResourceList, "storageBytes"> {
  return { cpuMillis: totalRequest(pods, "cpu"), memoryBytes: totalRequest(pods, "memory"), pods: pods.length };
}

export interface HostPort {
  port: number;
  protocol: string;
  /** Absent for all of the node's addresses. */
  address?: string;
}

export function portsClash(a: HostPort, b: HostPort): boolean {
  return portText(a) === portText(b) && (a.address === b.address || !a.address || !b.address);
}

// Each admission looks at every other pod.
const knownPorts = new WeakMap<Pod, HostPort[]>();

export function hostPortsOf(pod: Pod): HostPort[] {
  const known = knownPorts.get(pod);
  if (known) return known;
  const ports = allContainers(pod)
    .filter((container) => roleOf(pod, container) !== "init")
    .flatMap((container) => container.ports ?? [])
    .flatMap(({ hostPort, containerPort, hostIP = "", protocol = "TCP" }) => {
      const port = hostPort || (pod.spec.hostNetwork ? containerPort : 0);
      return port ? [{ port, protocol, address: ["", "0.0.0.0", "::"].includes(hostIP) ? undefined : hostIP }] : [];
    });
  knownPorts.set(pod, ports);
  return ports;
}
