import {
  type Container,
  type ContainerStatus,
  isFinished,
  isReady,
  type Pod,
  restartPolicyOf,
  WORKLOAD_ANNOTATION,
} from "../../model/pod";
import { parseQuantity } from "../../model/quantity";
import type { PodView } from "../../model/view";
import type { Labels } from "../prometheus";
import { formatSeries, info, type LabelledValue, oneOf, reasonOf, type Series, seconds, truth } from "./series";

const PHASES = ["Pending", "Running", "Succeeded", "Failed", "Unknown"];
const OWN_KINDS: Record<string, string> = {
  replicaset: "ReplicaSet",
  statefulset: "StatefulSet",
  daemonset: "DaemonSet",
  job: "Job",
};

/** The usual rules find a pod's Deployment through a ReplicaSet. podwright makes none, so this name stands for one. */
export function replicaSetOf(deployment: string): string {
  return `${deployment}-deployment`;
}

/** Returns the object that would own the pod on a cluster. Both parts are empty for a pod of no workload. */
function ownerOf({ metadata }: Pod): { kind: string; name: string } {
  const [kind = "", name = ""] = metadata.annotations?.[WORKLOAD_ANNOTATION]?.split("/") ?? [];
  if (kind === "deployment") return { kind: "ReplicaSet", name: replicaSetOf(name) };
  // A run's pods are named RUN-0, RUN-1 and so on.
  if (kind === "cronjob") return { kind: "Job", name: metadata.name.replace(/-\d+$/, "") };
  return Object.hasOwn(OWN_KINDS, kind) ? { kind: OWN_KINDS[kind] ?? "", name } : { kind: "", name: "" };
}

export function ownerLabels({ kind, name }: { kind: string; name: string }): Labels {
  return { owner_kind: kind, owner_name: name, owner_is_controller: kind && "true" };
}

function podInfo({ pod }: PodView): LabelledValue[] {
  const { kind, name } = ownerOf(pod);
  return info({
    host_ip: pod.status.hostIP ?? "",
    pod_ip: pod.status.podIP ?? "",
    node: pod.spec.nodeName ?? "",
    created_by_kind: kind,
    created_by_name: name,
    priority_class: pod.spec.priorityClassName ?? "",
    host_network: String(pod.spec.hostNetwork ?? false),
  });
}

function completionTime({ pod: { status } }: PodView): number | undefined {
  if (!isFinished(status)) return undefined;
  const ends = (status.containerStatuses ?? []).map(({ state }) => seconds(state?.terminated?.finishedAt) ?? 0);
  return Math.max(0, ...ends) || undefined;
}

function claimVolumes({ pod }: PodView): LabelledValue[] {
  return (pod.spec.volumes ?? []).flatMap(({ name, persistentVolumeClaim: claim }) =>
    claim ? info({ volume: name, persistentvolumeclaim: claim.claimName }) : [],
  );
}

const POD_SERIES: Series<PodView>[] = [
  ["kube_pod_info", "The pod's addresses, node and creator.", podInfo],
  ["kube_pod_owner", "The pod's owner.", ({ pod }) => info(ownerLabels(ownerOf(pod)))],
  ["kube_pod_created", "When the pod was created.", ({ pod }) => seconds(pod.metadata.creationTimestamp)],
  ["kube_pod_start_time", "When the pod started.", ({ pod }) => seconds(pod.status.startTime)],
  ["kube_pod_completion_time", "When the pod ended.", completionTime],
  ["kube_pod_deletion_timestamp", "When the pod must be gone.", ({ pod }) => seconds(pod.metadata.deletionTimestamp)],
  ["kube_pod_restart_policy", "The pod's restart policy.", ({ pod }) => info({ type: restartPolicyOf(pod) })],
  ["kube_pod_status_phase", "The pod's phase.", ({ pod }) => oneOf("phase", PHASES, pod.status.phase)],
  ["kube_pod_status_ready", "Whether the pod is Ready.", ({ pod }) => truth("condition", isReady(pod.status))],
  ["kube_pod_status_reason", "Why the pod waits or has failed.", ({ pod }) => reasonOf(pod.status.reason)],
  ["kube_pod_spec_volumes_persistentvolumeclaims_info", "The claims that the pod uses.", claimVolumes],
];

interface PodContainer {
  pod: Pod;
  spec: Container;
  status?: ContainerStatus;
}

function containerInfo({ spec, status }: PodContainer): LabelledValue[] {
  return info({
    image_spec: spec.image ?? "",
    image: status?.image ?? "",
    image_id: status?.imageID ?? "",
    container_id: status?.containerID ?? "",
  });
}

function amounts({ pod, spec }: PodContainer, which: "requests" | "limits"): LabelledValue[] {
  return Object.entries(spec.resources?.[which] ?? {}).map(([resource, quantity]) => [
    { node: pod.spec.nodeName ?? "", ...resourceLabels(resource) },
    parseQuantity(quantity),
  ]);
}

export function resourceLabels(resource: string): Labels {
  const isBytes = /^(memory$|ephemeral-storage$|hugepages-)/.test(resource);
  return { resource: resource.replace(/\W/g, "_"), unit: resource === "cpu" ? "core" : isBytes ? "byte" : "integer" };
}

/** Each name follows `kube_pod_container_` or `kube_pod_init_container_`. */
const CONTAINER_SERIES: Series<PodContainer>[] = [
  ["info", "The container's image and ID.", containerInfo],
  ["resource_requests", "What the container requests.", (container) => amounts(container, "requests")],
  ["resource_limits", "The container's limits.", (container) => amounts(container, "limits")],
  ["status_ready", "Whether the container is ready.", ({ status }) => status?.ready],
  ["status_restarts_total", "The container's restarts.", ({ status }) => status?.restartCount],
  ["status_running", "Whether the container runs.", ({ status }) => status && !!status.state?.running],
  ["status_waiting", "Whether the container waits.", ({ status }) => status && !!status.state?.waiting],
  ["status_waiting_reason", "Why the container waits.", ({ status }) => reasonOf(status?.state?.waiting?.reason)],
  ["status_terminated", "Whether the container has ended.", ({ status }) => status && !!status.state?.terminated],
  ["status_terminated_reason", "Why it has ended.", ({ status }) => reasonOf(status?.state?.terminated?.reason)],
  [
    "state_started",
    "When the container started.",
    ({ status }) => seconds((status?.state?.running ?? status?.state?.terminated)?.startedAt),
  ],
  [
    "status_last_terminated_reason",
    "Why the previous run ended.",
    ({ status }) => reasonOf(status?.lastState?.terminated?.reason),
  ],
  [
    "status_last_terminated_exitcode",
    "The previous run's exit code.",
    ({ status }) => status?.lastState?.terminated?.exitCode,
  ],
  [
    "status_last_terminated_timestamp",
    "When the previous run ended.",
    ({ status }) => seconds(status?.lastState?.terminated?.finishedAt),
  ],
];

export function podLabels({ pod: { metadata } }: { pod: Pod }): Labels {
  return { namespace: metadata.namespace, pod: metadata.name, uid: metadata.uid };
}

function containersOf(pod: Pod, specs: Container[] = [], statuses: ContainerStatus[] = []): PodContainer[] {
  return specs.map((spec) => ({ pod, spec, status: statuses.find(({ name }) => name === spec.name) }));
}

function containerMetrics(prefix: string, containers: PodContainer[]): string {
  return formatSeries(
    containers,
    (container) => ({ ...podLabels(container), container: container.spec.name }),
    CONTAINER_SERIES.map(([name, help, read]) => [prefix + name, help, read]),
  );
}

/** Renders the `kube_pod_` series. They have no command, variable, label, annotation or message. */
export function podMetrics(views: PodView[]): string {
  const apps = views.flatMap(({ pod }) => containersOf(pod, pod.spec.containers, pod.status.containerStatuses));
  const inits = views.flatMap(({ pod }) =>
    containersOf(pod, pod.spec.initContainers, pod.status.initContainerStatuses),
  );
  return (
    formatSeries(views, podLabels, POD_SERIES) +
    containerMetrics("kube_pod_container_", apps) +
    containerMetrics("kube_pod_init_container_", inits)
  );
}
