import type * as core from "kubernetes-types/core/v1";
import type { ObjectMeta } from "kubernetes-types/meta/v1";
import { Failure } from "../lib/errors";

export type { ContainerState, ContainerStatus, LifecycleHandler, Probe } from "kubernetes-types/core/v1";

// The published types stop at Kubernetes 1.30; the fields added here came later.
export type Container = Omit<core.Container, "env"> &
  Pick<core.EphemeralContainer, "targetContainerName"> & {
    env?: EnvVar[];
    lifecycle?: { stopSignal?: string };
    restartPolicyRules?: RestartRule[];
  };
export type Volume = core.Volume & { image?: { reference?: string; pullPolicy?: string } };
export type EnvVar = Omit<core.EnvVar, "valueFrom"> & { valueFrom?: EnvVarSource };
export type EnvVarSource = core.EnvVarSource & { fileKeyRef?: FileKeySelector };
export interface FileKeySelector {
  volumeName: string;
  path: string;
  key: string;
  optional?: boolean;
}
export interface RestartRule {
  action: string;
  exitCodes?: { operator: string; values?: number[] };
}
export type PodCondition = core.PodCondition & { observedGeneration?: number };
export type PodStatus = Omit<core.PodStatus, "conditions"> & {
  observedGeneration?: number;
  conditions?: PodCondition[];
};
export type PodSpec = Omit<core.PodSpec, "containers" | "initContainers" | "ephemeralContainers" | "volumes"> & {
  containers: Container[];
  initContainers?: Container[];
  ephemeralContainers?: Container[];
  volumes?: Volume[];
  hostnameOverride?: string;
  resources?: core.ResourceRequirements;
};

export interface ObjectName {
  namespace: string;
  name: string;
}

export type Metadata = ObjectMeta & ObjectName;

/** A Pod is kept as it was written. The functions below apply the defaults, which are filled in only for display. */
export interface Pod {
  apiVersion: "v1";
  kind: "Pod";
  metadata: Metadata & { uid: string };
  spec: PodSpec;
  status?: PodStatus;
}

export type RestartPolicy = "Always" | "OnFailure" | "Never";
export type PullPolicy = "Always" | "IfNotPresent" | "Never";
export type ContainerRole = "init" | "sidecar" | "app" | "ephemeral";

/** This annotation names the workload whose template made the pod, such as `deployment/web`. */
export const WORKLOAD_ANNOTATION = "podwright.io/workload";
/** Up to 0.2.0 a Job's pod had its backoffLimit in this annotation. Its UID is still made as if it had. */
export const BACKOFF_LIMIT_ANNOTATION = "podwright.io/backoff-limit";

/** The waiting reason of an ephemeral container that starts once its client is attached. */
export const AWAITING_ATTACH = "AwaitingAttach";

const DEFAULT_GRACE_SECONDS = 30;
export const DEFAULT_TERMINATION_MESSAGE_PATH = "/dev/termination-log";

/** Returns `namespace/name`. Only one pod runs under that name at a time. */
export function fullName({ namespace, name }: ObjectName): string {
  return `${namespace}/${name}`;
}

/** isOfJob tells whether a manifest's Job or CronJob made the pod. */
export function isOfJob({ metadata }: Pod): boolean {
  return /^(cron)?job\//.test(metadata.annotations?.[WORKLOAD_ANNOTATION] ?? "");
}

/** Returns `web_default(uid)`, as the kubelet names a pod in messages. */
export function podLabel({ metadata }: Pod): string {
  return `${metadata.name}_${metadata.namespace}(${metadata.uid})`;
}

/** Returns the init containers and sidecars in their order, then the app containers. Ephemeral ones are left out. */
export function allContainers({ spec }: Pod): Container[] {
  return [...(spec.initContainers ?? []), ...spec.containers];
}

/**
 * Code that runs or reaches containers uses this list. Other code uses `allContainers`, because ephemeral containers do
 * not affect a pod's phase, readiness, resources or rollout.
 */
export function containersWithEphemeral(pod: Pod): Container[] {
  return [...allContainers(pod), ...(pod.spec.ephemeralContainers ?? [])];
}

/** Returns the container, or throws a `not-found` Failure that lists the pod's containers and suggests `near`. */
export function containerNamed(pod: Pod, name: string, near?: string): Container {
  const found = containersWithEphemeral(pod).find((container) => container.name === name);
  if (found) return found;
  const hint = near ? ` Did you mean ${near}?` : "";
  throw new Failure(
    "not-found",
    `pod "${pod.metadata.name}" has no container "${name}".${hint} It has: ${containerNames(pod)}`,
  );
}

/** Lists the containers as kubectl does: `web, setup (init)`. */
export function containerNames({ spec }: Pod): string {
  return [
    ...spec.containers.map(({ name }) => name),
    ...(spec.initContainers ?? []).map(({ name }) => `${name} (init)`),
    ...(spec.ephemeralContainers ?? []).map(({ name }) => `${name} (ephem)`),
  ].join(", ");
}

export function roleOf({ spec }: Pod, container: Container): ContainerRole {
  if (spec.containers.some(({ name }) => name === container.name)) return "app";
  if (spec.ephemeralContainers?.some(({ name }) => name === container.name)) return "ephemeral";
  return container.restartPolicy === "Always" ? "sidecar" : "init";
}

/**
 * Returns the most that a pod's containers need at one time. An init container runs beside only the sidecars before it.
 */
export function peakOf(pod: Pod, amountOf: (container: Container) => number): number {
  let [running, peak] = [0, 0];
  for (const container of allContainers(pod)) {
    const together = running + amountOf(container);
    peak = Math.max(peak, together);
    if (roleOf(pod, container) !== "init") running = together;
  }
  return peak;
}

/** Returns the pod's policy, or the one that applies to `container`, which may have its own. */
export function restartPolicyOf({ spec }: Pod, container?: Container): RestartPolicy {
  const policy = container?.restartPolicy ?? spec.restartPolicy;
  return policy === "Never" || policy === "OnFailure" ? policy : "Always";
}

/** Tells whether one of the container's rules, or else its policy, asks for another run after this exit code. */
export function restartsAfter(pod: Pod, container: Container, exitCode: number): boolean {
  const matches = ({ exitCodes }: RestartRule): boolean =>
    exitCodes?.operator === (exitCodes?.values?.includes(exitCode) ? "In" : "NotIn");
  // The kubelet ignores the rules of a container that has no policy of its own.
  if (container.restartPolicy && container.restartPolicyRules?.find(matches)?.action === "Restart") return true;
  const policy = restartPolicyOf(pod, container);
  return policy === "Always" || (policy === "OnFailure" && exitCode !== 0);
}

/** A pod never completes if one of its app containers restarts after a success, or if a workload replaces it then. */
export function neverCompletes(pod: Pod): boolean {
  const isReplica = pod.metadata.annotations?.[WORKLOAD_ANNOTATION] !== undefined && !isOfJob(pod);
  return isReplica || pod.spec.containers.some((container) => restartsAfter(pod, container, 0));
}

export function graceSecondsOf({ spec }: Pod): number {
  return spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS;
}

export function pullPolicyOf({ image = "", imagePullPolicy: policy }: Container): PullPolicy {
  if (policy === "Always" || policy === "IfNotPresent" || policy === "Never") return policy;
  const [name = "", digest] = image.split("@");
  const tag = /:([^:/]+)$/.exec(name)?.[1];
  return tag === "latest" || (tag === undefined && digest === undefined) ? "Always" : "IfNotPresent";
}

/** A resource that has a limit and no request is requested at its limit. */
export function requestsOf({ resources }: Container): Record<string, string> {
  return { ...resources?.limits, ...resources?.requests };
}

/** Returns the number of a port that is given by number or by name. */
export function resolvePort(containers: Container[], port: number | string): number | undefined {
  if (typeof port === "number") return port;
  const named = containers.flatMap(({ ports }) => ports ?? []).find(({ name }) => name === port);
  return named?.containerPort ?? (/^\d+$/.test(port) ? Number(port) : undefined);
}

export function isReady(status: PodStatus | undefined): boolean {
  return status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;
}

export function isFinished(status: PodStatus | undefined): boolean {
  return status?.phase === "Succeeded" || status?.phase === "Failed";
}

export function allContainerStatuses(status: PodStatus | undefined): core.ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
}

export function statusesWithEphemeral(status: PodStatus | undefined): core.ContainerStatus[] {
  return [...allContainerStatuses(status), ...(status?.ephemeralContainerStatuses ?? [])];
}

export function containerStatusNamed({ status }: Pod, name: string): core.ContainerStatus | undefined {
  return statusesWithEphemeral(status).find((one) => one.name === name);
}

/** Returns the container that a command means when it names none: the annotated one, or else the first. */
export function defaultContainerName(pod: Pod): string {
  const annotated = pod.metadata.annotations?.["kubectl.kubernetes.io/default-container"];
  return (allContainers(pod).find(({ name }) => name === annotated) ?? pod.spec.containers[0])?.name ?? "";
}
