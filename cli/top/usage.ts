import { type Clock, sleep } from "../../core/lib/clock";
import { formatContainerID } from "../../core/model/container-id";
import { type Container, containerNamed, type ObjectName, requestsOf, roleOf } from "../../core/model/pod";
import { parseQuantity } from "../../core/model/quantity";
import type { ContainerUsage } from "../../core/model/runtime";
import type { NodeView, PodView } from "../../core/model/view";
import { cpuRate, runningContainers } from "../../core/stats/sample";

/** Holds the usage, request and limit of one resource. Each may be absent. */
export interface Figures {
  used?: number;
  request?: number;
  limit?: number;
}

export interface Usage {
  name: string;
  cpuMillis: Figures;
  /** The working set, which the kernel cannot reclaim. */
  memoryBytes: Figures;
}

export interface PodUsage extends Usage, ObjectName {
  /** Only running containers are listed. */
  containers: Usage[];
}

/** By container ID. */
export type Readings = Map<string, ContainerUsage>;

export async function takeReadings(node: Pick<NodeView, "usage">, views: PodView[]): Promise<Readings> {
  const ids = views.flatMap(runningContainers).map(({ id }) => id);
  return new Map(ids.length === 0 ? [] : Object.entries(await node.usage(ids)));
}

/** Reads the containers' usage twice, since a CPU rate needs two readings. */
export async function measure(
  node: Pick<NodeView, "usage">,
  views: PodView[],
  clock: Clock,
  windowMs: number,
): Promise<PodUsage[]> {
  const before = await takeReadings(node, views);
  if (before.size === 0) return [];
  await sleep(clock, windowMs);
  return usageBetween(views, before, await takeReadings(node, views));
}

/** Computes the usage between two readings, for each pod that has a running container. */
export function usageBetween(views: PodView[], before: Readings, after: Readings): PodUsage[] {
  return views.flatMap((view) => {
    const { pod } = view;
    const containers = runningContainers(view).flatMap(({ name, id }) => {
      const reading = after.get(formatContainerID(id));
      if (!reading) return [];
      const spec = containerNamed(pod, name);
      const nanoCores = cpuRate(before.get(formatContainerID(id)), reading);
      return {
        name,
        cpuMillis: { used: nanoCores && Math.round(nanoCores / 1e6), ...boundsOf(spec, "cpu", 1000) },
        memoryBytes: { used: reading.memory.workingSetBytes, ...boundsOf(spec, "memory", 1) },
      };
    });
    // A debug container has no request or limit. Counting it would leave the pod's total without one.
    const own = containers.filter(({ name }) => roleOf(pod, containerNamed(pod, name)) !== "ephemeral");
    if (containers.length === 0) return [];
    const { namespace, name } = pod.metadata;
    const { resources } = pod.spec;
    const cpuMillis = total(
      own.map((one) => one.cpuMillis),
      boundsOf({ name, resources }, "cpu", 1000),
    );
    const memoryBytes = total(
      own.map((one) => one.memoryBytes),
      boundsOf({ name, resources }, "memory", 1),
    );
    return { namespace, name, cpuMillis, memoryBytes, containers };
  });
}

function boundsOf(container: Container, resource: "cpu" | "memory", scale: number): Figures {
  const amount = (text = ""): number | undefined => Math.round((parseQuantity(text) ?? 0) * scale) || undefined;
  return { request: amount(requestsOf(container)[resource]), limit: amount(container.resources?.limits?.[resource]) };
}

/** Adds up containers' figures. The pod's own bounds win. Without them, it has no limit if one container has none. */
function total(parts: Figures[], ofPod: Figures): Figures {
  const sum = (figure: keyof Figures): number | undefined =>
    parts.some((part) => part[figure] !== undefined)
      ? parts.reduce((all, part) => all + (part[figure] ?? 0), 0)
      : undefined;
  return {
    used: sum("used"),
    request: ofPod.request ?? sum("request"),
    limit: ofPod.limit ?? (parts.every(({ limit }) => limit) ? sum("limit") : undefined),
  };
}
