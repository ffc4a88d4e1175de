import { timestamp } from "../lib/clock";
import { formatDuration } from "../lib/duration";
import { formatContainerID } from "../model/container-id";
import { pullBackOffMessage } from "../model/event";
import {
  AWAITING_ATTACH,
  type Container,
  type ContainerState,
  type ContainerStatus,
  podLabel,
  requestsOf,
  roleOf,
} from "../model/pod";
import type { WaitingReason } from "../model/pod-setup";
import type { Policy } from "../model/policy";
import { anyRunning, containerRecord, type Instance, isBeforeStop, type PodRecord } from "../model/record";
import { traitsOf } from "../model/source-traits";
import { wasRejected } from "./advance";
import { awaitingAttach } from "./ephemeral";
import { LOST_CODE } from "./fold";
import { appliedLimits } from "./ignored-limits";
import { hasStarted, hasTurn, isContainerReady, pendingInit } from "./init-order";
import { pendingRestart, terminationIsFinal } from "./restart";
import { PULL_ERROR_SHOWN_MS } from "./step-failures";

export function containerStatus(record: PodRecord, container: Container, now: number, policy: Policy): ContainerStatus {
  const { current, previous } = containerRecord(record, container.name);
  const ready = isContainerReady(record, container);
  const assumed = current ? undefined : assumedEnd(record, container, ready);
  const waiting = assumed ? undefined : waitingState(record, container, now, policy);
  const state = current ? stateOf(current) : { terminated: assumed };
  const id = current?.id ?? awaitingAttach(record, container.name);
  const last = waiting ? current : previous;
  return {
    name: container.name,
    state: waiting ? { waiting } : state,
    lastState: last ? stateOf(last) : {},
    ready,
    restartCount: current?.attempt ?? 0,
    image: (waiting ? undefined : current?.image) ?? container.image ?? "",
    imageID: current?.repoDigest
      ? `${current.id.runtime === "containerd" ? "" : "docker-pullable://"}${current.repoDigest}`
      : (current?.imageID ?? ""),
    containerID: id && formatContainerID(id),
    started: hasStarted(container, current),
    ...(current && resourcesOf(container, current)),
    volumeMounts: container.volumeMounts?.map(({ name, mountPath, readOnly }) => ({
      name,
      mountPath,
      readOnly,
      recursiveReadOnly: readOnly ? "Disabled" : undefined,
    })),
  };
}

/** Returns the terminated state to report for a container that has no run on record, if it should have one. */
function assumedEnd(record: PodRecord, container: Container, ready: boolean): ContainerState["terminated"] {
  // The pod is past this init container, although both its container and its record were lost.
  if (ready) return { exitCode: 0, reason: "Completed" };
  const over = !isBeforeStop(record) && !anyRunning(record);
  // As on the kubelet, containers that were still waiting for an init container keep their waiting state.
  const initialized = roleOf(record.pod, container) === "app" && pendingInit(record).length === 0;
  const hadTurn = initialized || container.name === record.pod.spec.initContainers?.[0]?.name;
  if (!over || !hadTurn || !traitsOf(record).scheduled || wasRejected(record)) return undefined;
  const message = "The container could not be located when the pod was terminated";
  return { exitCode: LOST_CODE, reason: "ContainerStatusUnknown", message };
}

function resourcesOf(
  container: Container,
  instance: Instance,
): Pick<ContainerStatus, "allocatedResources" | "resources"> {
  const applied = { ...container, resources: (!instance.exit && instance.resources) || container.resources };
  const ifAny = (amounts: Record<string, string>) => (Object.keys(amounts).length > 0 ? amounts : undefined);
  return {
    allocatedResources: ifAny(requestsOf(container)),
    resources: { limits: appliedLimits(applied, instance), requests: ifAny(requestsOf(applied)) },
  };
}

function stateOf({ id, startedAt = 0, exit }: Instance): ContainerState {
  if (!exit) return { running: { startedAt: timestamp(startedAt) } };
  return {
    terminated: {
      exitCode: exit.code,
      reason: exit.reason,
      message: exit.message,
      startedAt: timestamp(startedAt),
      finishedAt: timestamp(exit.finishedAt),
      containerID: formatContainerID(id),
    },
  };
}

function waitingState(record: PodRecord, container: Container, now: number, policy: Policy): ContainerState["waiting"] {
  const { current } = containerRecord(record, container.name);
  // No message is needed, because the pod's own status has it.
  if (record.blockedBy?.refused) return { reason: record.blockedBy.reason };
  if (!current && wasRejected(record)) return { reason: record.outcome?.reason };
  if (!current) {
    if (awaitingAttach(record, container.name)) return { reason: AWAITING_ATTACH };
    const idle =
      record.pod.spec.initContainers?.length && roleOf(record.pod, container) !== "ephemeral"
        ? "PodInitializing"
        : "ContainerCreating";
    return waitingReasonOf(record, container, now) ?? { reason: idle };
  }
  const restart = pendingRestart(record, container, policy);
  if (!restart) return undefined;
  const waitingReason = waitingReasonOf(record, container, now);
  if (waitingReason) return waitingReason;
  if (restart.delayMs === 0)
    return terminationIsFinal(record.pod, container, current.exit?.code ?? 0)
      ? { reason: "ContainerCreating" }
      : undefined;
  if (current.exit?.reason === "StartError") return { reason: "RunContainerError", message: current.exit.message };
  const subject = `container=${container.name} pod=${podLabel(record.pod)}`;
  return {
    reason: "CrashLoopBackOff",
    message: `back-off ${formatDuration(restart.delayMs)} restarting failed ${subject}`,
  };
}

function waitingReasonOf(record: PodRecord, container: Container, now: number): WaitingReason | undefined {
  const { stepFailure } = containerRecord(record, container.name);
  // Images are fetched early, but a running pod reports a failed pull only when the container's turn has come.
  const relevant =
    record.stage === "waiting" || roleOf(record.pod, container) === "sidecar" || hasTurn(record, container);
  const own = relevant ? stepFailure : undefined;
  // A pod that awaits a volume pulls its images, and a pull that fails is the worse news.
  const blockedBy = own && record.blockedBy?.awaits ? undefined : record.blockedBy;
  if (!blockedBy && own?.reason === "ErrImagePull" && now >= own.at + PULL_ERROR_SHOWN_MS) {
    const message = pullBackOffMessage(container.image, own.message);
    return { reason: "ImagePullBackOff", message };
  }
  const waitingReason = blockedBy ?? own ?? record.sandboxFailure;
  return waitingReason && { reason: waitingReason.reason, message: waitingReason.message };
}
