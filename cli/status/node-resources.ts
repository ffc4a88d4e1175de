import { formatDuration } from "../../core/lib/duration";
import type { ResourceList } from "../../core/model/node";
import type { SystemContainer } from "../../core/model/system-container";
import type { NodeReport } from "../../core/model/view";
import type { Cell } from "./table";
import { roughBytes } from "./wording";

const NONE = "-";
const TITLES = { kubelet: "agent", runtime: "engine", misc: "system" } as const;

const RESOURCES: [title: string, field: keyof ResourceList, format: (amount: number) => string][] = [
  ["CPU", "cpuMillis", cores],
  ["Memory", "memoryBytes", roughBytes],
  ["Storage", "storageBytes", roughBytes],
  ["Pods", "pods", String],
];

/**
 * Builds the node's resource table. Six columns do not fit in 80 characters, so on a terminal empty ones are left out.
 */
export function resourceRows(report: NodeReport, isTerminal = false): Cell[][] {
  const { capacity, reserved, allocatable, requested, devices = [] } = report;
  const columns: Partial<ResourceList>[] = [capacity, reserved.system, reserved.kube, allocatable, requested];
  const rows = [
    ["RESOURCE", "CAPACITY", "SYSTEM-RESERVED", "KUBE-RESERVED", "ALLOCATABLE", "REQUESTED"],
    ...RESOURCES.map(([title, field, format]) => [
      title,
      ...columns.map(({ [field]: amount }) => (amount === undefined ? NONE : format(amount))),
    ]),
    ...devices.map((one) => [one.resource, one.capacity, NONE, NONE, one.capacity, one.requested].map(String)),
  ];
  const isShown = (column: number): boolean => !isTerminal || rows.slice(1).some((row) => row[column] !== NONE);
  return rows.map((row) => row.filter((_, column) => isShown(column)));
}

export function systemContainerRows({ systemContainers, reserved }: NodeReport): Cell[][] {
  const rows = systemContainers.map((container) => {
    const { name, reservation, usage } = container;
    const { cpuMillis, memoryBytes } = reserved[reservation];
    const amounts = [cpuMillis && `${cores(cpuMillis)} CPU`, memoryBytes && roughBytes(memoryBytes)].filter(Boolean);
    return [
      TITLES[name],
      amounts.length > 0 ? `${reservation}: ${amounts.join(", ")}` : NONE,
      usage?.memory ? roughBytes(usage.memory.workingSetBytes) : NONE,
      usage?.cpuNanoseconds === undefined ? NONE : formatDuration(usage.cpuNanoseconds / 1e6),
      measuredBy(container),
    ];
  });
  return rows.length === 0 ? [] : [["NAME", "RESERVED", "MEMORY", "CPU TIME", "MEASURED"], ...rows];
}

function measuredBy({ cgroup, pid, note }: SystemContainer): string {
  if (note) return `no: ${note}${cgroup ? ` (${cgroup})` : ""}`;
  return pid === undefined ? `cgroup ${cgroup}` : `process ${pid}${cgroup ? `, one of those in ${cgroup}` : ""}`;
}

function cores(millis: number): string {
  return millis % 1000 === 0 ? String(millis / 1000) : `${millis}m`;
}
