import type { ContainerUsage } from "../model/runtime";
import { readKernelFile } from "./kernel-files";
import { isInContainer } from "./processes";

/** Reads a sandbox's network counters from the kernel. An engine counts only the networks that it made. */
export function trafficOf(sandbox: string, pid: number): ContainerUsage["network"] {
  const table = readKernelFile(`/proc/${pid}/net/dev`);
  if (!isInContainer(pid, sandbox)) return undefined;
  return [...table.matchAll(/^\s*([^\s:]+):(.*)$/gm)]
    .filter(([, name]) => name !== "lo")
    .map(([, name = "", numbers = ""]) => {
      const counters = numbers.trim().split(/\s+/);
      const column = (index: number): number => Number(counters[index]);
      return {
        name,
        ...{ rxBytes: column(0), rxPackets: column(1), rxErrors: column(2), rxDropped: column(3) },
        ...{ txBytes: column(8), txPackets: column(9), txErrors: column(10), txDropped: column(11) },
      };
    });
}
