import type { Cell, Table } from "../status/table";
import type { Figures, PodUsage, Usage } from "./usage";

export const SORT_KEYS = ["name", "cpu", "memory"] as const;
export type SortKey = (typeof SORT_KEYS)[number];

const NONE = "-";
const NEAR_LIMIT_PERCENT = 90;

const millis = (amount: number): string => `${amount}m`;
const mebibytes = (amount: number): string => `${Math.ceil(amount / 2 ** 20)}Mi`;

/** Sorts by CPU or memory, the largest first. Pods arrive sorted by name already. */
export function sorted<T extends Usage>(usages: T[], key: SortKey): T[] {
  const used = (usage: Usage): number => (key === "cpu" ? usage.cpuMillis : usage.memoryBytes).used ?? -1;
  return key === "name" ? usages : usages.toSorted((a, b) => used(b) - used(a));
}

export interface TopColumns {
  namespaces: boolean;
  containers: boolean;
  sortBy: SortKey;
}

/** Builds the table of `top`. No cell has a space or a changing unit, so that `sort` and `awk` can read it. */
export function usageTable(pods: PodUsage[], { namespaces, containers, sortBy }: TopColumns): Table {
  const entries = pods.flatMap((pod) => {
    const lead = [...(namespaces ? [pod.namespace] : []), ...(containers ? [pod.name] : [])];
    return (containers ? pod.containers : [pod]).map((usage) => ({ ...usage, names: [...lead, usage.name] }));
  });
  const rows = sorted(entries, sortBy).map(({ names, cpuMillis, memoryBytes }) => ({
    key: names.join("/"),
    version: "",
    cells: [...names, ...cellsOf(cpuMillis, millis), ...cellsOf(memoryBytes, mebibytes)],
  }));
  const names = [...(namespaces ? ["NAMESPACE"] : []), ...(containers ? ["POD"] : []), "NAME"];
  return {
    header: [...names, "CPU", "CPU/R", "CPU/L", "%CPU/L", "MEMORY", "MEM/R", "MEM/L", "%MEM/L"],
    rows,
    narrow: { without: ["%CPU/L", "CPU/R", "MEM/R", "%MEM/L"] },
  };
}

function percentOf({ used, limit }: Figures): number | undefined {
  return used === undefined || !limit ? undefined : Math.round((100 * used) / limit);
}

function cellsOf(figures: Figures, format: (amount: number) => string): Cell[] {
  const percent = percentOf(figures);
  return [
    ...[figures.used, figures.request, figures.limit].map((amount) => (amount === undefined ? NONE : format(amount))),
    percent === undefined ? NONE : { text: `${percent}%`, style: percent >= NEAR_LIMIT_PERCENT ? "red" : undefined },
  ];
}

/** Describes a container's usage for `status`: `cpu=12m, memory=30Mi (47% of its limit)`. */
export function describeUsage({ cpuMillis, memoryBytes }: Usage): string {
  const describe = (resource: string, figures: Figures, format: (amount: number) => string): string[] => {
    const percent = percentOf(figures);
    const share = percent === undefined ? "" : ` (${percent}% of its limit)`;
    return figures.used === undefined ? [] : [`${resource}=${format(figures.used)}${share}`];
  };
  return [...describe("cpu", cpuMillis, millis), ...describe("memory", memoryBytes, mebibytes)].join(", ");
}
