import { isIPv6 } from "node:net";
import { allContainers, isFinished, type Pod, resolvePort, roleOf } from "../model/pod";
import type { PodView } from "../model/view";
import type { Labels } from "./prometheus";

/** A TargetGroup is one item of an answer to Prometheus' HTTP service discovery. */
export interface TargetGroup {
  targets: string[];
  labels: Labels;
}

/**
 * Lists the agent's own metrics at `address`, under the jobs by which kubernetes-mixin's rules and dashboards select
 * them. cAdvisor's are listed only on request, because each scrape of them asks the engine about every container.
 */
export function nodeTargets(address: string, node: string, withCadvisor: boolean): TargetGroup[] {
  const group = (job: string, path: string, more: Labels = {}): TargetGroup => ({
    targets: [address],
    labels: { job, instance: node, __metrics_path__: path, ...more },
  });
  return [
    group("kube-state-metrics", "/metrics/state"),
    group("kubelet", "/metrics/agent", { node, metrics_path: "/metrics" }),
    ...(withCadvisor ? [group("cadvisor", "/metrics/cadvisor", { node, metrics_path: "/metrics/cadvisor" })] : []),
  ];
}

/** Lists the running pods that have the annotation `prometheus.io/scrape: "true"`. */
export function podTargets(views: PodView[]): TargetGroup[] {
  return views.flatMap(({ pod, sandbox }) => {
    const { namespace, name, annotations = {}, labels = {} } = pod.metadata;
    const { podIP } = pod.status;
    // A pod that has no sandbox has given up its address, which may be another container's by now.
    if (annotations["prometheus.io/scrape"] !== "true" || !podIP || !sandbox || isFinished(pod.status)) return [];
    const { "prometheus.io/path": path, "prometheus.io/scheme": scheme } = annotations;
    const host = isIPv6(podIP) ? `[${podIP}]` : podIP;
    const ofPod = Object.entries(labels).map(([key, value]) => [
      `__meta_kubernetes_pod_label_${key.replace(/\W/g, "_")}`,
      value,
    ]);
    return {
      targets: portsOf(pod).map((port) => `${host}:${port}`),
      labels: {
        ...Object.fromEntries(ofPod),
        job: "kubernetes-pods",
        namespace,
        pod: name,
        node: pod.spec.nodeName ?? "",
        __metrics_path__: path || "/metrics",
        __scheme__: scheme === "https" ? "https" : "http",
      },
    };
  });
}

/** Returns the annotation's port. Without one it returns each declared TCP port, or else 80, as on a cluster. */
function portsOf(pod: Pod): number[] {
  const containers = allContainers(pod).filter((container) => roleOf(pod, container) !== "init");
  const annotated = resolvePort(containers, pod.metadata.annotations?.["prometheus.io/port"] ?? "");
  if (annotated && annotated <= 65_535) return [annotated];
  const declared = containers.flatMap(({ ports = [] }) => ports.filter(({ protocol = "TCP" }) => protocol === "TCP"));
  return declared.length > 0 ? [...new Set(declared.map(({ containerPort }) => containerPort))] : [80];
}
