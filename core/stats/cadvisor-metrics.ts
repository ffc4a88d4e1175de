import { readlinkSync } from "node:fs";
import { basename } from "node:path";
import { machineIdentity } from "../host/node-facts";
import { SECOND } from "../lib/clock";
import { ifPresent } from "../lib/errors";
import { CPU_PERIOD_MICROSECONDS, type Resources } from "../model/container-config";
import { totalDiskUsage } from "../model/disk-usage";
import type { NodeFacts } from "../model/node";
import { containersWithEphemeral } from "../model/pod";
import type { ContainerUsage, InterfaceTraffic } from "../model/runtime";
import type { PodView } from "../model/view";
import { resourcesOf } from "../podspec/resources";
import { formatMetrics, type Labels, type MetricFamily } from "./prometheus";
import { podUsage, runningContainers, type StatsDeps, sampleDisks, sampleUsage, type UsageSample } from "./sample";

/** A Subject is one of cAdvisor's "containers": the machine, a pod, its sandbox or one of its containers. */
interface Subject {
  labels: Labels;
  usage: Pick<ContainerUsage, "at" | "cpuNanoseconds"> &
    Partial<Omit<ContainerUsage, "memory">> & { memory: Partial<ContainerUsage["memory"]> };
  resources?: Resources;
  startTime?: string;
  disk?: { usedBytes: number; capacityBytes?: number };
}

/** A subject has no value, one, or one for each of some further labels. */
type Reading = number | undefined | [Labels, number | undefined][];
type Series = [name: string, help: string, read: (subject: Subject) => Reading];

const seconds = (nanoseconds: number | undefined): number | undefined => nanoseconds && nanoseconds / 1e9;

const traffic =
  (figure: Exclude<keyof InterfaceTraffic, "name">) =>
  ({ usage }: Subject): Reading =>
    usage.network?.map((one) => [{ interface: one.name }, one[figure]]);

const io =
  (figure: "reads" | "writes" | "readBytes" | "writtenBytes") =>
  ({ usage }: Subject): Reading =>
    usage.io?.map((one) => [{ device: deviceName(one.device) }, one[figure]]);

/** A name that ends in `_total` is a counter's. */
const SERIES: Series[] = [
  ["cpu_usage_seconds_total", "CPU time used.", ({ usage }) => [[{ cpu: "total" }, seconds(usage.cpuNanoseconds)]]],
  ["cpu_cfs_periods_total", "Periods under a CPU limit.", ({ usage }) => usage.throttling?.periods],
  ["cpu_cfs_throttled_periods_total", "Periods cut short.", ({ usage }) => usage.throttling?.throttledPeriods],
  ["cpu_cfs_throttled_seconds_total", "Time held back.", ({ usage }) => seconds(usage.throttling?.nanoseconds)],
  ["memory_usage_bytes", "All memory in use.", ({ usage }) => usage.memory.usageBytes],
  ["memory_working_set_bytes", "Memory in use, less inactive cache.", ({ usage }) => usage.memory.workingSetBytes],
  ["memory_rss", "Anonymous memory, in bytes.", ({ usage }) => usage.memory.rssBytes],
  ["memory_cache", "Page cache, in bytes.", ({ usage }) => usage.cacheBytes],
  ["memory_swap", "Swap in use, in bytes.", ({ usage }) => usage.swapBytes],
  [
    "memory_failures_total",
    "Page faults.",
    ({ usage: { memory } }) => [
      [{ failure_type: "pgfault", scope: "container" }, memory.pageFaults],
      [{ failure_type: "pgmajfault", scope: "container" }, memory.majorPageFaults],
    ],
  ],
  ["oom_events_total", "Processes killed for want of memory.", ({ usage }) => usage.oomKills],
  ["threads", "Threads of all processes.", ({ usage }) => usage.processes],
  ["network_receive_bytes_total", "Bytes received.", traffic("rxBytes")],
  ["network_receive_packets_total", "Packets received.", traffic("rxPackets")],
  ["network_receive_packets_dropped_total", "Incoming packets dropped.", traffic("rxDropped")],
  ["network_receive_errors_total", "Errors in receiving.", traffic("rxErrors")],
  ["network_transmit_bytes_total", "Bytes sent.", traffic("txBytes")],
  ["network_transmit_packets_total", "Packets sent.", traffic("txPackets")],
  ["network_transmit_packets_dropped_total", "Outgoing packets dropped.", traffic("txDropped")],
  ["network_transmit_errors_total", "Errors in sending.", traffic("txErrors")],
  ["fs_reads_total", "Reads from a block device.", io("reads")],
  ["fs_reads_bytes_total", "Bytes read from a block device.", io("readBytes")],
  ["fs_writes_total", "Writes to a block device.", io("writes")],
  ["fs_writes_bytes_total", "Bytes written to a block device.", io("writtenBytes")],
  ["fs_usage_bytes", "Disk in use.", ({ disk }) => disk?.usedBytes],
  ["fs_limit_bytes", "The size of that file system.", ({ disk }) => disk?.capacityBytes],
  ["spec_cpu_shares", "The CPU weight.", ({ resources }) => resources?.cpuShares],
  ["spec_cpu_period", "The CPU period, in microseconds.", ({ resources }) => resources && CPU_PERIOD_MICROSECONDS],
  [
    "spec_cpu_quota",
    "The CPU limit, in microseconds of each period.",
    ({ resources }) =>
      resources?.cpuLimitMillis ? (resources.cpuLimitMillis * CPU_PERIOD_MICROSECONDS) / 1000 : undefined,
  ],
  [
    "spec_memory_limit_bytes",
    "The memory limit, or 0.",
    ({ resources }) => resources && (resources.memoryLimitBytes ?? 0),
  ],
  [
    "start_time_seconds",
    "When it started.",
    ({ startTime }) => (startTime ? Date.parse(startTime) / SECOND : undefined),
  ],
  ["last_seen", "When it was measured, in seconds.", ({ usage }) => Math.floor(usage.at / SECOND)],
];

/** Renders what dashboards and alerts written for the kubelet's cAdvisor ask for, under its names and labels. */
export async function cadvisorMetrics(deps: StatsDeps): Promise<string> {
  const [report, { pods }] = await Promise.all([deps.view.report(), deps.view.snapshot()]);
  const [sample, disks] = await Promise.all([sampleUsage(deps, report, pods), sampleDisks(deps, report, pods)]);
  const { node } = report;
  const machine: Subject[] = sample.host
    ? [{ labels: labelsOf({ id: "/" }), usage: sample.host, disk: disks.nodefs }]
    : [];
  const subjects = pods.flatMap((view) =>
    podSubjects(view, node, sample).map((subject) => {
      const own = disks.pods.get(view.pod.metadata.uid)?.containers.get(subject.labels.container ?? "");
      const disk = own && { ...disks.imagefs, ...totalDiskUsage([own.rootfs, own.logs]) };
      return { ...subject, disk };
    }),
  );
  return formatMetrics([
    ...SERIES.map((series) => family(series, [...machine, ...subjects])),
    ...machineFamilies(node),
  ]);
}

function labelsOf(labels: Labels): Labels {
  return { container: "", id: "", image: "", name: "", namespace: "", pod: "", ...labels };
}

/**
 * Returns the pod, its sandbox and its containers. Queries tell them apart by `container` and `image`, to count nothing
 * twice.
 */
function podSubjects(view: PodView, node: NodeFacts, sample: UsageSample): Subject[] {
  const { pod, sandbox } = view;
  const { namespace, name, uid } = pod.metadata;
  const [total, own] = [podUsage(view, sample), sample.of(sandbox)];
  const ofPod = { namespace, pod: name, id: `/kubepods/pod${uid}` };
  const ofPart = (id: string, image: string, container = ""): Labels =>
    labelsOf({ ...ofPod, id: `${ofPod.id}/${id}`, name: id, image, container });
  const containers = runningContainers(view).flatMap(({ name, id, startTime }) => {
    const [usage, spec] = [sample.of(id), containersWithEphemeral(pod).find((one) => one.name === name)];
    if (!usage || !spec) return [];
    return { labels: ofPart(id.id, spec.image ?? "", name), usage, startTime, resources: resourcesOf(pod, spec, node) };
  });
  return [
    ...(total ? [{ labels: labelsOf(ofPod), usage: { ...total, network: undefined } }] : []),
    ...(sandbox && own ? [{ labels: ofPart(sandbox.id, "pause"), usage: own }] : []),
    ...containers,
  ];
}

function family([name, help, read]: Series, subjects: Subject[]): MetricFamily {
  const samples = subjects.flatMap((subject) => {
    const reading = read(subject);
    const values: [Labels, number | undefined][] = Array.isArray(reading) ? reading : [[{}, reading]];
    return values.flatMap(([more, value]) =>
      value === undefined ? [] : { labels: { ...subject.labels, ...more }, value, at: subject.usage.at },
    );
  });
  return { name: `container_${name}`, type: name.endsWith("_total") ? "counter" : "gauge", help, samples };
}

function machineFamilies(node: NodeFacts): MetricFamily[] {
  const { bootID, machineID, systemUUID } = machineIdentity(node);
  const labels = { boot_id: bootID, machine_id: machineID, system_uuid: systemUUID };
  const gauge = (name: string, help: string, value: number): MetricFamily => ({
    name,
    type: "gauge",
    help,
    samples: [{ labels, value }],
  });
  return [
    gauge("machine_cpu_cores", "The machine's logical cores.", node.cpuMillis / 1000),
    gauge("machine_memory_bytes", "The machine's memory.", node.memoryBytes),
  ];
}

/** Returns a name such as `/dev/vda` for `254:0`. */
function deviceName(numbers: string): string {
  const link = ifPresent(() => readlinkSync(`/sys/dev/block/${numbers}`));
  return link ? `/dev/${basename(link)}` : numbers;
}
