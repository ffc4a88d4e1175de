import type { DeploymentSpec, StatefulSetSpec } from "kubernetes-types/apps/v1";
import type { JobSpec } from "kubernetes-types/batch/v1";
import type { NodeObject } from "../model/manifest";
import {
  BACKOFF_LIMIT_ANNOTATION,
  type Container,
  type Metadata,
  type ObjectName,
  type Pod,
  type PodSpec,
  WORKLOAD_ANNOTATION,
} from "../model/pod";
import { formatBytes } from "../model/quantity";
import { checkSelector, readLabelling } from "./checks/metadata";
import { checkPod, type PodTemplate } from "./checks/pod";
import { checkRange, checkText, checkUnique, DNS_LABEL, LABEL_VALUE, requireText } from "./checks/rules";
import { readClaim } from "./data";
import { ManifestError } from "./diagnostics";
import type { Field } from "./field";
import { MAX_EXPANDED_BYTES, MAX_PODS } from "./limits";
import { makePod, withoutTokens } from "./pods";

const DEFAULT_BACKOFF_LIMIT = 6;
const COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index";

/** What a file's pods have used of its limits. */
export class PodBudget {
  #pods = 0;
  #bytes = 0;

  /** Call it before making the pods. */
  spend(count: number, template: unknown, { line, path }: Field): void {
    this.#pods += count;
    this.#bytes += count * JSON.stringify(template ?? null).length;
    if (this.#pods <= MAX_PODS && this.#bytes <= MAX_EXPANDED_BYTES) return;
    const limit = this.#pods > MAX_PODS ? `${MAX_PODS} pods` : `${formatBytes(MAX_EXPANDED_BYTES)}B of pods`;
    const message = `takes the file past the limit of ${limit}. Ask for fewer`;
    throw new ManifestError({ line, field: path || undefined, message });
  }
}

export interface Workload extends ObjectName {
  kind: string;
  /** Where the name was written. */
  nameField: Field<string>;
  budget: PodBudget;
}

interface Template extends Pick<Metadata, "labels" | "annotations"> {
  spec: PodSpec;
}

type ReplicatedSpec = Pick<DeploymentSpec, "replicas" | "selector" | "template">;

function readTemplate(template: Field<PodTemplate>, claimVolumes?: string[]): Template {
  checkPod(template, claimVolumes);
  return { ...readLabelling(template.get("metadata")), spec: withoutTokens(template.get("spec")) };
}

/** The template of a workload whose pods run for ever. */
function readServiceTemplate(spec: Field<ReplicatedSpec>, kind: string, claimVolumes?: string[]): Template {
  const template = readTemplate(spec.get("template"), claimVolumes);
  const podSpec = spec.get("template").get("spec");
  checkSelector(spec.get("selector"), template.labels);
  if ((template.spec.restartPolicy ?? "Always") !== "Always") {
    podSpec.get("restartPolicy").error(`must be Always in a ${kind}. For work that ends, use a Job`);
  }
  if (template.spec.activeDeadlineSeconds !== undefined) {
    podSpec.get("activeDeadlineSeconds").error(`is not allowed in a ${kind}. For work that ends, use a Job`);
  }
  return template;
}

/** The numbers that end the pods' names. */
function ordinals(workload: Workload, count: Field<number>, template: unknown, start = 0): number[] {
  checkRange(count, 0);
  const length = Math.max(0, count.value ?? 1);
  workload.budget.spend(length, template, count);
  return Array.from({ length }, (_, index) => start + index);
}

function checkNameFits({ name, nameField }: Workload, numbers: number[], longest: number): void {
  const suffix = `-${numbers.at(-1) ?? 0}`;
  if (name.length + suffix.length <= longest) return;
  nameField.error(`leaves no room for "${suffix}" in a name of ${longest} characters. Shorten it`);
}

/** Nothing in a pod depends on how many there are, so scaling leaves the others alone. */
function podOf({ kind, name, namespace }: Workload, ordinal: number, { labels, annotations, spec }: Template): Pod {
  const metadata = {
    name: `${name}-${ordinal}`,
    namespace,
    ...(labels && { labels }),
    annotations: { ...annotations, [WORKLOAD_ANNOTATION]: `${kind.toLowerCase()}/${name}` },
  };
  return makePod(metadata, spec);
}

/** A Deployment, a ReplicaSet or a DaemonSet, which has no replicas and so gets one pod. */
export function expandReplicas(spec: Field<ReplicatedSpec>, workload: Workload): Pod[] {
  const template = readServiceTemplate(spec, workload.kind);
  const numbers = ordinals(workload, spec.get("replicas"), template);
  checkNameFits(workload, numbers, 253);
  return numbers.map((ordinal) => podOf(workload, ordinal, template));
}

export function expandStatefulSet(spec: Field<StatefulSetSpec>, workload: Workload): NodeObject[] {
  const claimFields = spec.get("volumeClaimTemplates").items();
  const claims = claimFields.map((field) => {
    const metadata = field.get("metadata");
    requireText(metadata.get("name"), DNS_LABEL);
    const name = metadata.value?.name ?? "";
    return readClaim(field, { ...readLabelling(metadata), name, namespace: workload.namespace });
  });
  checkUnique(claimFields.map((field) => field.get("metadata").get("name")));
  const claimVolumes = claims.map(({ metadata }) => metadata.name);
  const template = readServiceTemplate(spec.holding<ReplicatedSpec>(spec.value), workload.kind, claimVolumes);
  const { serviceName, replicas = 1, podManagementPolicy } = spec.value ?? {};
  checkText(spec.get("serviceName"), DNS_LABEL);
  const start = spec.get("ordinals").get("start");
  checkRange(start, 0);
  const numbers = ordinals(workload, spec.get("replicas"), [template, claims], start.value);
  checkNameFits(workload, numbers, 63);
  if (replicas > 1 && podManagementPolicy !== "Parallel") {
    spec.get("replicas").note("the pods start and stop together, as with podManagementPolicy: Parallel");
  }

  return numbers.flatMap((ordinal) => {
    const podName = `${workload.name}-${ordinal}`;
    const volumes = [
      ...claimVolumes.map((name) => ({ name, persistentVolumeClaim: { claimName: `${name}-${podName}` } })),
      ...(template.spec.volumes ?? []).filter(({ name }) => !claimVolumes.includes(name)),
    ];
    const pod = podOf(workload, ordinal, {
      ...template,
      labels: {
        ...template.labels,
        "statefulset.kubernetes.io/pod-name": podName,
        "apps.kubernetes.io/pod-index": String(ordinal),
      },
      spec: {
        ...template.spec,
        hostname: podName,
        ...(serviceName && { subdomain: serviceName }),
        ...(volumes.length > 0 && { volumes }),
      },
    });
    const own = claims.map((claim) => ({
      ...claim,
      metadata: { ...claim.metadata, name: `${claim.metadata.name}-${podName}` },
    }));
    return [...own, pod];
  });
}

export function expandJob(spec: Field<JobSpec>, workload: Workload): Pod[] {
  const written = readTemplate(spec.get("template"));
  checkJob(spec, written);
  const {
    completions,
    parallelism = 1,
    backoffLimit,
    backoffLimitPerIndex,
    completionMode,
    suspend,
  } = spec.value ?? {};
  const indexed = completionMode === "Indexed";
  // With no completions, a Job is a pool of workers that each run to their end.
  const numbers = ordinals(workload, spec.get(completions === undefined ? "parallelism" : "completions"), written);
  // The name becomes a label's value, and in an Indexed Job part of each host name.
  checkText(workload.nameField, indexed ? DNS_LABEL : LABEL_VALUE);
  if (indexed) checkNameFits(workload, numbers, 63);
  if (suspend || parallelism === 0) {
    spec.get(suspend ? "suspend" : "parallelism").note("the Job has no pods until this changes");
    return [];
  }
  if (parallelism < numbers.length) {
    const advice = `Set parallelism: ${numbers.length} to run them all at once`;
    spec.get("completions").refuse(`running a Job's pods in turn is not supported. ${advice}`);
  } else if (numbers.length > 1 && backoffLimit && backoffLimitPerIndex === undefined) {
    spec.get("backoffLimit").note("counts for each pod, not for the Job as a whole");
  }

  const deadlines = [spec.value?.activeDeadlineSeconds ?? [], written.spec.activeDeadlineSeconds ?? []].flat();
  const retries = backoffLimitPerIndex ?? backoffLimit ?? DEFAULT_BACKOFF_LIMIT;
  const template: Template = {
    labels: { "job-name": workload.name, "batch.kubernetes.io/job-name": workload.name, ...written.labels },
    annotations: { ...written.annotations, [BACKOFF_LIMIT_ANNOTATION]: String(retries) },
    spec: { ...written.spec, ...(deadlines.length > 0 && { activeDeadlineSeconds: Math.min(...deadlines) }) },
  };
  return numbers.map((index) => podOf(workload, index, indexed ? withIndex(template, workload.name, index) : template));
}

function checkJob(spec: Field<JobSpec>, template: Template): void {
  if (template.spec.restartPolicy !== "Never" && template.spec.restartPolicy !== "OnFailure") {
    spec.get("template").get("spec").get("restartPolicy").error("must be Never or OnFailure in a Job. Set one");
  }
  if (spec.get("selector").present) checkSelector(spec.get("selector"), template.labels);
  checkRange(spec.get("activeDeadlineSeconds"), 1, 2 ** 31 - 1);
  checkRange(spec.get("backoffLimit"), 0);
  checkRange(spec.get("backoffLimitPerIndex"), 0);
  const { completionMode, completions, parallelism, backoffLimitPerIndex } = spec.value ?? {};
  if (completions !== undefined) checkRange(spec.get("parallelism"), 0);
  if (completionMode === "Indexed" && completions === undefined && parallelism !== undefined) {
    spec.get("completions").error("is required with completionMode: Indexed. Add it");
  }
  if (completionMode !== "Indexed" && backoffLimitPerIndex !== undefined) {
    spec.get("backoffLimitPerIndex").error("needs completionMode: Indexed. Set that, or use backoffLimit");
  }
}

/** An Indexed Job's pod learns its number in the same four ways as on a cluster. */
function withIndex({ labels, annotations, spec }: Template, jobName: string, index: number): Template {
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
