import { Failure, isUnanswered, messageOf } from "../lib/errors";
import type { Action } from "../lifecycle/plan";
import type { NodeFacts } from "../model/node";
import type { Container } from "../model/pod";
import { type Instance, type PodRecord, runningInstance, withInstance } from "../model/record";
import type { ContainerLifecycle, ContainerStats } from "../model/runtime";
import { limitOf } from "../podspec/qos";
import { podResourcesOf, resourcesOf } from "../podspec/resources";
import type { PodHandle } from "./worker-context";

/** Applies a container's allocated size. If the engine refuses, that is recorded and thrown, so that it is retried. */
export async function resizeContainer(
  { container, id }: Action & { kind: "resize" },
  pod: PodHandle,
  runtime: ContainerLifecycle & ContainerStats,
  node: NodeFacts,
): Promise<void> {
  const { name, resources = {} } = container;
  const note = (change: Partial<Instance>): void =>
    pod.update((record) => withInstance(record, name, id, () => change));
  const limits = resourcesOf(pod.record.pod, container, node);
  const { memoryLimitBytes = Infinity } = limits;
  const before = limitOf({ resources: runningInstance(pod.record, name)?.resources }, "memory") || Infinity;
  try {
    // A limit below the current usage is refused, because the kernel would kill the container to meet it.
    const used = memoryLimitBytes < before ? ((await runtime.usage(id))?.memory.usageBytes ?? 0) : 0;
    if (used >= memoryLimitBytes)
      throw new Failure("failed", `its new memory limit (${memoryLimitBytes}) is below its current usage (${used})`);
    await resizePod(pod.record, runtime);
    await runtime.resize(id, limits);
  } catch (error) {
    if (!isUnanswered(error)) note({ resizeError: `cannot resize container ${name}: ${messageOf(error)}` });
    throw error;
  }
  await resizePod(pod.record, runtime, name);
  note({ resources, sizeInDoubt: undefined, resizeError: undefined });
}

/** Gives the pod room for each container's allocated size, and for the size that it runs with unless it is `resized`. */
export async function resizePod(record: PodRecord, runtime: ContainerLifecycle, resized?: string): Promise<void> {
  const sizesOf = (one: Container): Container[] => {
    const applied = one.name === resized ? undefined : runningInstance(record, one.name)?.resources;
    return applied ? [one, { ...one, resources: applied }] : [one];
  };
  if (record.sandbox) await runtime.resizePod?.(record.sandbox.id, podResourcesOf(record.pod, sizesOf));
}
