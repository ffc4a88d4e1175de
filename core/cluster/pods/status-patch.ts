import { type ContainerStatus, isFinished, type PodCondition, type PodStatus } from "../../model/pod";
import { anyRunning, type PodRecord } from "../../model/record";
import { traitsOf } from "../../model/source-traits";
import { REPLACE_LIST, sameOnTheWire } from "../api-objects";

const OWN_CONDITIONS = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
const OWN_FIELDS = [
  "observedGeneration",
  "phase",
  "reason",
  "message",
  "hostIP",
  "hostIPs",
  "podIP",
  "podIPs",
  "startTime",
  "initContainerStatuses",
  "containerStatuses",
  "ephemeralContainerStatuses",
  "qosClass",
] as const;

/** The strategic patch that brings the API server's copy of a status up to date, if it needs one. */
export function statusPatch(record: PodRecord, remote: PodStatus = {}): Record<string, unknown> | undefined {
  if (!record.status || isFinished(remote)) return undefined;
  const wanted = reconciled(record.status, remote, anyRunning(record));
  // A mirror pod cannot have ephemeral containers.
  if (traitsOf(record).mirrored) wanted.ephemeralContainerStatuses = undefined;
  const patch: Record<string, unknown> = {};
  for (const field of OWN_FIELDS) {
    if (sameOnTheWire(wanted[field], remote[field])) continue;
    const merges = (field === "podIPs" || field === "hostIPs") && wanted[field] && remote[field];
    patch[field] = merges ? [...(wanted[field] ?? []), REPLACE_LIST] : (wanted[field] ?? null);
  }
  const conditions = (wanted.conditions ?? []).flatMap((condition) => conditionPatch(condition, remote) ?? []);
  if (conditions.length > 0) {
    patch.conditions = conditions;
    // Without an order, the conditions in a patch move to the front.
    const types = [...(wanted.conditions ?? []), ...(remote.conditions ?? [])].map(({ type }) => type);
    patch["$setElementOrder/conditions"] = [...new Set(types)].map((type) => ({ type }));
  }
  return Object.keys(patch).length > 0 ? patch : undefined;
}

function reconciled(local: PodStatus, remote: PodStatus, running: boolean): PodStatus {
  // Controllers take a final phase to mean that the pod's resources are free, and start its replacement.
  const premature = running && isFinished(local);
  return {
    ...local,
    ...(premature && { phase: remote.phase, reason: remote.reason, message: remote.message }),
    conditions: local.conditions?.filter(({ type }) => OWN_CONDITIONS.includes(type)),
    startTime: remote.startTime ?? local.startTime,
    qosClass: remote.qosClass ?? local.qosClass,
    initContainerStatuses: withHighestCounts(local.initContainerStatuses, remote.initContainerStatuses),
    containerStatuses: withHighestCounts(local.containerStatuses, remote.containerStatuses),
  };
}

function withHighestCounts(local?: ContainerStatus[], remote?: ContainerStatus[]): ContainerStatus[] | undefined {
  return local?.map((status) => {
    const reported = remote?.find(({ name }) => name === status.name)?.restartCount ?? 0;
    return { ...status, restartCount: Math.max(status.restartCount, reported) };
  });
}

function conditionPatch(local: PodCondition, remote: PodStatus): object | undefined {
  const known = remote.conditions?.find(({ type }) => type === local.type);
  // The scheduler knows better when the pod was scheduled.
  const scheduled = local.type === "PodScheduled" && known?.status === local.status;
  const wanted = scheduled ? { ...local, lastTransitionTime: known.lastTransitionTime } : local;
  if (sameOnTheWire(wanted, known)) return undefined;
  return { ...wanted, reason: wanted.reason ?? null, message: wanted.message ?? null };
}
