import type { NodeSelector, NodeSelectorRequirement } from "kubernetes-types/core/v1";

export interface NodeTraits {
  name: string;
  labels: Record<string, string>;
}

export function selects({ nodeSelectorTerms }: NodeSelector, { name, labels }: NodeTraits): boolean {
  return nodeSelectorTerms.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.length + matchFields.length > 0 &&
      matchExpressions.every((rule) => meets(rule, Object.hasOwn(labels, rule.key) ? labels[rule.key] : undefined)) &&
      matchFields.every((rule) => meets(rule, name)),
  );
}

function meets({ operator, values = [] }: NodeSelectorRequirement, value: string | undefined): boolean {
  if (value === undefined) return operator === "NotIn" || operator === "DoesNotExist";
  if (operator === "In" || operator === "NotIn") return values.includes(value) === (operator === "In");
  if (operator === "Gt") return /^-?\d+$/.test(value) && Number(value) > Number(values[0]);
  if (operator === "Lt") return /^-?\d+$/.test(value) && Number(value) < Number(values[0]);
  return operator === "Exists";
}
