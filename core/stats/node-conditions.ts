import { allocatableOf, capacityOf, totalRequests } from "../admission/admit";
import type { PressureChecks } from "../host/pressure";
import { type Clock, SECOND, sleep } from "../lib/clock";
import type { Logger } from "../lib/logger";
import type { NodeFacts } from "../model/node";
import type { Policy } from "../model/policy";
import { holdsName, type PodRecord } from "../model/record";
import type { NodeCondition, NodeReport } from "../model/view";

const CHECK_MS = 5 * SECOND;

/** What the node has, and what it is short of. */
export function describeResources(
  node: NodeFacts,
  policy: Policy,
  pressure: PressureChecks,
  records: PodRecord[],
): Pick<NodeReport, "node" | "capacity" | "allocatable" | "reserved" | "requested" | "conditions"> {
  return {
    node,
    capacity: capacityOf(node, policy),
    allocatable: allocatableOf(node, policy),
    reserved: policy.reserved,
    requested: totalRequests(records.filter(holdsName).map(({ pod }) => pod)),
    conditions: nodeConditions(pressure),
  };
}

/** Under the kubelet's names. The engine and the agent are taken to be running. */
function nodeConditions(pressure: PressureChecks): NodeCondition[] {
  const [disk, network] = [pressure.disk(), pressure.network?.()];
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
      pressure.memory(),
      "KubeletHasInsufficientMemory",
      "KubeletHasSufficientMemory",
      "memory",
    ),
    condition("DiskPressure", disk, "KubeletHasDiskPressure", "KubeletHasNoDiskPressure", "disk space"),
    condition("OutOfDisk", disk, "KubeletOutOfDisk", "KubeletHasSufficientDisk", "disk space"),
    condition("PIDPressure", pressure.pids(), "KubeletHasInsufficientPID", "KubeletHasSufficientPID", "process IDs"),
    network === undefined
      ? { type: "Ready", status: "True", reason: "KubeletReady", message: "the node is ready for pods" }
      : {
          type: "Ready",
          status: "False",
          reason: "KubeletNotReady",
          message: `the pod network is not ready: ${network}`,
        },
  ];
}

interface ConditionWatch {
  pressure: PressureChecks;
  clock: Clock;
  logger: Logger;
  signal: AbortSignal;
  onChange(): void;
}

/** Tells when a condition turns bad, or good again. */
export async function watchConditions({ pressure, clock, logger, signal, onChange }: ConditionWatch): Promise<void> {
  const isBad = ({ type, status }: NodeCondition): boolean => status === (type === "Ready" ? "False" : "True");
  const bad = new Set<string>();
  while (!signal.aborted) {
    const changed = nodeConditions(pressure).filter((condition) => isBad(condition) !== bad.has(condition.type));
    for (const { type, reason, message } of changed) {
      if (!bad.delete(type)) bad.add(type);
      logger[bad.has(type) ? "warn" : "info"](message, { reason });
    }
    if (changed.length > 0) onChange();
    await sleep(clock, CHECK_MS, signal);
  }
}
