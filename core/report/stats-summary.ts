import { SECOND, sleep, timestamp } from "../lib/clock";
import type { ContainerUsage } from "../model/runtime";
import type { PodView } from "../model/view";
import { readFilesystemUsage } from "./stats-host";
import { podUsage, runningContainers, type StatsDeps, sampleUsage, type UsageSample } from "./stats-sample";

/** Nothing is sampled in the background, so a CPU rate takes two readings. They lie at least this far apart. */
export const RATE_WINDOW_MS = 500;

type Reading = Pick<ContainerUsage, "at" | "cpuNanoseconds"> & { memory: object };

/** The kubelet's Summary, with only the figures that were measured. Undefined fields drop out of the JSON. */
export async function statsSummary(deps: StatsDeps, onlyCpuAndMemory: boolean): Promise<object> {
  const [report, { pods }] = await Promise.all([deps.view.report(), deps.view.snapshot()]);
  const before = await sampleUsage(deps, report, pods);
  await sleep(deps.clock, RATE_WINDOW_MS);
  const after = await sampleUsage(deps, report, pods);
  const filesystem = onlyCpuAndMemory ? undefined : await readFilesystemUsage(report.stateDir);
  return {
    node: {
      nodeName: report.node.name,
      startTime: after.host && timestamp(after.host.bootedAt),
      ...(after.host && cpuAndMemory(before.host, after.host)),
      fs: filesystem && { time: timestamp(deps.clock.now()), ...filesystem },
    },
    pods: pods.flatMap((view) => podStats(view, before, after, onlyCpuAndMemory) ?? []),
  };
}

function podStats(
  view: PodView,
  before: UsageSample,
  after: UsageSample,
  onlyCpuAndMemory: boolean,
): object | undefined {
  const total = podUsage(view, after);
  if (!total) return undefined;
  const { name, namespace, uid } = view.pod.metadata;
  const { network } = total;
  return {
    podRef: { name, namespace, uid },
    startTime: view.pod.status.startTime,
    containers: runningContainers(view).flatMap(({ name, id, startTime }) => {
      const usage = after.of(id);
      return usage ? { name, startTime, ...cpuAndMemory(before.of(id), usage) } : [];
    }),
    ...cpuAndMemory(podUsage(view, before), total),
    ...(!onlyCpuAndMemory && {
      network: network?.[0] && {
        time: timestamp(total.at),
        ...(network.find(({ name }) => name === "eth0") ?? network[0]),
        interfaces: network,
      },
      process_stats: { process_count: total.processes },
    }),
  };
}

function cpuAndMemory(before: Reading | undefined, after: Reading): object {
  const time = timestamp(after.at);
  const comparable = before && after.at > before.at && after.cpuNanoseconds >= before.cpuNanoseconds;
  const usageNanoCores = comparable
    ? Math.round(((after.cpuNanoseconds - before.cpuNanoseconds) * SECOND) / (after.at - before.at))
    : undefined;
  return {
    cpu: { time, usageNanoCores, usageCoreNanoSeconds: after.cpuNanoseconds },
    memory: { time, ...after.memory },
  };
}
