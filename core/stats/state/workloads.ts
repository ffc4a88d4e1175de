import type { WorkloadView } from "../../model/view";
import { ownerLabels, replicaSetOf } from "./pods";
import { formatSeries, info, type LabelledValue, type Series, truth } from "./series";

type Read = (workload: WorkloadView) => number;

const wanted: Read = ({ replicas }) => replicas;
const present: Read = ({ pods }) => pods.length;
const ready: Read = (workload) => workload.ready;
const available: Read = (workload) => workload.available;
const unavailable: Read = (workload) => Math.max(0, workload.replicas - workload.available);
const updated: Read = ({ upToDate }) => upToDate;

/** A rollout that a crash has halted counts as not progressing at once, without waiting for its deadline. */
function deploymentConditions(workload: WorkloadView): LabelledValue[] {
  const { condition } = workload;
  const isAvailable = workload.available >= workload.replicas;
  const availability = isAvailable ? "MinimumReplicasAvailable" : "MinimumReplicasUnavailable";
  const progressReasons: Partial<Record<typeof condition, string>> = {
    Stalled: "ProgressDeadlineExceeded",
    Progressing: "ReplicaSetUpdated",
    Paused: "DeploymentPaused",
  };
  const progress = { condition: "Progressing", reason: progressReasons[condition] ?? "NewReplicaSetAvailable" };
  return [
    ...truth("status", isAvailable, { condition: "Available", reason: availability }),
    ...truth("status", condition === "Paused" ? "unknown" : condition !== "Stalled", progress),
  ];
}

/** The current revision is that of a pod which the rollout has not replaced yet, if there is one. */
function currentRevision({ pods, revision = "" }: WorkloadView): LabelledValue[] {
  return info({ revision: pods.find(({ upToDate }) => !upToDate)?.uid ?? revision });
}

const SERIES_BY_KIND: Record<string, Series<WorkloadView>[]> = {
  Deployment: [
    ["kube_deployment_spec_replicas", "The pods that it should have.", wanted],
    ["kube_deployment_spec_paused", "Whether it is paused.", ({ condition }) => condition === "Paused"],
    ["kube_deployment_status_replicas", "Its pods.", present],
    ["kube_deployment_status_replicas_ready", "Its ready pods.", ready],
    ["kube_deployment_status_replicas_available", "Its available pods.", available],
    ["kube_deployment_status_replicas_unavailable", "The available pods that it lacks.", unavailable],
    ["kube_deployment_status_replicas_updated", "Its pods of the latest template.", updated],
    ["kube_deployment_status_condition", "Whether it is available, and progressing.", deploymentConditions],
  ],
  StatefulSet: [
    ["kube_statefulset_replicas", "The pods that it should have.", wanted],
    ["kube_statefulset_status_replicas", "Its pods.", present],
    ["kube_statefulset_status_replicas_ready", "Its ready pods.", ready],
    ["kube_statefulset_status_replicas_available", "Its available pods.", available],
    ["kube_statefulset_status_replicas_updated", "Its pods of the latest template.", updated],
    ["kube_statefulset_status_current_revision", "The revision that it is leaving.", currentRevision],
    ["kube_statefulset_status_update_revision", "Its latest revision.", ({ revision = "" }) => info({ revision })],
  ],
  DaemonSet: [
    ["kube_daemonset_status_desired_number_scheduled", "The pods that it should have.", wanted],
    ["kube_daemonset_status_current_number_scheduled", "The nodes with its pod.", (one) => Math.min(1, present(one))],
    ["kube_daemonset_status_number_ready", "Its ready pods.", ready],
    ["kube_daemonset_status_number_available", "Its available pods.", available],
    ["kube_daemonset_status_number_unavailable", "The available pods that it lacks.", unavailable],
    ["kube_daemonset_status_updated_number_scheduled", "Its pods of the latest template.", updated],
  ],
  ReplicaSet: [
    ["kube_replicaset_spec_replicas", "The pods that it should have.", wanted],
    ["kube_replicaset_status_replicas", "Its pods.", present],
    ["kube_replicaset_status_ready_replicas", "Its ready pods.", ready],
  ],
};

function replicaSetOwners(workloads: WorkloadView[]): string {
  return formatSeries(
    workloads.filter(({ kind }) => kind === "Deployment" || kind === "ReplicaSet"),
    ({ kind, namespace, name }) => ({ namespace, replicaset: kind === "Deployment" ? replicaSetOf(name) : name }),
    [
      [
        "kube_replicaset_owner",
        "The ReplicaSet's owner.",
        (workload) => info(ownerLabels(workload.kind === "Deployment" ? workload : { kind: "", name: "" })),
      ],
    ],
  );
}

/** Renders the series of Deployments, StatefulSets, DaemonSets and ReplicaSets. */
export function workloadMetrics(workloads: WorkloadView[]): string {
  const byKind = Object.entries(SERIES_BY_KIND).map(([kind, series]) =>
    formatSeries(
      workloads.filter((workload) => workload.kind === kind),
      ({ namespace, name }) => ({ namespace, [kind.toLowerCase()]: name }),
      series,
    ),
  );
  return byKind.join("") + replicaSetOwners(workloads);
}
