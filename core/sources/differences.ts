import { plural } from "../lib/text";
import { ordinalsOf, templatePodOf } from "../manifests/workload-pods";
import type { Declaration } from "../model/manifest";
import { isWorkload, strategyOf, type Workload } from "../model/workload";

const MOST_NAMED = 3;

export function isSameObject(before: Declaration, after: Declaration): boolean {
  return describeEdit(before, after) === "";
}

/** Says in what two declarations of one object differ. It is empty if they do not. */
export function describeEdit({ object: was, recoveredFrom }: Declaration, { object: is }: Declaration): string {
  if (!was || !is) return was === is ? "" : "it was not known";
  if (!isWorkload(was) || !isWorkload(is)) return describeDifferences(was, is);
  const [had, has] = [ordinalsOf(was).length, ordinalsOf(is).length];
  // A CronJob's template is shown where it was written. A recovered one is not known if it had no pods.
  const comparesPods = is.kind !== "CronJob" && !(recoveredFrom && had === 0);
  const [old, next] = [templatePodOf(was), templatePodOf(is)];
  // Format 1 kept a Job's limits only in its pods, whose UIDs still depend on them.
  const otherEdit = recoveredFrom === 1 ? "its limits changed" : "";
  const isSamePod = recoveredFrom !== undefined && old.metadata.uid === next.metadata.uid;
  const podEdits = [
    comparesPods && !isSamePod ? describeDifferences(old, next) || otherEdit : "",
    had === has ? "" : `from ${had} to ${plural(has, "pod")}`,
  ].filter(Boolean);
  if (podEdits.length > 0 || recoveredFrom === 1) return podEdits.join(", ");
  return recoveredFrom ? describeDifferences(formatTwoFields(was), formatTwoFields(is)) : describeDifferences(was, is);
}

/** Picks the fields of a workload that store format 2 kept, apart from its pods. */
function formatTwoFields(workload: Workload): object {
  const metadata = { labels: workload.metadata.labels };
  if (workload.kind === "CronJob") {
    const { selector: _, ...spec } = workload.spec.jobTemplate.spec;
    return { metadata, spec: { ...workload.spec, jobTemplate: { spec } } };
  }
  if (workload.kind === "Job")
    return { metadata, spec: { ...workload.spec, template: undefined, selector: undefined } };
  const { minReadySeconds, progressDeadlineSeconds, paused, podManagementPolicy } = workload.spec;
  const strategy = strategyOf(workload);
  return { metadata, spec: { strategy, minReadySeconds, progressDeadlineSeconds, paused, podManagementPolicy } };
}

/** Names the fields in which two objects differ. Values stay out, apart from images, as they may be secret. */
export function describeDifferences(before: object, after: object): string {
  const found = [...differences(before, after, "")].filter((text) => !text.startsWith("metadata.uid "));
  const more = found.length > MOST_NAMED ? ` and ${found.length - MOST_NAMED} more` : "";
  return `${found.slice(0, MOST_NAMED).join(", ")}${more}`;
}

function* differences(before: unknown, after: unknown, path: string): Generator<string> {
  if (before === after) return;
  if (before === undefined || after === undefined) {
    yield `${path} ${before === undefined ? "added" : "removed"}`;
  } else if (isContainer(before) && isContainer(after)) {
    const [left, right] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
    for (const key of new Set([...left.keys(), ...right.keys()])) {
      const step = Array.isArray(after) ? `[${key}]` : `${path && "."}${key}`;
      yield* differences(left.get(key), right.get(key), path + step);
    }
  } else {
    yield /^spec\..*\]\.image$/.test(path) ? `${path} changed from ${before} to ${after}` : `${path} changed`;
  }
}

function isContainer(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}
