import { allocatableOf, capacityOf } from "../decide/admission";
import type { Gauges } from "../host/pressure";
import { type Clock, SECOND, sleep } from "../lib/clock";
import type { Logger } from "../lib/logger";
import type { NodeFacts } from "../model/node";
import type { Policy } from "../model/policy";
import type { NodeCondition, NodeReport } from "../model/view";

const PRESSURE_CHECK_MS = 5 * SECOND;

/** What the node has, and what it is short of. */
export function describeResources(
  node: NodeFacts,
  policy: Policy,
  gauges: Gauges,
): Pick<NodeReport, "node" | "capacity" | "allocatable" | "conditions"> {
  return {
    node,
    capacity: capacityOf(node, policy),
    allocatable: allocatableOf(node, policy),
    conditions: pressureConditions(gauges),
  };
}

/** Under the kubelet's names. */
function pressureConditions(gauges: Gauges): NodeCondition[] {
  const disk = gauges.disk();
  const condition = (
    type: string,
    shortage: string | undefined,
    bad: string,
    good: string,
    noun: string,
  ): NodeCondition =>
    shortage === undefined
      ? { type, status: "False", reason: good, message: `the node has enough ${noun}` }
      : { type, status: "True", reason: bad, message: shortage };
  return [
    condition(
      "MemoryPressure",
      gauges.memory(),
      "KubeletHasInsufficientMemory",
      "KubeletHasSufficientMemory",
      "memory",
    ),
    condition("DiskPressure", disk, "KubeletHasDiskPressure", "KubeletHasNoDiskPressure", "disk space"),
    condition("OutOfDisk", disk, "KubeletOutOfDisk", "KubeletHasSufficientDisk", "disk space"),
    condition("PIDPressure", gauges.pids(), "KubeletHasInsufficientPID", "KubeletHasSufficientPID", "process IDs"),
  ];
}

interface PressureWatch {
  gauges: Gauges;
  clock: Clock;
  logger: Logger;
  signal: AbortSignal;
  onChange(): void;
}

/** Tells when a shortage begins or ends. */
export async function watchPressure({ gauges, clock, logger, signal, onChange }: PressureWatch): Promise<void> {
  const pressed = new Set<string>();
  while (!signal.aborted) {
    const changed = pressureConditions(gauges).filter(({ type, status }) => (status === "True") !== pressed.has(type));
    for (const { type, reason, message } of changed) {
      if (!pressed.delete(type)) pressed.add(type);
      logger[pressed.has(type) ? "warn" : "info"](message, { reason });
    }
    if (changed.length > 0) onChange();
    await sleep(clock, PRESSURE_CHECK_MS, signal);
  }
}
