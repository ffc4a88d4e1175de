import type { Claim, Declaration, HelmHook, NodeObject } from "../model/manifest";
import { BACKOFF_LIMIT_ANNOTATION, type Container, fullName, type Pod } from "../model/pod";
import type { StoredManifest } from "../model/store";
import {
  isWorkloadKind,
  type JobSpec,
  type JobTemplate,
  type PodTemplate,
  type ReplicatedSpec,
  type RollingUpdate,
  type Workload,
  type WorkloadState,
} from "../model/workload";

// Formats 1 and 2 stored a workload as the pods and claims that it stood for, and a synced one has no file to read
// again. This file rebuilds a template that makes the same pods, so their UIDs stay.

type OldDeclaration = Declaration & { objects?: (NodeObject & { recovered?: boolean; hook?: HelmHook })[] };
/** Format 2 had these fields side by side in a workload's spec. */
type OldRollout = Omit<ReplicatedSpec, "strategy"> & RollingUpdate & { strategy?: string };
type OldJobTemplate = JobTemplate & { template?: PodTemplate["metadata"] & Pick<PodTemplate, "spec"> };

const NO_TEMPLATE: PodTemplate = { spec: { containers: [] } };

export function migrateManifest(
  manifest: StoredManifest,
  stateOf: (key: string) => WorkloadState | undefined,
): StoredManifest {
  const owns = new Set(manifest.owns);
  const declarations = manifest.declarations.flatMap(
    ({ objects, ...declaration }: OldDeclaration): Declaration | [] => {
      if (!objects) return declaration;
      const { kind } = declaration;
      const stored = objects.find((object) => object.kind === kind);
      if (!isWorkloadKind(kind)) return { ...declaration, object: stored };
      const hook = stored?.hook;
      const job = hook && stateOf(`Job/${fullName(declaration)}`)?.job;
      // Format 2 stored a hook while it still waited for an earlier one. Now a hook is stored only when its turn comes.
      if (job && job.startedAt === undefined && !job.result) return [];
      const pods = objects.filter((object) => object.kind === "Pod");
      if (!stored && pods.some(({ metadata }) => owns.has(`Pod/${fullName(metadata)}`)))
        owns.add(`${kind}/${fullName(declaration)}`);
      const claims = objects.filter((object) => object.kind === "PersistentVolumeClaim");
      const { metadata, spec, recovered } = (stored ?? formatOneWorkload(declaration, pods)) as Workload & {
        recovered?: boolean;
      };
      const object = withTemplate({ kind, metadata, spec } as Workload, pods, claims);
      return { ...declaration, object, hook, recoveredFrom: recovered ? 1 : 2 };
    },
  );
  return { ...manifest, declarations, owns: [...owns].sort() };
}

/** Format 2 kept a CronJob's pod template beside the Job's spec, in the CronJob and in each of its runs. */
export function migrateJobTemplate({ template, ...jobTemplate }: OldJobTemplate): JobTemplate {
  if (!template) return jobTemplate;
  const { spec, ...metadata } = template;
  return { spec: { ...jobTemplate.spec, template: { metadata, spec } } };
}

/** Format 1 stored no settings. The workload goes on as it did: its pods run all at once, each with its own limit. */
function formatOneWorkload({ kind, namespace, name }: Declaration, pods: Pod[]) {
  const limit = Number(pods[0]?.metadata.annotations?.[BACKOFF_LIMIT_ANNOTATION] ?? 0);
  const job = {
    completions: pods.length,
    parallelism: pods.length,
    activeDeadlineSeconds: pods[0]?.spec.activeDeadlineSeconds,
    [pods.length > 1 ? "backoffLimitPerIndex" : "backoffLimit"]: limit,
    completionMode: pods[0]?.metadata.annotations?.["batch.kubernetes.io/job-completion-index"] && "Indexed",
  };
  const spec = kind === "Job" ? job : kind === "StatefulSet" ? { podManagementPolicy: "Parallel" } : {};
  return { kind, metadata: { namespace, name }, spec, recovered: true };
}

function withTemplate(workload: Workload, pods: Pod[], claims: Claim[]): Workload {
  if (workload.kind === "CronJob")
    return { ...workload, spec: { ...workload.spec, jobTemplate: migrateJobTemplate(workload.spec.jobTemplate) } };
  const [first] = pods;
  const { labels, annotations } = first?.metadata ?? {};
  const template = first ? { metadata: { labels, annotations }, spec: first.spec } : NO_TEMPLATE;
  if (workload.kind === "Job")
    return { ...workload, spec: withoutIndex(withoutDeadline({ ...workload.spec, template })) };
  const { strategy: type, maxSurge, maxUnavailable, partition, ...rest } = workload.spec as OldRollout;
  const strategy = { type, rollingUpdate: { maxSurge, maxUnavailable, partition } };
  const spec = {
    ...rest,
    [workload.kind === "Deployment" ? "strategy" : "updateStrategy"]: strategy,
    template,
    replicas: pods.length,
    ...(workload.kind === "StatefulSet" && first && statefulFields(first, pods[1], claims)),
  };
  return { ...workload, spec };
}

/** A stored pod has its Job's deadline, unless its own was earlier. */
function withoutDeadline(job: JobSpec): JobSpec {
  const { activeDeadlineSeconds, ...spec } = job.template.spec;
  return activeDeadlineSeconds === job.activeDeadlineSeconds ? { ...job, template: { ...job.template, spec } } : job;
}

/** Takes away the variable that the first pod of an Indexed Job was given, so that each pod gets its own. */
function withoutIndex(job: JobSpec): JobSpec {
  if (job.completionMode !== "Indexed") return job;
  const strip = (container: Container): Container =>
    Bun.deepEquals(container.env?.at(-1), { name: "JOB_COMPLETION_INDEX", value: "0" })
      ? { ...container, env: container.env?.slice(0, -1) }
      : container;
  const { spec } = job.template;
  const containers = { containers: spec.containers.map(strip), initContainers: spec.initContainers?.map(strip) };
  return { ...job, template: { ...job.template, spec: { ...spec, ...containers } } };
}

/** Finds a StatefulSet's claim templates. Their volumes come first in a pod, and name a claim after that pod. */
function statefulFields(first: Pod, second: Pod | undefined, claims: Claim[]): Partial<ReplicatedSpec> {
  const { name: podName, namespace } = first.metadata;
  const volumes = first.spec.volumes ?? [];
  const claimOf = (volume: string): Claim | undefined =>
    claims.find(({ metadata }) => [first, second].some((pod) => metadata.name === `${volume}-${pod?.metadata.name}`));
  // A claim that the file also wrote out was not stored here. Its volume still differs from one pod to the next.
  const last = volumes.findLastIndex(
    (volume, index) => claimOf(volume.name) || (second && !Bun.deepEquals(volume, second.spec.volumes?.[index])),
  );
  const volumeClaimTemplates = volumes
    .slice(0, last + 1)
    .map(({ name }) => ({ ...claimOf(name), metadata: { ...claimOf(name)?.metadata, namespace, name } }));
  return { ordinals: { start: Number(podName.split("-").at(-1)) }, volumeClaimTemplates };
}
