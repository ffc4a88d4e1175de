import type { PodFailurePolicyRule } from "kubernetes-types/batch/v1";
import { parseIndexes } from "../manifests/job-policies";
import { allContainers } from "../model/pod";
import { containerRecord, type PodRecord } from "../model/record";
import type { JobSpec } from "../model/workload";

/** A Verdict says what a failed pod means for its Job. */
export interface Verdict {
  /** This is `Count`, `Ignore`, `FailIndex` or `FailJob`. */
  action: string;
  message?: string;
}

/** judgeFailure applies the first rule of `podFailurePolicy` that matches a failed pod. With none, the failure counts. */
export function judgeFailure({ podFailurePolicy }: JobSpec, record: PodRecord): Verdict {
  for (const [index, rule] of (podFailurePolicy?.rules ?? []).entries()) {
    const cause = matchingExit(rule, record) ?? matchingCondition(rule, record);
    if (!cause) continue;
    const message = `pod ${record.pod.metadata.name} ${cause}, which matches podFailurePolicy.rules[${index}]`;
    return { action: rule.action, message };
  }
  return { action: "Count" };
}

/** Code 0 matches no rule, not even under NotIn. */
function matchingExit({ onExitCodes }: PodFailurePolicyRule, record: PodRecord): string | undefined {
  if (!onExitCodes) return undefined;
  const { containerName, operator, values } = onExitCodes;
  for (const { name } of allContainers(record.pod)) {
    const code = containerRecord(record, name).current?.exit?.code;
    if (!code || name !== (containerName ?? name)) continue;
    if (values.includes(code) === (operator === "In")) return `ended with code ${code} in container ${name}`;
  }
  return undefined;
}

function matchingCondition({ onPodConditions = [] }: PodFailurePolicyRule, record: PodRecord): string | undefined {
  const found = onPodConditions.find(({ type, status = "True" }) =>
    record.status?.conditions?.some((condition) => condition.type === type && condition.status === status),
  );
  return found && `has the condition ${found.type}`;
}

/** meetsSuccessPolicy tells whether the indexes that have succeeded satisfy any rule of `successPolicy`. */
export function meetsSuccessPolicy({ successPolicy }: JobSpec, succeeded: Set<number>): boolean {
  return (successPolicy?.rules ?? []).some(({ succeededIndexes, succeededCount }) => {
    if (succeededIndexes === undefined) return succeeded.size >= (succeededCount ?? Number.POSITIVE_INFINITY);
    const ranges = parseIndexes(succeededIndexes) ?? [];
    const named = ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
    const done = [...succeeded].filter((index) => ranges.some(([first, last]) => index >= first && index <= last));
    return done.length >= (succeededCount ?? named);
  });
}
