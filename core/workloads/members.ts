import { type Pod, WORKLOAD_ANNOTATION } from "../model/pod";
import { newRecord, type PodRecord } from "../model/record";
import { uidOf } from "./controller";
import type { Declared } from "./declared";
import { contentOf, generationOf } from "./generation";

/** Members finds the pods that belong to a workload or to a Pod's manifest. */
export class Members {
  readonly #byOwner = new Map<string, Map<string, PodRecord>>();
  /** By content: the pods that have containers and no record, as after the loss of the database. */
  readonly #orphans: Map<string, { pod: Pod }[]>;

  constructor(records: PodRecord[], orphans: { pod: Pod }[]) {
    this.#orphans = Map.groupBy(orphans, (orphan) => contentOf(uidOf(orphan)));
    for (const record of records) this.update(record, record);
  }

  /** `after` is absent when the record has gone. */
  update(record: PodRecord, after: PodRecord | undefined): void {
    const uid = uidOf(record);
    this.#orphans.delete(contentOf(uid));
    for (const key of ownerKeysOf(record.pod)) {
      const members = this.#byOwner.get(key) ?? new Map<string, PodRecord>();
      if (after) members.set(uid, after);
      else members.delete(uid);
      if (members.size > 0) this.#byOwner.set(key, members);
      else this.#byOwner.delete(key);
    }
  }

  /** An orphan with the same content as a declared pod counts as that pod. Otherwise a controller could stop it. */
  of(declared: Declared): PodRecord[] {
    const recorded = [...(this.#byOwner.get(ownerKeyOf(declared))?.values() ?? [])];
    const orphans = (this.#orphans.size > 0 ? declared.pods : []).flatMap((pod) => {
      // A Job's earlier tries have the same content, so the latest generation is the one that counts.
      const found = this.#orphans.get(contentOf(pod.metadata.uid)) ?? [];
      const uid = found.toSorted((a, b) => generationOf(b.pod, pod) - generationOf(a.pod, pod))[0]?.pod.metadata.uid;
      return uid ? newRecord({ pod: { ...pod, metadata: { ...pod.metadata, uid } }, source: declared.source }, 0) : [];
    });
    return [...recorded.flatMap((record) => asWritten(declared, record) ?? []), ...orphans];
  }
}

/** ownerKeyOf returns the key that a declaration's pods are found by: a workload's annotation, or a Pod's content. */
export function ownerKeyOf({ workload, template }: Declared): string {
  return ownerKeysOf(template)[workload ? 1 : 0] ?? "";
}

/**
 * The kinds that run for ever share one key. So when a Deployment becomes a StatefulSet of the same name, the new
 * controller finds the old pods, and replaces them as in any other update.
 */
export function ownerKeysOf({ metadata: { uid, namespace, annotations } }: Pod): string[] {
  const owner = annotations?.[WORKLOAD_ANNOTATION]?.replace(/^(deployment|replicaset|daemonset|statefulset)\//, "");
  return owner === undefined ? [contentOf(uid)] : [contentOf(uid), `${namespace} ${owner}`];
}

/** isMember tells whether a pod is this workload's or Pod's. Of two workloads with one name, the pod's name tells which. */
export function isMember(declared: Declared, record: PodRecord): boolean {
  return ownerKeysOf(record.pod).includes(ownerKeyOf(declared)) && asWritten(declared, record) !== undefined;
}

/** Drops the node's name, which ends a pod's name in a cluster. Returns nothing if the pod's name is not the owner's. */
function asWritten({ podPrefix, workload }: Declared, record: PodRecord): PodRecord | undefined {
  const { pod } = record;
  const ordinal = workload?.kind === "CronJob" ? /^-(run)?\d+-\d+/ : /^-\d+/;
  const suffix = workload ? ordinal.exec(pod.metadata.name.slice(podPrefix.length))?.[0] : "";
  if (suffix === undefined || !pod.metadata.name.startsWith(podPrefix)) return undefined;
  const name = podPrefix + suffix;
  return pod.metadata.name === name ? record : { ...record, pod: { ...pod, metadata: { ...pod.metadata, name } } };
}
