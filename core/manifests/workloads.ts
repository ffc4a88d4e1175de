import type { StatefulSetSpec } from "kubernetes-types/apps/v1";
import type { Metadata } from "../model/pod";
import type { ClaimTemplate, PodTemplate, ReplicatedSpec, ReplicatedWorkload } from "../model/workload";
import { checkSelector, readLabelling } from "./checks/metadata";
import { checkPod, type PodTemplate as WrittenTemplate } from "./checks/pod";
import { checkRange, checkText, checkUnique, DNS_LABEL, requireText } from "./checks/rules";
import { readClaim } from "./data";
import type { Field } from "./field";
import type { PodBudget } from "./pod-budget";
import { withoutTokens } from "./pods";
import { checkRollout } from "./rollout";

const RETENTION = { test: (text: string) => text === "Retain" || text === "Delete", wanted: "Retain or Delete" };

export interface WorkloadContext {
  metadata: Metadata;
  /** Where the name was written. */
  nameField: Field<string>;
  budget: PodBudget;
}

/** The spec as the schema lets it through, before its templates are checked. */
type Written = Omit<ReplicatedSpec, "template" | "volumeClaimTemplates"> &
  Pick<StatefulSetSpec, "template" | "volumeClaimTemplates">;

export function readTemplate(template: Field<WrittenTemplate>, claimVolumes?: string[]): PodTemplate {
  checkPod(template, claimVolumes);
  return { metadata: readLabelling(template.get("metadata")), spec: withoutTokens(template.get("spec")) };
}

/** Counts a workload's pods against the file's limits, and returns their number. */
export function countPods({ budget }: WorkloadContext, count: Field<number>, template: unknown): number {
  checkRange(count, 0);
  const length = Math.max(0, count.value ?? 1);
  budget.spend(length, template, count);
  return length;
}

export function checkNameFits({ metadata, nameField }: WorkloadContext, lastOrdinal: number, longest: number): void {
  const suffix = `-${Math.max(0, lastOrdinal)}`;
  if (metadata.name.length + suffix.length <= longest) return;
  nameField.error(`leaves no room for "${suffix}" in a name of ${longest} characters. Shorten it`);
}

/** Reads a Deployment, a ReplicaSet, a DaemonSet or a StatefulSet. */
export function readReplicated(
  kind: ReplicatedWorkload["kind"],
  spec: Field<Written>,
  context: WorkloadContext,
): ReplicatedWorkload {
  const claims = readClaimTemplates(spec, context.metadata.namespace);
  const template = readTemplate(
    spec.get("template"),
    claims.map(({ metadata }) => metadata.name),
  );
  checkSelector(spec.get("selector"), template.metadata?.labels);
  checkRunsForEver(spec.get("template"), kind);
  checkText(spec.get("serviceName"), DNS_LABEL);
  const start = spec.get("ordinals").get("start");
  checkRange(start, 0);
  const count = countPods(context, spec.get("replicas"), [template, claims]);
  checkNameFits(context, (start.value ?? 0) + count - 1, kind === "StatefulSet" ? 63 : 253);
  checkRollout(spec, kind);
  for (const when of ["whenDeleted", "whenScaled"] as const)
    checkText(spec.get("persistentVolumeClaimRetentionPolicy").get(when), RETENTION);
  const volumeClaimTemplates = claims.length > 0 ? claims : undefined;
  return { kind, metadata: context.metadata, spec: { ...spec.value, template, volumeClaimTemplates } };
}

function readClaimTemplates(spec: Field<Written>, namespace: string): ClaimTemplate[] {
  const fields = spec.get("volumeClaimTemplates").items();
  const claims = fields.map((field) => {
    const metadata = field.get("metadata");
    requireText(metadata.get("name"), DNS_LABEL);
    return readClaim(field, { ...readLabelling(metadata), name: metadata.value?.name ?? "", namespace });
  });
  checkUnique(fields.map((field) => field.get("metadata").get("name")));
  return claims;
}

function checkRunsForEver(template: Field<WrittenTemplate>, kind: string): void {
  const spec = template.get("spec");
  if ((spec.value?.restartPolicy ?? "Always") !== "Always")
    spec.get("restartPolicy").error(`must be Always in a ${kind}. For work that ends, use a Job`);
  if (spec.value?.activeDeadlineSeconds !== undefined)
    spec.get("activeDeadlineSeconds").error(`is not allowed in a ${kind}. For work that ends, use a Job`);
}
