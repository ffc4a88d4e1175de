import type { ContainerIdentity } from "../model/container-config";
import { allContainers, type Container, type Pod, type PodCondition } from "../model/pod";
import {
  containerRecord,
  type Instance,
  isBeforeStop,
  type PodRecord,
  type ResizeRefusal,
  runningInstance,
  type Sizing,
  withContainer,
} from "../model/record";
import { limitOf, requestOf } from "../podspec/qos";

// A size goes through three places: `record.resize` has what is wanted, `record.pod` what the node has allocated, and
// each instance what the engine has applied.

const RESIZABLE = ["cpu", "memory"];

function differences(a: Sizing, b: Sizing): string[] {
  return RESIZABLE.filter((name) => requestOf(a, name) !== requestOf(b, name) || limitOf(a, name) !== limitOf(b, name));
}

/** Returns the names of the resources in which `applied` differs from the container's spec. */
export function unapplied(container: Container, applied: Instance["resources"]): string[] {
  return applied ? differences(container, { name: container.name, resources: applied }) : [];
}

export function createdSizeOf({ resources }: ContainerIdentity): Instance["resources"] {
  return resources ? JSON.parse(resources) : undefined;
}

export function needsResize(container: Container, { resources, sizeInDoubt = false }: Instance): boolean {
  return sizeInDoubt || unapplied(container, resources).length > 0;
}

export function resizeNeedsRestart(container: Container, { resources }: Instance): boolean {
  return (container.resizePolicy ?? []).some(
    ({ resourceName, restartPolicy }) =>
      restartPolicy === "RestartContainer" && unapplied(container, resources).includes(resourceName),
  );
}

function withSizes(pod: Pod, sizes: Sizing[]): Pod {
  const sized = (container: Container): Container => {
    const size = sizes.find(({ name }) => name === container.name);
    return size ? { ...container, resources: size.resources } : container;
  };
  const { initContainers, containers } = pod.spec;
  return {
    ...pod,
    spec: { ...pod.spec, initContainers: initContainers?.map(sized), containers: containers.map(sized) },
  };
}

/**
 * Moves the changed resources of a new spec into `record.resize`. The pod keeps its `allocated` ones until `allocate`.
 */
export function holdingBackSizes(record: PodRecord, allocated: Sizing[]): PodRecord {
  const changed = allContainers(record.pod).flatMap((container) => {
    const had = allocated.find(({ name }) => name === container.name);
    return had && differences(container, had).length > 0 ? [{ had, container }] : [];
  });
  if (changed.length === 0) return { ...record, resize: undefined };
  const wanted = changed.map(({ container: { name, resources } }) => ({ name, resources }));
  return {
    ...record,
    pod: withSizes(
      record.pod,
      changed.map(({ had }) => had),
    ),
    resize: Bun.deepEquals(record.resize?.wanted, wanted) ? record.resize : { wanted },
  };
}

/** Gives the pod the sizes that it wants, unless the node refuses them. */
export function allocate(start: PodRecord, check: (pod: Pod, resized: Pod) => ResizeRefusal | undefined): PodRecord {
  const { resize } = start;
  if (!resize || !isBeforeStop(start)) return start;
  const pod = withSizes(start.pod, resize.wanted);
  const refusal = check(start.pod, pod);
  if (refusal) return { ...start, resize: { ...resize, refusal } };
  let record: PodRecord = { ...start, pod, resize: undefined };
  for (const container of allContainers(start.pod)) {
    const { current } = containerRecord(record, container.name);
    if (!current) continue;
    const resources = current.resources ?? container.resources ?? {};
    const sizeInDoubt = needsResize(container, current) || undefined;
    record = withContainer(record, container.name, {
      current: { ...current, resources, sizeInDoubt, resizeError: undefined },
    });
  }
  return record;
}

/** Returns the running containers that do not have their allocated size yet. */
export function beingResized(record: PodRecord): Instance[] {
  if (record.stage !== "active") return [];
  return allContainers(record.pod).flatMap((container) => {
    const instance = runningInstance(record, container.name);
    return instance && needsResize(container, instance) ? [instance] : [];
  });
}

export function resizeConditions(record: PodRecord): PodCondition[] {
  const refusal = isBeforeStop(record) ? record.resize?.refusal : undefined;
  const resizing = beingResized(record);
  const message = resizing.find(({ resizeError }) => resizeError)?.resizeError;
  return [
    ...(refusal ? [{ type: "PodResizePending", status: "True", ...refusal }] : []),
    ...(resizing.length > 0
      ? [{ type: "PodResizeInProgress", status: "True", ...(message && { reason: "Error", message }) }]
      : []),
  ];
}
