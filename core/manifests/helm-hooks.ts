import type { ObjectMeta } from "kubernetes-types/meta/v1";
import type { Declaration, HelmHook } from "../model/manifest";
import { type Diagnostics, quoted } from "./diagnostics";
import type { Field } from "./field";
import { namespaceFor } from "./kinds";
import type { WrittenObject } from "./objects";
import { type Node, textAt } from "./yaml/tree";

const HOOK_ANNOTATION = "helm.sh/hook";
const WEIGHT_ANNOTATION = "helm.sh/hook-weight";
const DELETE_POLICY_ANNOTATION = "helm.sh/hook-delete-policy";
const RUNNING_EVENTS = ["pre-install", "post-install", "pre-upgrade", "post-upgrade"];

function wordsOf(list = ""): string[] {
  return list.split(",").map((word) => word.trim().toLowerCase());
}

/** Those of a hook's events that applying a manifest stands for. Tests, deletions and rollbacks are not among them. */
function runningEvents(annotation: string): string[] {
  return wordsOf(annotation).filter((event) => RUNNING_EVENTS.includes(event));
}

/** Sets aside the hooks that must not run. They are not checked, so nothing in them keeps the rest from running. */
export function withoutIdleHooks(
  written: WrittenObject[],
  diagnostics: Diagnostics,
  defaultNamespace: string,
): { objects: WrittenObject[]; skippedHooks: Declaration[] } {
  const skippedHooks: Declaration[] = [];
  const objects = written.filter(({ kind, node }) => {
    const events = textAt(node, "metadata", "annotations", HOOK_ANNOTATION);
    if (!events?.trim() || runningEvents(events).length > 0) return true;
    const name = textAt(node, "metadata", "name") ?? "";
    const namespace = namespaceFor(kind, textAt(node, "metadata", "namespace") || defaultNamespace);
    const why = `it is a Helm hook for ${quoted(events)}, and only those for installs and upgrades run`;
    diagnostics.skip({ line: node.line, message: `${kind} ${quoted(name)} is skipped: ${why}` });
    skippedHooks.push({ kind, namespace, name, line: node.line });
    return false;
  });
  return { objects, skippedHooks };
}

/** Reads an object's hook annotations, and notes where the object is not treated as Helm would treat it. */
export function readHook(metadata: Field<ObjectMeta>): HelmHook | undefined {
  const annotations = metadata.get("annotations");
  const events = runningEvents(annotations.value?.[HOOK_ANNOTATION] ?? "");
  if (events.length === 0) return undefined;
  const policy = annotations.get(DELETE_POLICY_ANNOTATION);
  if (wordsOf(policy.value).some((word) => word === "hook-succeeded" || word === "hook-failed"))
    policy.note("the hook stays until it next runs. To remove a Job's pods and logs, set ttlSecondsAfterFinished");
  const weight = annotations.get(WEIGHT_ANNOTATION);
  const isNumber = /^[-+]?\d+$/.test(weight.value ?? "0");
  if (!isNumber) weight.note("is not a whole number, so it counts as 0");
  return { events, weight: isNumber ? Number(weight.value ?? 0) : 0 };
}

/** Tells whether Helm rendered a file, by the comment that it puts above each object or by the labels that charts set. */
export function isChartOutput(text: string, documents: Node[]): boolean {
  const isLabelled = (node: Node): boolean =>
    ["app.kubernetes.io/managed-by", "heritage"].some((key) => textAt(node, "metadata", "labels", key) === "Helm");
  return /^# Source: \S+\/templates\//m.test(text) || documents.some(isLabelled);
}

/** Returns the name of the Helm release that an object's labels give, in today's form or in that of older charts. */
export function releaseOf({ labels = {} }: ObjectMeta = {}): string | undefined {
  if (labels["app.kubernetes.io/managed-by"] === "Helm") return labels["app.kubernetes.io/instance"] || undefined;
  return (labels.heritage === "Helm" && labels.release) || undefined;
}
