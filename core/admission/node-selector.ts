import type { NodeSelector, NodeSelectorRequirement } from "kubernetes-types/core/v1";
import type { LabelSelector } from "kubernetes-types/meta/v1";

export interface NodeTraits {
  name: string;
  labels: Record<string, string>;
}

export function selects({ nodeSelectorTerms }: NodeSelector, { name, labels }: NodeTraits): boolean {
  return nodeSelectorTerms.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.length + matchFields.length > 0 &&
      matchesLabels({ matchExpressions }, labels) &&
      matchFields.every((rule) => meets(rule, name)),
  );
}

export function matchesLabels(
  { matchLabels = {}, matchExpressions = [] }: LabelSelector,
  labels: NodeTraits["labels"],
): boolean {
  const labelOf = (key: string): string | undefined => (Object.hasOwn(labels, key) ? labels[key] : undefined);
  return (
    Object.entries(matchLabels).every(([key, value]) => labelOf(key) === value) &&
    matchExpressions.every((rule) => meets(rule, labelOf(rule.key)))
  );
}

function meets({ operator, values = [] }: NodeSelectorRequirement, value: string | undefined): boolean {
  if (value === undefined) return operator === "NotIn" || operator === "DoesNotExist";
  if (operator === "In" || operator === "NotIn") return values.includes(value) === (operator === "In");
  if (operator === "Gt") return /^-?\d+$/.test(value) && Number(value) > Number(values[0]);
  if (operator === "Lt") return /^-?\d+$/.test(value) && Number(value) < Number(values[0]);
  return operator === "Exists";
}
