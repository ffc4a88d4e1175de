import { allocatableOf, capacityOf, takesRoom, totalRequests } from "../admission/admit";
import { totalRequest } from "../admission/requests";
import { type Clock, SECOND, sleep } from "../lib/clock";
import type { Logger } from "../lib/logger";
import { deviceCounts, NO_DEVICES, type NodeDevices } from "../model/devices";
import type { PressureType } from "../model/eviction";
import type { NodeFacts } from "../model/node";
import type { Policy } from "../model/policy";
import { holdsName, type PodRecord } from "../model/record";
import type { NodeCondition, NodeReport } from "../model/view";
import type { Shortages } from "./node-pressure";

const CHECK_MS = 5 * SECOND;

/** Each row is a condition that is True while the node has `problem`. `bad` and `good` are its two reasons. */
const SHORTAGES: [type: string, problem: PressureType | "lowDisk", bad: string, good: string, noun: string][] = [
  ["MemoryPressure", "MemoryPressure", "KubeletHasInsufficientMemory", "KubeletHasSufficientMemory", "memory"],
  ["DiskPressure", "DiskPressure", "KubeletHasDiskPressure", "KubeletHasNoDiskPressure", "disk space"],
  ["OutOfDisk", "lowDisk", "KubeletOutOfDisk", "KubeletHasSufficientDisk", "disk space"],
  ["PIDPressure", "PIDPressure", "KubeletHasInsufficientPID", "KubeletHasSufficientPID", "process IDs"],
];

export interface NodeProblems extends Shortages {
  /** This says why a new pod could not be given a network. */
  network?: string;
}

/** Describes what the node has, and what it is short of. */
export function describeResources(
  node: NodeFacts,
  policy: Policy,
  problems: NodeProblems,
  records: PodRecord[],
  devices: NodeDevices = NO_DEVICES,
): Pick<NodeReport, "node" | "capacity" | "allocatable" | "reserved" | "requested" | "devices" | "conditions"> {
  const admitted = records
    .filter(holdsName)
    .filter(takesRoom)
    .map(({ pod }) => pod);
  const counted = [...deviceCounts(devices)].map(([resource, capacity]) => ({
    resource,
    capacity,
    requested: totalRequest(admitted, resource),
  }));
  return {
    node,
    capacity: capacityOf(node, policy),
    allocatable: allocatableOf(node, policy),
    reserved: policy.reserved,
    requested: totalRequests(admitted),
    ...(counted.length > 0 && { devices: counted }),
    conditions: nodeConditions(problems),
  };
}

/** Returns the conditions under the kubelet's names. It assumes that the engine and the agent are running. */
function nodeConditions(problems: NodeProblems): NodeCondition[] {
  const { network } = problems;
  return [
    ...SHORTAGES.map(([type, problem, bad, good, noun]): NodeCondition => {
      const shortage = problems[problem];
      return shortage === undefined
        ? { type, status: "False", reason: good, message: `the node has enough ${noun}` }
        : { type, status: "True", reason: bad, message: shortage };
    }),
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
  problems(): NodeProblems;
  /** A node that reports its devices to a cluster gives this, so that a change to them is told too. */
  devices?: { read(): NodeDevices };
  clock: Clock;
  logger: Logger;
  signal: AbortSignal;
  onChange(): void;
}

/** Tells when a condition turns bad, or good again. */
export async function watchConditions(watch: ConditionWatch): Promise<void> {
  const { problems, devices, clock, logger, signal, onChange } = watch;
  const countDevices = (): string => String(devices ? [...deviceCounts(devices.read())] : []);
  let counts = countDevices();
  const isBad = ({ type, status }: NodeCondition): boolean => status === (type === "Ready" ? "False" : "True");
  const bad = new Set<string>();
  while (!signal.aborted) {
    const changed = nodeConditions(problems()).filter((condition) => isBad(condition) !== bad.has(condition.type));
    for (const { type, reason, message } of changed) {
      if (!bad.delete(type)) bad.add(type);
      logger[bad.has(type) ? "warn" : "info"](message, { reason });
    }
    const earlierCounts = counts;
    counts = countDevices();
    if (changed.length > 0 || counts !== earlierCounts) onChange();
    await sleep(clock, CHECK_MS, signal);
  }
}
