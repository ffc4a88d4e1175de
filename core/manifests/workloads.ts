import type { DaemonSetSpec, DeploymentSpec, StatefulSetSpec } from "kubernetes-types/apps/v1";
import type { NodeObject } from "../model/manifest";
import type { Metadata } from "../model/pod";
import type { PodTemplate, ReplicatedWorkload } from "../model/workload";
import { checkSelector, readLabelling } from "./checks/metadata";
import { checkPod, type PodTemplate as WrittenTemplate } from "./checks/pod";
import { checkRange, checkText, checkUnique, DNS_LABEL, requireText } from "./checks/rules";
import { readClaim } from "./data";
import type { Field } from "./field";
import type { PodBudget } from "./pod-budget";
import { withoutTokens } from "./pods";
import { readRollout } from "./rollout";
import { podOf } from "./workload-pods";

export interface WorkloadContext {
  kind: string;
  metadata: Metadata;
  /** Where the name was written. */
  nameField: Field<string>;
  budget: PodBudget;
}

type ReplicatedSpec = Pick<DeploymentSpec, "replicas" | "selector" | "template">;

export function readTemplate(template: Field<WrittenTemplate>, claimVolumes?: string[]): PodTemplate {
  checkPod(template, claimVolumes);
  return { ...readLabelling(template.get("metadata")), spec: withoutTokens(template.get("spec")) };
}

/** The template of a workload whose pods run for ever. */
function readReplicatedTemplate(spec: Field<ReplicatedSpec>, kind: string, claimVolumes?: string[]): PodTemplate {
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
export function ordinals(workload: WorkloadContext, count: Field<number>, template: unknown, start = 0): number[] {
  checkRange(count, 0);
  const length = Math.max(0, count.value ?? 1);
  workload.budget.spend(length, template, count);
  return Array.from({ length }, (_, index) => start + index);
}

export function checkNameFits(
  { metadata: { name }, nameField }: WorkloadContext,
  numbers: number[],
  longest: number,
): void {
  const suffix = `-${numbers.at(-1) ?? 0}`;
  if (name.length + suffix.length <= longest) return;
  nameField.error(`leaves no room for "${suffix}" in a name of ${longest} characters. Shorten it`);
}

/** A Deployment, a ReplicaSet or a DaemonSet, which has no replicas and so gets one pod. */
export function expandReplicas(
  spec: Field<DeploymentSpec & DaemonSetSpec>,
  workload: WorkloadContext & Pick<ReplicatedWorkload, "kind">,
): NodeObject[] {
  const { kind, metadata } = workload;
  const template = readReplicatedTemplate(spec.holding<ReplicatedSpec>(spec.value), kind);
  const numbers = ordinals(workload, spec.get("replicas"), template);
  checkNameFits(workload, numbers, 253);
  const pods = numbers.map((ordinal) => podOf(workload, `${metadata.name}-${ordinal}`, template));
  return [{ kind, metadata, spec: readRollout(spec, kind) }, ...pods];
}

export function expandStatefulSet(spec: Field<StatefulSetSpec>, workload: WorkloadContext): NodeObject[] {
  const claimFields = spec.get("volumeClaimTemplates").items();
  const claims = claimFields.map((field) => {
    const metadata = field.get("metadata");
    requireText(metadata.get("name"), DNS_LABEL);
    const name = metadata.value?.name ?? "";
    return readClaim(field, { ...readLabelling(metadata), name, namespace: workload.metadata.namespace });
  });
  checkUnique(claimFields.map((field) => field.get("metadata").get("name")));
  const claimVolumes = claims.map(({ metadata }) => metadata.name);
  const template = readReplicatedTemplate(spec.holding<ReplicatedSpec>(spec.value), workload.kind, claimVolumes);
  const { serviceName } = spec.value ?? {};
  checkText(spec.get("serviceName"), DNS_LABEL);
  const start = spec.get("ordinals").get("start");
  checkRange(start, 0);
  const numbers = ordinals(workload, spec.get("replicas"), [template, claims], start.value);
  checkNameFits(workload, numbers, 63);
  const rollout = readRollout(spec, "StatefulSet");

  const objects = numbers.flatMap((ordinal) => {
    const podName = `${workload.metadata.name}-${ordinal}`;
    const volumes = [
      ...claimVolumes.map((name) => ({ name, persistentVolumeClaim: { claimName: `${name}-${podName}` } })),
      ...(template.spec.volumes ?? []).filter(({ name }) => !claimVolumes.includes(name)),
    ];
    const pod = podOf(workload, podName, {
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
  return [{ kind: "StatefulSet", metadata: workload.metadata, spec: rollout }, ...objects];
}
