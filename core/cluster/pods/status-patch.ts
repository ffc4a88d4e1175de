import { wasRejected } from "../../lifecycle/advance";
import { terminationIsFinal } from "../../lifecycle/restart";
import {
  type ContainerStatus,
  containerNamed,
  isFinished,
  type Pod,
  type PodCondition,
  type PodStatus,
} from "../../model/pod";
import { anyRunning, type PodRecord } from "../../model/record";
import { traitsOf } from "../../model/source-traits";
import { REPLACE_LIST, sameOnTheWire } from "../api-objects";

/** The node owns these conditions, and removes them once they no longer hold. */
const PASSING_CONDITIONS = ["PodResizePending", "PodResizeInProgress"];
const OWN_CONDITIONS = [
  ...["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled", "DisruptionTarget"],
  ...PASSING_CONDITIONS,
];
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

/** Returns the strategic patch that brings the API server's copy of a status up to date, if it needs one. */
export function statusPatch(record: PodRecord, remote: PodStatus = {}): Record<string, unknown> | undefined {
  if (!record.status || isFinished(remote)) return undefined;
  const wanted = reconciled(record, record.status, remote);
  // A mirror pod cannot have ephemeral containers.
  if (traitsOf(record).mirrored) wanted.ephemeralContainerStatuses = undefined;
  const patch: Record<string, unknown> = {};
  for (const field of OWN_FIELDS) {
    if (sameOnTheWire(wanted[field], remote[field])) continue;
    const merges = (field === "podIPs" || field === "hostIPs") && wanted[field] && remote[field];
    patch[field] = merges ? [...(wanted[field] ?? []), REPLACE_LIST] : (wanted[field] ?? null);
  }
  const conditions = (wanted.conditions ?? []).flatMap((condition) => conditionPatch(condition, remote) ?? []);
  const has = (status: PodStatus, type: string) => status.conditions?.some((condition) => condition.type === type);
  const passed = PASSING_CONDITIONS.filter((type) => has(remote, type) && !has(wanted, type));
  if (conditions.length + passed.length > 0) {
    patch.conditions = [...conditions, ...passed.map((type) => ({ type, $patch: "delete" }))];
    // Without an order, the conditions in a patch move to the front.
    const types = [...(wanted.conditions ?? []), ...(remote.conditions ?? [])].map(({ type }) => type);
    patch["$setElementOrder/conditions"] = [...new Set(types)]
      .filter((type) => !passed.includes(type))
      .map((type) => ({ type }));
  }
  return Object.keys(patch).length > 0 ? patch : undefined;
}

function reconciled(record: PodRecord, local: PodStatus, remote: PodStatus): PodStatus {
  // A final phase is withheld while a container runs. Controllers take it to mean that the pod's resources are free.
  const premature = anyRunning(record) && isFinished(local);
  const statuses = (field: `${"container" | "initContainer" | "ephemeralContainer"}Statuses`) =>
    wasRejected(record) ? undefined : local[field]?.map((status) => following(record.pod, status, remote[field]));
  return {
    ...local,
    ...(premature && { phase: remote.phase, reason: remote.reason, message: remote.message }),
    conditions: local.conditions?.filter(({ type }) => OWN_CONDITIONS.includes(type)),
    startTime: remote.startTime ?? local.startTime,
    qosClass: remote.qosClass ?? local.qosClass,
    initContainerStatuses: statuses("initContainerStatuses"),
    // The kubelet lists these by name.
    containerStatuses: statuses("containerStatuses")?.sort((a, b) => (a.name < b.name ? -1 : 1)),
    ephemeralContainerStatuses: statuses("ephemeralContainerStatuses"),
  };
}

/**
 * Adjusts a container's status so that the API server accepts it after the reported one. It would refuse the pod's
 * whole status if a container left a final termination, as an init container does that runs again in a new sandbox.
 */
function following(pod: Pod, status: ContainerStatus, remote: ContainerStatus[] = []): ContainerStatus {
  const reported = remote.find(({ name }) => name === status.name);
  const ended = reported?.state?.terminated;
  if (ended && !status.state?.terminated && terminationIsFinal(pod, containerNamed(pod, status.name), ended.exitCode))
    return reported;
  return { ...status, restartCount: Math.max(status.restartCount, reported?.restartCount ?? 0) };
}

function conditionPatch(local: PodCondition, remote: PodStatus): object | undefined {
  const known = remote.conditions?.find(({ type }) => type === local.type);
  // The scheduler knows better when the pod was scheduled.
  const scheduled = local.type === "PodScheduled" && known?.status === local.status;
  const wanted = scheduled ? { ...local, lastTransitionTime: known.lastTransitionTime } : local;
  if (sameOnTheWire(wanted, known)) return undefined;
  return { ...wanted, reason: wanted.reason ?? null, message: wanted.message ?? null };
}
