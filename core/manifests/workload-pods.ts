import type { NodeObject } from "../model/manifest";
import { BACKOFF_LIMIT_ANNOTATION, type Container, type ObjectName, type Pod, WORKLOAD_ANNOTATION } from "../model/pod";
import { type JobSpec, type JobTemplate, type PodTemplate, workloadLabel } from "../model/workload";
import { makePod } from "./pods";

// A pod's UID is a digest of what these functions make, so any change to that would restart every workload.

export const DEFAULT_BACKOFF_LIMIT = 6;
const COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index";

interface Owner {
  kind: string;
  metadata: ObjectName;
}

/** Nothing in a pod depends on how many there are, so scaling leaves the others alone. */
export function podOf(owner: Owner, name: string, { labels, annotations, spec }: PodTemplate): Pod {
  const metadata = {
    name,
    namespace: owner.metadata.namespace,
    ...(labels && { labels }),
    annotations: { ...annotations, [WORKLOAD_ANNOTATION]: workloadLabel(owner) },
  };
  return makePod(metadata, spec);
}

/** Another replica of the same version. */
export function replicaOf({ metadata: { uid: _, ...metadata }, spec }: Pod, name: string): Pod {
  return makePod({ ...metadata, name }, spec);
}

/** With no completions, a Job is a pool of workers that each run to their end. */
function podCountOf({ completions, parallelism = 1 }: JobSpec): number {
  return Math.max(0, completions ?? parallelism);
}

/** One for each index. `name` is the Job's, which for a CronJob is that of one run. */
export function jobPods(owner: Owner, name: string, { spec, template: written }: JobTemplate): Pod[] {
  const deadlines = [spec.activeDeadlineSeconds ?? [], written.spec.activeDeadlineSeconds ?? []].flat();
  const retries = spec.backoffLimitPerIndex ?? spec.backoffLimit ?? DEFAULT_BACKOFF_LIMIT;
  const template: PodTemplate = {
    labels: { "job-name": name, "batch.kubernetes.io/job-name": name, ...written.labels },
    annotations: { ...written.annotations, [BACKOFF_LIMIT_ANNOTATION]: String(retries) },
    spec: { ...written.spec, ...(deadlines.length > 0 && { activeDeadlineSeconds: Math.min(...deadlines) }) },
  };
  return Array.from({ length: podCountOf(spec) }, (_, index) =>
    podOf(owner, `${name}-${index}`, spec.completionMode === "Indexed" ? withIndex(template, name, index) : template),
  );
}

/** A pod, or one like those of a CronJob's runs: to check it, or to see what it uses. */
export function podsIn(object: NodeObject): Pod[] {
  if (object.kind === "CronJob") return [podOf(object, object.metadata.name, object.spec.jobTemplate.template)];
  return object.kind === "Pod" ? [object] : [];
}

/** An Indexed Job's pod learns its number in the same four ways as on a cluster. */
function withIndex({ labels, annotations, spec }: PodTemplate, jobName: string, index: number): PodTemplate {
  const variable = { name: "JOB_COMPLETION_INDEX", value: String(index) };
  const tell = (container: Container): Container =>
    container.env?.some(({ name }) => name === variable.name)
      ? container
      : { ...container, env: [...(container.env ?? []), variable] };
  return {
    labels: { ...labels, [COMPLETION_INDEX]: variable.value },
    annotations: { ...annotations, [COMPLETION_INDEX]: variable.value },
    spec: {
      ...spec,
      hostname: `${jobName}-${index}`,
      containers: spec.containers.map(tell),
      ...(spec.initContainers && { initContainers: spec.initContainers.map(tell) }),
    },
  };
}
