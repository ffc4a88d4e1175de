import { formatDiagnostic, type Source } from "../model/manifest";
import { fullName, type ObjectName, type Pod, WORKLOAD_ANNOTATION } from "../model/pod";
import type { PodRecord } from "../model/record";
import { isWorkload, type Workload, workloadLabel } from "../model/workload";
import { type Entry, keyOf } from "../sources/precedence";
import { contentOf } from "./generation";

/** A workload or a Pod of the catalog, with the pods that its manifest stands for. */
export interface Declared extends ObjectName {
  /** As `objectKey` gives it. */
  key: string;
  kind: string;
  /** Absent for a Pod. */
  workload?: Workload;
  pods: Pod[];
  source: Source;
  unsupported?: string;
}

/** By key. A pod that another manifest has in force is left out. */
export function declaredIn(entries: Map<string, Entry>): Map<string, Declared> {
  const all = new Map<string, Declared>();
  for (const [key, { object, source, declaration }] of entries) {
    const { kind, metadata } = object;
    const unsupported = declaration.refusal && formatDiagnostic(declaration.refusal);
    const common = { key, kind, namespace: metadata.namespace, name: metadata.name, source, unsupported };
    if (isWorkload(object)) {
      const pods = declaration.objects
        .filter((one) => one.kind === "Pod")
        .filter((pod) => entries.get(keyOf(pod))?.declaration === declaration);
      all.set(key, { ...common, workload: object, pods });
    } else if (object.kind === "Pod" && !isControlled(declaration, entries)) {
      all.set(key, { ...common, pods: [object] });
    }
  }
  return all;
}

/** The pods of a workload that lost a clash run on their own, where their names are free. */
function isControlled(declaration: Entry["declaration"], entries: Map<string, Entry>): boolean {
  const workload = declaration.objects.find(isWorkload);
  return workload !== undefined && entries.get(keyOf(workload))?.declaration === declaration;
}

/** What its pods are known by: a workload's by their annotation, and a Pod by its content. */
export function ownerKeyOf({ namespace, workload, pods }: Declared): string {
  return workload ? fullName({ namespace, name: workloadLabel(workload) }) : contentOf(pods[0]?.metadata.uid ?? "");
}

export function ownerKeysOf({ metadata: { uid, namespace, annotations } }: Pod): string[] {
  const label = annotations?.[WORKLOAD_ANNOTATION];
  return label === undefined ? [contentOf(uid)] : [contentOf(uid), fullName({ namespace, name: label })];
}

/** Without the node's name, which ends a pod's in a cluster. Nothing if the name is not one that its owner gives. */
export function asWritten({ name, workload }: Declared, record: PodRecord): PodRecord | undefined {
  const { pod } = record;
  const ordinal = workload?.kind === "CronJob" ? /^-(run)?\d+-\d+/ : /^-\d+/;
  const suffix = workload ? ordinal.exec(pod.metadata.name.slice(name.length))?.[0] : "";
  if (suffix === undefined || !pod.metadata.name.startsWith(name)) return undefined;
  if (pod.metadata.name === name + suffix) return record;
  return { ...record, pod: { ...pod, metadata: { ...pod.metadata, name: name + suffix } } };
}
