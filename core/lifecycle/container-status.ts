import { timestamp } from "../lib/clock";
import { formatDuration } from "../lib/duration";
import { formatContainerID } from "../model/container-id";
import { pullBackOffMessage } from "../model/event";
import {
  AWAITING_ATTACH,
  type Container,
  type ContainerState,
  type ContainerStatus,
  type Pod,
  requestsOf,
  roleOf,
} from "../model/pod";
import type { WaitingReason } from "../model/pod-setup";
import type { Policy } from "../model/policy";
import { containerRecord, type Instance, type PodRecord } from "../model/record";
import { awaitingAttach } from "./ephemeral";
import { hasStarted, hasTurn, isContainerReady } from "./init-order";
import { pendingRestart } from "./restart";
import { PULL_ERROR_SHOWN_MS } from "./step-failures";

/** `web_default(uid)`, as the kubelet names a pod in messages. */
export function podLabel({ metadata }: Pod): string {
  return `${metadata.name}_${metadata.namespace}(${metadata.uid})`;
}

export function containerStatus(record: PodRecord, container: Container, now: number, policy: Policy): ContainerStatus {
  const { current, previous } = containerRecord(record, container.name);
  const ready = isContainerReady(record, container);
  // The pod is past this init container, although both its container and its record were lost.
  const assumedDone = !current && ready;
  const waiting = assumedDone ? undefined : waitingState(record, container, now, policy);
  const state = current ? stateOf(current) : { terminated: { exitCode: 0, reason: "Completed" } };
  const id = current?.id ?? awaitingAttach(record, container.name);
  const last = waiting ? current : previous;
  return {
    name: container.name,
    state: waiting ? { waiting } : state,
    lastState: last ? stateOf(last) : {},
    ready,
    restartCount: current?.attempt ?? 0,
    image: (waiting ? undefined : current?.image) ?? container.image ?? "",
    imageID: current?.imageID ?? "",
    containerID: id && formatContainerID(id),
    started: hasStarted(container, current),
    ...(current && resourcesOf(container)),
    volumeMounts: container.volumeMounts?.map(({ name, mountPath, readOnly }) => ({ name, mountPath, readOnly })),
  };
}

function resourcesOf(container: Container): Pick<ContainerStatus, "allocatedResources" | "resources"> {
  const requests = requestsOf(container);
  if (Object.keys(requests).length === 0) return { resources: {} };
  return { allocatedResources: requests, resources: { limits: container.resources?.limits, requests } };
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
  // The pod's own reason and message say why.
  if (record.hold?.refused) return { reason: record.hold.reason };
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
  if (waitingReason || restart.delayMs === 0) return waitingReason;
  if (current.exit?.reason === "StartError") return { reason: "RunContainerError", message: current.exit.message };
  const subject = `container=${container.name} pod=${podLabel(record.pod)}`;
  return {
    reason: "CrashLoopBackOff",
    message: `back-off ${formatDuration(restart.delayMs)} restarting failed ${subject}`,
  };
}

function waitingReasonOf(record: PodRecord, container: Container, now: number): WaitingReason | undefined {
  const { setback } = containerRecord(record, container.name);
  // Images are fetched early, but a running pod reports the trouble only when the container's turn has come.
  const relevant =
    record.stage === "waiting" || roleOf(record.pod, container) === "sidecar" || hasTurn(record, container);
  const own = relevant ? setback : undefined;
  if (!record.hold && own?.reason === "ErrImagePull" && now >= own.at + PULL_ERROR_SHOWN_MS) {
    const message = pullBackOffMessage(container.image, own.message);
    return { reason: "ImagePullBackOff", message };
  }
  const waitingReason = record.hold ?? own ?? record.sandboxSetback;
  return waitingReason && { reason: waitingReason.reason, message: waitingReason.message };
}
