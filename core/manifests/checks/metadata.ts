import type { LabelSelector, LabelSelectorRequirement, ObjectMeta } from "kubernetes-types/meta/v1";
import { formatBytes } from "../../model/quantity";
import { quoted } from "../diagnostics";
import type { Field } from "../field";
import { MAX_ANNOTATION_BYTES } from "../limits";
import { checkText, DNS_LABEL, LABEL_VALUE, QUALIFIED_NAME, requireText, type TextRule } from "./rules";

type Labels = Record<string, string>;

const OPERATORS = ["In", "NotIn", "Exists", "DoesNotExist"];

// These annotations are set by tools and dropped. A Secret's last-applied-configuration would hold its values.
const SERVER_ANNOTATION =
  /^(kubectl\.kubernetes\.io\/last-applied-configuration|kubernetes\.io\/config\.(source|seen|hash|mirror))$/;

export function checkName(metadata: Field<ObjectMeta>, rule: TextRule): void {
  if (!metadata.value?.name && metadata.value?.generateName) {
    metadata
      .get("generateName")
      .error(
        "would name a new object at each reading. Use name instead, or run a Pod or Job with `podwright sync`, and delete it by the name that it got: `podwright sync --delete job/NAME`",
      );
  } else {
    requireText(metadata.get("name"), rule);
  }
  checkText(metadata.get("namespace"), DNS_LABEL);
}

export function checkLabels(labels: Field<Labels>): void {
  for (const [key, value] of labels.entries()) {
    requireText(value.holding(key), QUALIFIED_NAME);
    checkText(value, LABEL_VALUE);
  }
}

/** Checks the labels and annotations, and returns those that a user set. */
export function readLabelling(metadata: Field<ObjectMeta>): Pick<ObjectMeta, "labels" | "annotations"> {
  const labels = metadata.get("labels");
  checkLabels(labels);
  const annotations = metadata
    .get("annotations")
    .entries()
    .filter(([key]) => !SERVER_ANNOTATION.test(key));
  let bytes = 0;
  for (const [key, field] of annotations) {
    requireText(field.holding(key.toLowerCase()), QUALIFIED_NAME);
    bytes += key.length + Buffer.byteLength(field.value ?? "");
  }
  if (bytes > MAX_ANNOTATION_BYTES) {
    const limit = `${formatBytes(MAX_ANNOTATION_BYTES)}B`;
    metadata.get("annotations").error(`are past the limit of ${limit}. Move large text to a ConfigMap`);
  }
  return {
    ...(labels.entries().length > 0 && { labels: labels.value }),
    ...(annotations.length > 0 && {
      annotations: Object.fromEntries(annotations.map(([key, { value = "" }]) => [key, value])),
    }),
  };
}

/** A workload's selector must pick its own pods. */
export function checkSelector(selector: Field<LabelSelector>, labels: Labels = {}): void {
  const wanted = selector.get("matchLabels").entries();
  const expressions = selector.get("matchExpressions").items();
  if (wanted.length + expressions.length === 0) selector.error("is empty. List the template's labels in matchLabels");
  const own = new Map(Object.entries(labels));
  for (const [key, field] of wanted) {
    if (own.get(key) !== field.value) field.error("is not among the template's labels. Make the two agree");
  }
  for (const expression of expressions) {
    const { key = "", operator = "", values = [] } = expression.value ?? {};
    const isMet = operator.endsWith("In") ? values.some((value) => value === own.get(key)) : own.has(key);
    if (checkExpression(expression) && isMet === operator.includes("Not"))
      expression.error("does not match the template's labels. Make the two agree");
  }
}

/** Checks a selector that may pick any objects, or none. */
export function checkLabelSelector(selector: Field<LabelSelector>): void {
  checkLabels(selector.get("matchLabels"));
  for (const expression of selector.get("matchExpressions").items()) checkExpression(expression);
}

/** Returns whether the expression's operator and values are sound. */
function checkExpression(expression: Field<LabelSelectorRequirement>): boolean {
  const { operator = "", values = [] } = expression.value ?? {};
  requireText(expression.get("key"), QUALIFIED_NAME);
  if (!OPERATORS.includes(operator)) {
    expression.get("operator").error(`cannot be ${quoted(operator)}. Use one of ${OPERATORS.join(", ")}`);
  } else if (operator.endsWith("In") !== values.length > 0) {
    expression.get("values").error(`must be ${values.length > 0 ? "left out" : "given"} with ${operator}`);
  } else return true;
  return false;
}
