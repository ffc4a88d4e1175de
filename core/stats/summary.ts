import { sleep, timestamp } from "../lib/clock";
import { type DiskUsage, ephemeralUsage, type FilesystemUsage } from "../model/disk-usage";
import type { InterfaceTraffic } from "../model/runtime";
import type { NodeReport, PodView } from "../model/view";
import {
  cpuRate,
  type DiskSample,
  earlierTotal,
  podUsage,
  runningContainers,
  type StatsDeps,
  sampleDisks,
  sampleUsage,
  totalUsage,
  type UsageSample,
} from "./sample";

/** Nothing is sampled in the background, so a CPU rate takes two readings. They lie at least this far apart. */
export const RATE_WINDOW_MS = 500;

type Reading = { at: number; cpuNanoseconds?: number; memory?: object };

/** Builds the kubelet's Summary, with only the figures that were measured. Undefined fields drop out of the JSON. */
export async function statsSummary(deps: StatsDeps, onlyCpuAndMemory: boolean): Promise<object> {
  const [report, { pods }] = await Promise.all([deps.view.report(), deps.view.snapshot()]);
  const before = await sampleUsage(deps, report, pods);
  const [disks] = await Promise.all([
    onlyCpuAndMemory ? undefined : sampleDisks(deps, report, pods),
    sleep(deps.clock, RATE_WINDOW_MS),
  ]);
  const [after, laterReport] = await Promise.all([sampleUsage(deps, report, pods), deps.view.report()]);
  const allPods = totalUsage(pods, after);
  const now = deps.clock.now();
  const imageFs = disks?.imagefs && fsStats(now, disks.imagefs);
  return {
    node: {
      nodeName: report.node.name,
      systemContainers: [
        ...systemStats(report, laterReport),
        ...(allPods ? [{ name: "pods", ...cpuAndMemory(earlierTotal(pods, before, after), allPods) }] : []),
      ],
      startTime: after.host && timestamp(after.host.bootedAt),
      ...(after.host && cpuAndMemory(before.host, after.host)),
      fs: disks?.nodefs && fsStats(now, disks.nodefs),
      runtime: imageFs && { imageFs, containerFs: imageFs },
    },
    pods: pods.flatMap((view) => podStats(view, before, after, disks) ?? []),
  };
}

/**
 * `reserved` is podwright's addition to the Summary. The agent and the engine share one reservation, and both show it.
 */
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

/** Without `disks`, the result has only CPU and memory. */
function podStats(
  view: PodView,
  before: UsageSample,
  after: UsageSample,
  disks: DiskSample | undefined,
): object | undefined {
  const total = podUsage(view, after);
  if (!total) return undefined;
  const { name, namespace, uid } = view.pod.metadata;
  const network = total.network?.map(interfaceStats);
  const onDisk = disks?.pods.get(uid);
  return {
    podRef: { name, namespace, uid },
    startTime: view.pod.status.startTime,
    containers: runningContainers(view).flatMap(({ name, id, startTime }) => {
      const usage = after.of(id);
      const own = onDisk?.containers.get(name);
      const [rootfs, logs] = [own?.rootfs, own?.logs].map(
        (part) => onDisk && part && fsStats(onDisk.at, disks?.imagefs, part),
      );
      return usage ? { name, startTime, ...cpuAndMemory(before.of(id), usage), rootfs, logs } : [];
    }),
    ...cpuAndMemory(earlierTotal([view], before, after), total),
    ...(disks && {
      network: network?.[0] && {
        time: timestamp(total.at),
        ...(network.find(({ name }) => name === "eth0") ?? network[0]),
        interfaces: network,
      },
      volume: onDisk?.volumes.map(({ name, claim, ephemeral: _, ...figures }) => ({
        ...fsStats(onDisk.at, figures),
        name,
        pvcRef: claim && { name: claim, namespace },
      })),
      "ephemeral-storage": onDisk && fsStats(onDisk.at, disks.nodefs, ephemeralUsage(onDisk)),
      process_stats: { process_count: total.processes },
    }),
  };
}

/** If `own` is given, the used figures are its own, and the others are those of the whole file system. */
function fsStats(at: number, filesystem: FilesystemUsage | undefined, own?: DiskUsage): object {
  return { time: timestamp(at), ...filesystem, ...(own && { usedBytes: own.usedBytes, inodesUsed: own.inodesUsed }) };
}

function interfaceStats({ name, rxBytes, rxErrors, txBytes, txErrors }: InterfaceTraffic): Partial<InterfaceTraffic> {
  return { name, rxBytes, rxErrors, txBytes, txErrors };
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
