import type { JobSpec, PodFailurePolicyRule, SuccessPolicyRule } from "kubernetes-types/batch/v1";
import { checkOneOf, checkRange } from "./checks/rules";
import { quoted } from "./diagnostics";
import type { Field } from "./field";

/** parseIndexes reads a list such as `0,2-4` as ranges. It returns nothing unless they are valid and ascending. */
export function parseIndexes(text: string): [first: number, last: number][] | undefined {
  const ranges: [number, number][] = [];
  for (const part of text.split(",")) {
    const [match, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(part) ?? [];
    if (!match || Number(first) > Number(last) || Number(first) <= (ranges.at(-1)?.[1] ?? -1)) return undefined;
    ranges.push([Number(first), Number(last)]);
  }
  return ranges;
}

/** checkJobPolicies checks a Job's `podFailurePolicy` and `successPolicy`. */
export function checkJobPolicies(spec: Field<JobSpec>): void {
  const job = spec.value;
  if (!job) return;
  const [failure, success] = [spec.get("podFailurePolicy"), spec.get("successPolicy")];
  if (failure.present && job.template?.spec?.restartPolicy !== "Never")
    failure.error("needs restartPolicy: Never in the pods' template. Set that");
  for (const rule of failure.get("rules").items()) checkFailureRule(rule, job);
  if (success.present && job.completionMode !== "Indexed") success.error("needs completionMode: Indexed. Set that");
  for (const rule of success.get("rules").items()) checkSuccessRule(rule, job.completions ?? 1);
}

function checkFailureRule(rule: Field<PodFailurePolicyRule>, { template, backoffLimitPerIndex }: JobSpec): void {
  checkOneOf(rule, ["onExitCodes", "onPodConditions"]);
  if (rule.value?.action === "FailIndex" && backoffLimitPerIndex === undefined)
    rule.get("action").error("FailIndex needs backoffLimitPerIndex. Add that, or use FailJob");
  const exits = rule.get("onExitCodes");
  const { containerName, operator, values } = exits.value ?? {};
  const containers = [...(template?.spec?.initContainers ?? []), ...(template?.spec?.containers ?? [])];
  if (containerName !== undefined && !containers.some(({ name }) => name === containerName))
    exits
      .get("containerName")
      .error(`${quoted(containerName)} is no container of the template. Name one, or remove it`);
  if (values?.length === 0) exits.get("values").error("is empty. Add an exit code");
  if (operator === "In" && values?.includes(0))
    exits.get("values").error("cannot have 0, which is a success. Remove it");
  for (const pattern of rule.get("onPodConditions").items()) {
    if (!["True", "False", "Unknown"].includes(pattern.value?.status ?? "True"))
      pattern.get("status").error('must be "True", "False" or "Unknown"');
  }
}

function checkSuccessRule(rule: Field<SuccessPolicyRule>, completions: number): void {
  const [indexes, count] = [rule.get("succeededIndexes"), rule.get("succeededCount")];
  if (!indexes.present && !count.present) rule.error("needs succeededIndexes or succeededCount. Add one");
  const ranges = parseIndexes(indexes.value ?? `0-${Math.max(0, completions - 1)}`);
  if (!ranges || (indexes.present && ranges.some(([, last]) => last >= completions))) {
    indexes.error(`must list indexes below ${completions} in ascending order, as in "0,2-3"`);
    return;
  }
  const named = ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
  checkRange(count, 1, named);
}
