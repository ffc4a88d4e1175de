import { Failure, isUnanswered, messageOf } from "../lib/errors";
import type { Action } from "../lifecycle/plan";
import type { NodeFacts } from "../model/node";
import type { Container } from "../model/pod";
import { type Instance, runningInstance, withInstance } from "../model/record";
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
  const resizePod = async (resized?: string): Promise<void> => {
    const { record } = pod;
    const sizesOf = (one: Container): Container[] => {
      const applied = one.name === resized ? undefined : runningInstance(record, one.name)?.resources;
      return applied ? [one, { ...one, resources: applied }] : [one];
    };
    if (record.sandbox) await runtime.resizePod?.(record.sandbox.id, podResourcesOf(record.pod, sizesOf));
  };
  const limits = resourcesOf(pod.record.pod, container, node);
  const { memoryLimitBytes = Infinity } = limits;
  const before = limitOf({ name, resources: runningInstance(pod.record, name)?.resources }, "memory") || Infinity;
  try {
    // A limit below the current usage is refused, because the kernel would kill the container to meet it.
    const used = memoryLimitBytes < before ? ((await runtime.usage(id))?.memory.usageBytes ?? 0) : 0;
    if (used >= memoryLimitBytes)
      throw new Failure("failed", `its new memory limit (${memoryLimitBytes}) is below its current usage (${used})`);
    // The pod has room for each container's old size and its new one, until that has been applied.
    await resizePod();
    await runtime.resize(id, limits);
  } catch (error) {
    if (!isUnanswered(error)) note({ resizeError: `cannot resize container ${name}: ${messageOf(error)}` });
    throw error;
  }
  await resizePod(name);
  note({ resources, sizeInDoubt: undefined, resizeError: undefined });
}
