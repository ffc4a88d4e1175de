import { closeSync, fstatSync, statSync } from "node:fs";
import { readKernelFile } from "../host/kernel-files";
import { openNetworkOf } from "../host/netns";
import { isInContainer } from "../host/processes";
import type { ContainerUsage } from "../model/runtime";

export interface HeldNamespace extends Disposable {
  path: string;
}

export type OpenNamespace = (sandbox: string, pid: number) => HeldNamespace | undefined;

/**
 * Holds a sandbox's network namespace open, so that `path` leads to it even if the process ends and its number is
 * reused. Undefined when `pid` is not the sandbox's process, or its network is this process's own.
 */
export const openNamespace: OpenNamespace = (sandbox, pid) => {
  const descriptor = openNetworkOf({ id: sandbox, pid });
  if (descriptor === undefined) return undefined;
  if (fstatSync(descriptor).ino !== statSync("/proc/self/ns/net").ino) {
    return { path: `/proc/${process.pid}/fd/${descriptor}`, [Symbol.dispose]: () => closeSync(descriptor) };
  }
  closeSync(descriptor);
  return undefined;
};

/** The engine counts the traffic only of networks that it made. */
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
