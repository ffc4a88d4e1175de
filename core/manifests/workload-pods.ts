import type { Claim, NodeObject } from "../model/manifest";
import { BACKOFF_LIMIT_ANNOTATION, type Container, type Metadata, type Pod, WORKLOAD_ANNOTATION } from "../model/pod";
import {
  type CronJob,
  isWorkload,
  type JobLimits,
  type JobSpec,
  type PodTemplate,
  type ReplicatedWorkload,
  type Workload,
  workloadLabel,
} from "../model/workload";
import { makePod } from "./pods";

// A pod's UID is a digest of what these functions make, so any change to that would restart every workload.

export const DEFAULT_BACKOFF_LIMIT = 6;
const HOOK_RUN_ANNOTATION = "podwright.io/hook-run";
const COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index";
export const POD_NAME_LABEL = "statefulset.kubernetes.io/pod-name";
export const POD_INDEX_LABEL = "apps.kubernetes.io/pod-index";

/** The numbers that end the names of a workload's pods. A CronJob has pods only through its runs. */
export function ordinalsOf(workload: Workload): number[] {
  if (workload.kind === "CronJob") return [];
  const length = workload.kind === "Job" ? podCountOf(workload.spec) : (workload.spec.replicas ?? 1);
  return Array.from({ length }, (_, index) => firstOrdinalOf(workload) + index);
}

function firstOrdinalOf(workload: Workload): number {
  return (workload.kind === "StatefulSet" && workload.spec.ordinals?.start) || 0;
}

/** A Job with no `completions` is a pool of workers that each run to their end. */
function podCountOf({ completions, parallelism = 1 }: JobSpec): number {
  return completions ?? parallelism;
}

/** Makes the pods that a workload's manifest asks for, named `PREFIX-0`, `PREFIX-1` and so on. */
export function podsOf(workload: Workload, prefix = workload.metadata.name): Pod[] {
  return ordinalsOf(workload).map((ordinal) => podAt(workload, prefix, ordinal));
}

/**
 * Makes the first pod of a workload's template, also if the workload has no replicas. That pod stands for the template
 * in checks, and its UID is the workload's revision.
 */
export function templatePodOf(workload: Workload, prefix = workload.metadata.name): Pod {
  return podAt(workload, prefix, firstOrdinalOf(workload));
}

/** Returns a Pod itself, or the pod that stands for a workload's template. Other objects have none. */
export function podOrTemplateOf(object: NodeObject | undefined): Pod | undefined {
  if (object?.kind === "Pod") return object;
  return object && isWorkload(object) ? templatePodOf(object) : undefined;
}

/** Makes the pods of one run of a CronJob. */
export function podsOfRun(cronJob: CronJob, runName: string, spec: JobSpec): Pod[] {
  return Array.from({ length: podCountOf(spec) }, (_, index) =>
    withLimitsInUid(podOf(cronJob, `${runName}-${index}`, jobTemplate(runName, spec, index)), limitsOf(spec)),
  );
}

/** Makes the claims `TEMPLATE-NAME-N` that a StatefulSet's `volumeClaimTemplates` stand for. */
export function templateClaimsOf(workload: Workload): Claim[] {
  const templates = (workload.kind === "StatefulSet" && workload.spec.volumeClaimTemplates) || [];
  return ordinalsOf(workload).flatMap((ordinal) =>
    templates.map((claim): Claim => {
      const name = `${claim.metadata.name}-${workload.metadata.name}-${ordinal}`;
      return { ...claim, kind: "PersistentVolumeClaim", metadata: { ...claim.metadata, name } };
    }),
  );
}

/** Names the claims that a StatefulSet's replica has from its templates. */
export function claimNamesOf({ metadata, spec }: ReplicatedWorkload, ordinal: number): string[] {
  return (spec.volumeClaimTemplates ?? []).map((claim) => `${claim.metadata.name}-${metadata.name}-${ordinal}`);
}

/** Writes a Helm hook's `run` into its pods. They get new UIDs from that, so an unchanged hook runs again. */
export function withRun(object: NodeObject, run: number | undefined): NodeObject {
  if (run === undefined) return object;
  const stamp = (annotations: Metadata["annotations"]) => ({ ...annotations, [HOOK_RUN_ANNOTATION]: String(run) });
  if (object.kind === "Pod") {
    const { uid: _, ...metadata } = object.metadata;
    return makePod({ ...metadata, annotations: stamp(metadata.annotations) }, object.spec);
  }
  if (object.kind !== "Job") return object;
  const { metadata, spec } = object.spec.template;
  const template = { metadata: { ...metadata, annotations: stamp(metadata?.annotations) }, spec };
  return { ...object, spec: { ...object.spec, template } };
}

/** Makes another replica of the same version. */
export function replicaOf({ metadata: { uid: _, ...metadata }, spec }: Pod, name: string): Pod {
  const { ephemeralContainers: _debuggers, ...written } = spec;
  return makePod({ ...metadata, name }, written);
}

/** Makes the pod that a StatefulSet has under `name`, in the version of `model`. */
export function statefulReplicaOf(workload: ReplicatedWorkload, model: Pod, name: string, ordinal: number): Pod {
  const template = replicaOf(model, name);
  const spec = { ...workload.spec, template, serviceName: model.spec.subdomain };
  return podOf(workload, name, statefulTemplate({ ...workload, spec }, ordinal));
}

export function limitsOf({ backoffLimit, backoffLimitPerIndex, activeDeadlineSeconds }: JobSpec): JobLimits {
  const retries = backoffLimitPerIndex ?? backoffLimit ?? DEFAULT_BACKOFF_LIMIT;
  return { retries, deadlineSeconds: activeDeadlineSeconds };
}

/**
 * withLimitsInUid gives a Job's pod the UID that it would have with the Job's limits written into it. Stored pods have
 * such UIDs. The pod itself stays as it is, because only the controller applies those limits.
 */
export function withLimitsInUid(pod: Pod, { retries, deadlineSeconds }: JobLimits): Pod {
  const { uid: _, ...metadata } = pod.metadata;
  const deadlines = [deadlineSeconds ?? [], pod.spec.activeDeadlineSeconds ?? []].flat();
  const { uid } = makePod(
    { ...metadata, annotations: { ...metadata.annotations, [BACKOFF_LIMIT_ANNOTATION]: String(retries) } },
    { ...pod.spec, ...(deadlines.length > 0 && { activeDeadlineSeconds: Math.min(...deadlines) }) },
  ).metadata;
  return { ...pod, metadata: { ...metadata, uid } };
}

function podAt(workload: Workload, prefix: string, ordinal: number): Pod {
  const name = `${prefix}-${ordinal}`;
  switch (workload.kind) {
    case "CronJob":
      return podOf(workload, prefix, workload.spec.jobTemplate.spec.template);
    case "Job": {
      const { metadata, spec } = workload;
      return withLimitsInUid(podOf(workload, name, jobTemplate(metadata.name, spec, ordinal)), limitsOf(spec));
    }
    case "StatefulSet":
      return podOf(workload, name, statefulTemplate(workload, ordinal));
    default:
      return podOf(workload, name, workload.spec.template);
  }
}

/** Nothing in a pod depends on how many there are, so scaling leaves the others alone. */
function podOf(owner: Workload, name: string, { metadata: { labels, annotations } = {}, spec }: PodTemplate): Pod {
  const metadata = {
    name,
    namespace: owner.metadata.namespace,
    ...(labels && { labels }),
    annotations: { ...annotations, [WORKLOAD_ANNOTATION]: workloadLabel(owner) },
  };
  return makePod(metadata, spec);
}

/** Gives a StatefulSet's pod its own host name, labels and claims. */
function statefulTemplate({ metadata, spec }: ReplicatedWorkload, ordinal: number): PodTemplate {
  const { template, serviceName, volumeClaimTemplates = [] } = spec;
  const hostname = `${metadata.name}-${ordinal}`;
  const claimVolumes = volumeClaimTemplates.map((claim) => claim.metadata.name);
  const volumes = [
    ...claimVolumes.map((name) => ({ name, persistentVolumeClaim: { claimName: `${name}-${hostname}` } })),
    ...(template.spec.volumes ?? []).filter(({ name }) => !claimVolumes.includes(name)),
  ];
  const ownLabels = { [POD_NAME_LABEL]: hostname, [POD_INDEX_LABEL]: String(ordinal) };
  return {
    metadata: { ...template.metadata, labels: { ...template.metadata?.labels, ...ownLabels } },
    spec: {
      ...template.spec,
      hostname,
      ...(serviceName && { subdomain: serviceName }),
      ...(volumes.length > 0 && { volumes }),
    },
  };
}

/** Gives a Job's pod its labels. `jobName` is, for a CronJob, the name of one run. */
function jobTemplate(jobName: string, spec: JobSpec, index: number): PodTemplate {
  const { [BACKOFF_LIMIT_ANNOTATION]: _, ...annotations } = spec.template.metadata?.annotations ?? {};
  const labels = { "job-name": jobName, "batch.kubernetes.io/job-name": jobName, ...spec.template.metadata?.labels };
  const template = { metadata: { labels, annotations }, spec: spec.template.spec };
  return spec.completionMode === "Indexed" ? withIndex(template, jobName, index) : template;
}

/** An Indexed Job's pod learns its number in the same four ways as on a cluster. */
function withIndex({ metadata, spec }: PodTemplate, jobName: string, index: number): PodTemplate {
  const variable = { name: "JOB_COMPLETION_INDEX", value: String(index) };
  const tell = (container: Container): Container =>
    container.env?.some(({ name }) => name === variable.name)
      ? container
      : { ...container, env: [...(container.env ?? []), variable] };
  return {
    metadata: {
      labels: { ...metadata?.labels, [COMPLETION_INDEX]: variable.value },
      annotations: { ...metadata?.annotations, [COMPLETION_INDEX]: variable.value },
    },
    spec: {
      ...spec,
      hostname: `${jobName}-${index}`,
      containers: spec.containers.map(tell),
      ...(spec.initContainers && { initContainers: spec.initContainers.map(tell) }),
    },
  };
}
