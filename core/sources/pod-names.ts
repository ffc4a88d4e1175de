import { ordinalsOf, podsOf, templatePodOf, withRun } from "../manifests/workload-pods";
import { type Diagnostic, whereIs } from "../model/manifest";
import { isWorkload, type Workload, workloadLabel } from "../model/workload";
import { type Definition, describeObject, type Entry, objectKey, placeOf } from "./entry";

// A workload's pods are called PREFIX-0, PREFIX-1 and so on. The prefix is the workload's name if that is free, and else
// has the kind added: beside deployment/web, the pod of job/web is web-job-0. It never changes, as it is part of a UID.

/** What was in force before a change. After a restart the pods have yet to be made. */
export type Previous = Map<string, Definition & Partial<Entry>>;

/** Of several new workloads with one name, the first of these kinds keeps it for its pods. */
const FIRST_CHOICE = ["StatefulSet", "Deployment", "DaemonSet", "ReplicaSet", "Job"];

/** Makes each definition's pods. Where a Pod and a workload want one name, the one that had it keeps it. */
export function namePods(
  definitions: Definition[],
  before: Previous,
): { entries: Map<string, Entry>; clashes: Diagnostic[] } {
  const prefixes = choosePrefixes(definitions, before);
  const entries = new Map(
    definitions.map((one) => [one.key, withPods(one, prefixes.get(one.key), before.get(one.key))]),
  );
  const clashes: Diagnostic[] = [];
  for (const entry of entries.values()) {
    if (!isWorkload(entry.object)) continue;
    for (const pod of entry.pods) {
      const rival = entries.get(objectKey("Pod", pod.metadata));
      if (!rival) continue;
      const [winner, loser] = before.has(rival.key) ? [rival, entry] : [entry, rival];
      if (loser === rival) entries.delete(rival.key);
      else entry.pods = entry.pods.filter((other) => other !== pod);
      const message = `${describeObject(rival.declaration)} and a pod of ${workloadLabel(entry.object)} have one name. The one from ${placeOf(winner)} keeps it. Rename the Pod.`;
      clashes.push({ ...whereIs(loser.source.origin, loser.declaration), message });
    }
  }
  return { entries, clashes };
}

function withPods(definition: Definition, podPrefix: string | undefined, last: Partial<Entry> | undefined): Entry {
  const object = withRun(definition.object, definition.declaration.run);
  if (object.kind === "Pod") return { ...definition, pods: [object], template: object };
  if (!isWorkload(object)) return { ...definition, pods: [] };
  // Each pod costs a digest, so those of an unchanged workload are not made again.
  const made = last?.object === object && last.pods?.length === ordinalsOf(object).length ? last : undefined;
  const pods = made?.pods ?? podsOf(object, podPrefix);
  return { ...definition, podPrefix, pods, template: made?.template ?? pods[0] ?? templatePodOf(object, podPrefix) };
}

/** Returns each workload's prefix by its key. */
function choosePrefixes(definitions: Definition[], before: Previous): Map<string, string> {
  const keys = new Set(definitions.map(({ key }) => key));
  const workloads = definitions.flatMap(({ key, object }) => (isWorkload(object) ? { key, workload: object } : []));
  const rank = ({ key, workload }: (typeof workloads)[number]): number =>
    before.has(key) ? -1 : FIRST_CHOICE.indexOf(workload.kind);
  const taken = new Set<string>();
  const isFree = (workload: Workload, prefix: string): boolean => {
    const { namespace } = workload.metadata;
    const isPod = (ordinal: number): boolean => keys.has(objectKey("Pod", { namespace, name: `${prefix}-${ordinal}` }));
    return !taken.has(`${namespace}/${prefix}`) && !ordinalsOf(workload).some(isPod);
  };
  const prefixes = new Map<string, string>();
  for (const { key, workload } of workloads.sort((a, b) => rank(a) - rank(b))) {
    const { namespace, name } = workload.metadata;
    let prefix = before.get(key)?.podPrefix ?? name;
    // The pods of a CronJob have their run's time in their names.
    if (workload.kind !== "CronJob") {
      while (!before.has(key) && !isFree(workload, prefix)) prefix += `-${workload.kind.toLowerCase()}`;
      taken.add(`${namespace}/${prefix}`);
    }
    prefixes.set(key, prefix);
  }
  return prefixes;
}
