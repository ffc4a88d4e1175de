import type { NodeCondition as ApiCondition, NodeAddress, NodeStatus } from "kubernetes-types/core/v1";
import { timestamp } from "../../lib/clock";
import { parseQuantity } from "../../model/quantity";
import type { NodeCondition } from "../../model/view";
import { REPLACE_LIST, sameOnTheWire } from "../api-objects";

/** The node controller adds these as Unknown to a silent node. Unless we report or remove them, they stay so. */
const AGENT_CONDITIONS = ["MemoryPressure", "DiskPressure", "PIDPressure"];
/** In these fields of the status, a node says which features it and its runtime have. */
const FEATURE_FIELDS = ["declaredFeatures", "features", "runtimeHandlers"];

type Amounts = "capacity" | "allocatable";

export interface ObservedCondition extends NodeCondition {
  /** This process saw the status change at this time, which may be long before the API server learns of it. */
  changedAt?: string;
}

export interface Observation {
  at: number;
  description: NodeStatus;
  conditions: ObservedCondition[];
}

export function withChangeTimes(present: NodeCondition[], past: ObservedCondition[], now: number): ObservedCondition[] {
  return present.map((condition) => {
    const last = past.find(({ type }) => type === condition.type);
    return { ...condition, changedAt: last && last.status !== condition.status ? timestamp(now) : last?.changedAt };
  });
}

/** An administrator adds an extended resource to the capacity, and the node makes it allocatable. */
export function extendedResourcesOf({ capacity = {} }: NodeStatus): Record<string, string> {
  return Object.fromEntries(Object.entries(capacity).filter(([name]) => name.includes("/")));
}

/** Someone else may give the Node addresses of the types that the node does not report. */
export function withOthersAddresses(own: NodeAddress[], { addresses = [] }: NodeStatus): NodeAddress[] {
  return [...own, ...addresses.filter((other) => !own.some(({ type }) => type === other.type))];
}

/** Returns the parts of the status that are ours, given the API server's copy. */
export function wantedStatus({ description, conditions }: Observation, remote: NodeStatus, now: number): NodeStatus {
  return {
    ...description,
    allocatable: { ...extendedResourcesOf(remote), ...description.allocatable },
    addresses: withOthersAddresses(description.addresses ?? [], remote),
    conditions: conditions.map(({ changedAt, ...condition }) => ({
      ...condition,
      lastHeartbeatTime: timestamp(now),
      lastTransitionTime: transitionTime(condition, changedAt, conditionIn(remote, condition.type)) ?? timestamp(now),
    })),
  };
}

function transitionTime({ status }: NodeCondition, changedAt?: string, known?: ApiCondition): string | undefined {
  if (changedAt !== undefined && changedAt >= (known?.lastTransitionTime ?? "")) return changedAt;
  return known?.status === status ? known.lastTransitionTime : undefined;
}

function conditionIn({ conditions }: NodeStatus, wanted: string): ApiCondition | undefined {
  return conditions?.find(({ type }) => type === wanted);
}

function leftOver(wanted: NodeStatus, remote: NodeStatus): string[] {
  return AGENT_CONDITIONS.filter((type) => conditionIn(remote, type) && !conditionIn(wanted, type));
}

/**
 * Returns a patch that removes what the Node promises and podwright cannot honour: extended resources that have been
 * withdrawn, and what a kubelet that had the Node has left. The scheduler would otherwise send pods that need them.
 */
function withdrawals(wanted: NodeStatus, remote: NodeStatus): Record<"fields" | Amounts, Record<string, null>> {
  const removalOf = (had: object = {}, kept: object = {}, isOurs: (name: string) => boolean): Record<string, null> =>
    Object.fromEntries(Object.keys(had).flatMap((name) => (isOurs(name) && !(name in kept) ? [[name, null]] : [])));
  const isHugePages = (name: string): boolean => name.startsWith("hugepages-");
  return {
    fields: removalOf(remote, wanted, (name) => FEATURE_FIELDS.includes(name)),
    capacity: removalOf(remote.capacity, wanted.capacity, isHugePages),
    allocatable: removalOf(remote.allocatable, wanted.allocatable, (name) => isHugePages(name) || name.includes("/")),
  };
}

/** Tells whether the API server's copy has the wanted status, apart from heartbeat times. */
export function isUpToDate(remote: NodeStatus, wanted: NodeStatus): boolean {
  const hasAmounts = (field: Amounts): boolean =>
    Object.entries(wanted[field] ?? {}).every(
      ([name, amount]) => parseQuantity(amount) === parseQuantity(remote[field]?.[name] ?? ""),
    );
  const hasCondition = (condition: ApiCondition): boolean =>
    sameOnTheWire(condition, {
      ...conditionIn(remote, condition.type),
      lastHeartbeatTime: condition.lastHeartbeatTime,
    });
  return (
    hasAmounts("capacity") &&
    hasAmounts("allocatable") &&
    sameOnTheWire(remote.addresses, wanted.addresses) &&
    sameOnTheWire(remote.daemonEndpoints, wanted.daemonEndpoints) &&
    sameOnTheWire(remote.nodeInfo ?? {}, { ...remote.nodeInfo, ...wanted.nodeInfo }) &&
    (!wanted.images || sameOnTheWire(remote.images ?? [], wanted.images)) &&
    (wanted.conditions ?? []).every(hasCondition) &&
    leftOver(wanted, remote).length === 0 &&
    Object.values(withdrawals(wanted, remote)).flatMap(Object.keys).length === 0
  );
}

/** Returns a strategic patch. Conditions merge by type, so those that others have set stay. */
export function nodeStatusPatch(remote: NodeStatus, wanted: NodeStatus): object {
  const removals = leftOver(wanted, remote).map((type) => ({ type, $patch: "delete" }));
  const { fields, capacity, allocatable } = withdrawals(wanted, remote);
  return {
    ...wanted,
    ...fields,
    capacity: { ...wanted.capacity, ...capacity },
    allocatable: { ...wanted.allocatable, ...allocatable },
    addresses: remote.addresses ? [...(wanted.addresses ?? []), REPLACE_LIST] : wanted.addresses,
    conditions: [...(wanted.conditions ?? []), ...removals],
  };
}
