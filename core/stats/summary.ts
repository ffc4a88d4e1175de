import { sleep, timestamp } from "../lib/clock";
import type { NodeReport, PodView } from "../model/view";
import { readFilesystemUsage } from "./host";
import {
  cpuRate,
  podUsage,
  runningContainers,
  type StatsDeps,
  sampleUsage,
  totalUsage,
  type UsageSample,
} from "./sample";

/** Nothing is sampled in the background, so a CPU rate takes two readings. They lie at least this far apart. */
export const RATE_WINDOW_MS = 500;

type Reading = { at: number; cpuNanoseconds?: number; memory?: object };

/** The kubelet's Summary, with only the figures that were measured. Undefined fields drop out of the JSON. */
export async function statsSummary(deps: StatsDeps, onlyCpuAndMemory: boolean): Promise<object> {
  const [report, { pods }] = await Promise.all([deps.view.report(), deps.view.snapshot()]);
  const before = await sampleUsage(deps, report, pods);
  await sleep(deps.clock, RATE_WINDOW_MS);
  const [after, laterReport] = await Promise.all([sampleUsage(deps, report, pods), deps.view.report()]);
  const allPods = totalUsage(pods, after);
  const filesystem = onlyCpuAndMemory ? undefined : await readFilesystemUsage(report.stateDir);
  return {
    node: {
      nodeName: report.node.name,
      systemContainers: [
        ...systemStats(report, laterReport),
        ...(allPods ? [{ name: "pods", ...cpuAndMemory(totalUsage(pods, before), allPods) }] : []),
      ],
      startTime: after.host && timestamp(after.host.bootedAt),
      ...(after.host && cpuAndMemory(before.host, after.host)),
      fs: filesystem && { time: timestamp(deps.clock.now()), ...filesystem },
    },
    pods: pods.flatMap((view) => podStats(view, before, after, onlyCpuAndMemory) ?? []),
  };
}

/** `reserved` is podwright's addition. The agent and the engine show the same one, which they share. */
function systemStats(before: NodeReport, { systemContainers, reserved, agent }: NodeReport): object[] {
  return systemContainers.flatMap(({ name, reservation, usage }) => {
    const amounts = reserved[reservation];
    if (!usage && Object.keys(amounts).length === 0) return [];
    const earlier = before.systemContainers.find((other) => other.name === name)?.usage;
    return {
      name,
      startTime: name === "kubelet" && agent ? timestamp(agent.startedAt) : undefined,
      ...(usage && cpuAndMemory(earlier, usage)),
      reserved: { name: reservation, ...amounts },
    };
  });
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
  const total = after.cpuNanoseconds;
  return {
    cpu:
      total === undefined ? undefined : { time, usageNanoCores: cpuRate(before, after), usageCoreNanoSeconds: total },
    memory: after.memory && { time, ...after.memory },
  };
}
