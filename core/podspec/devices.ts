import {
  CDI_ANNOTATION_PREFIX,
  cdiNamesIn,
  type Device,
  type DeviceGrant,
  type DeviceIDs,
  isCdiName,
  type NodeDevices,
  NVIDIA_CLASS,
  NVIDIA_GPU,
} from "../model/devices";
import { allContainers, type Container, type Pod, peakOf, requestsOf, roleOf } from "../model/pod";
import { parseQuantity } from "../model/quantity";
import { configError } from "./setup-errors";

function amountOf(container: Container, resource: string): number {
  return Math.ceil(parseQuantity(requestsOf(container)[resource] ?? 0) ?? 0);
}

function extendedResourcesOf(container: Container): string[] {
  return Object.keys(requestsOf(container)).filter((name) => name.includes("/") && amountOf(container, name) > 0);
}

/** Returns how many devices of each resource a pod holds. Its init containers borrow those of the later containers. */
export function countedDevicesOf(pod: Pod): Map<string, number> {
  const resources = allContainers(pod).flatMap(extendedResourcesOf);
  const counted = resources.filter((name) => !isCdiName(name));
  return new Map(counted.map((name) => [name, peakOf(pod, (container) => amountOf(container, name))]));
}

/** Returns the CDI devices that a manifest names for a container: in the pod's annotations, or as podman has it, in its limits. */
export function namedDevicesOf(pod: Pod, container: Container): string[] {
  const annotated = Object.entries(pod.metadata.annotations ?? {}).flatMap(([key, value]) =>
    key.startsWith(CDI_ANNOTATION_PREFIX) ? cdiNamesIn(value) : [],
  );
  return [...new Set([...annotated, ...extendedResourcesOf(container)])].filter(isCdiName);
}

export function asksForDevices(pod: Pod): boolean {
  const namesAny = allContainers(pod).some((container) => namedDevicesOf(pod, container).length > 0);
  return namesAny || pod.spec.runtimeClassName === NVIDIA_CLASS || countedDevicesOf(pod).size > 0;
}

/**
 * assignDevices returns the devices that a pod is to hold. It keeps each one that it has, at its place in the list, as
 * long as the node has that device. A resource that the node does not know is an administrator's, and has no devices.
 */
export function assignDevices(pod: Pod, held: DeviceIDs, others: DeviceIDs[], node: NodeDevices): DeviceIDs {
  const assigned = [...countedDevicesOf(pod)].flatMap(([resource, count]) => {
    const present = node.resources.get(resource)?.map(({ id }) => id);
    const own = held[resource] ?? [];
    if (!present && own.length === 0) return [];
    const taken = new Set([...own, ...others.flatMap((other) => other[resource] ?? [])]);
    const free = present?.filter((id) => !taken.has(id)) ?? [];
    const ids = Array.from({ length: count }, (_, index) => {
      const id = present?.find((one) => one === own[index]) ?? free.shift();
      if (id !== undefined) return id;
      throw configError(`no device of ${resource} is free. The pod starts when one is`);
    });
    return [[resource, ids] as const];
  });
  return Object.fromEntries(assigned);
}

/** Returns a container's part of its pod's devices. Containers that run at the same time get different ones. */
export function countedGrants(pod: Pod, container: Container, held: DeviceIDs, node: NodeDevices): DeviceGrant[] {
  const containers = allContainers(pod);
  const earlier = containers.slice(
    0,
    containers.findIndex(({ name }) => name === container.name),
  );
  const beside = earlier.filter((other) => roleOf(pod, other) !== "init");
  return Object.entries(held).flatMap(([resource, ids]) => {
    const first = beside.reduce((sum, other) => sum + amountOf(other, resource), 0);
    const own = ids.slice(first, first + amountOf(container, resource));
    return (node.resources.get(resource) ?? []).filter(({ id }) => own.includes(id)).flatMap(({ grants }) => grants);
  });
}

/** Returns the devices that a manifest gives a container without counting them. `visible` is its NVIDIA_VISIBLE_DEVICES. */
export function sharedGrants(
  pod: Pod,
  container: Container,
  visible: string | undefined,
  node: NodeDevices,
): DeviceGrant[] {
  const named = namedDevicesOf(pod, container).map((name): DeviceGrant => ({ by: "cdi", name }));
  const usesClass = pod.spec.runtimeClassName === NVIDIA_CLASS && amountOf(container, NVIDIA_GPU) === 0;
  if (!usesClass) return named;
  // A sidecar does not get the GPUs that another container of the pod has asked for.
  const wanted = visible ?? (countedDevicesOf(pod).has(NVIDIA_GPU) ? "none" : "all");
  return [...named, ...visibleGpus(wanted, node.resources.get(NVIDIA_GPU) ?? []).flatMap(({ grants }) => grants)];
}

function visibleGpus(wanted: string, gpus: Device[]): Device[] {
  if (["", "none", "void"].includes(wanted)) return [];
  if (wanted === "all") return gpus;
  return wanted.split(",").map((word) => {
    const gpu = gpus.find(({ grants }, index) => [String(index), grants[0]?.name].includes(word.trim()));
    if (gpu) return gpu;
    throw configError("NVIDIA_VISIBLE_DEVICES names a GPU that the node does not have. Use all, an index or a UUID");
  });
}
