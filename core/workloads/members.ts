import type { Pod } from "../model/pod";
import { newRecord, type PodRecord } from "../model/record";
import { uidOf } from "./controller";
import { asWritten, type Declared, ownerKeyOf, ownerKeysOf } from "./declared";
import { contentOf } from "./generation";

/** Finds the pods that belong to a workload. */
export class Members {
  readonly #byOwner = new Map<string, Map<string, PodRecord>>();
  /** By content: the UIDs of pods that have containers and no record, as after the loss of the database. */
  readonly #orphans: Map<string, string>;

  constructor(records: PodRecord[], orphans: { pod: Pod }[]) {
    this.#orphans = new Map(orphans.map((orphan) => [contentOf(uidOf(orphan)), uidOf(orphan)]));
    for (const record of records) this.update(record, record);
  }

  /** With no `after`, the record has gone. */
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

  /** An orphan with the content of one of its pods is that pod, so it is not held back and then removed. */
  of(declared: Declared): PodRecord[] {
    const recorded = [...(this.#byOwner.get(ownerKeyOf(declared))?.values() ?? [])];
    const orphans = (this.#orphans.size > 0 ? declared.pods : []).flatMap((pod) => {
      const uid = this.#orphans.get(contentOf(pod.metadata.uid));
      return uid ? newRecord({ pod: { ...pod, metadata: { ...pod.metadata, uid } }, source: declared.source }, 0) : [];
    });
    return [...recorded.flatMap((record) => asWritten(declared, record) ?? []), ...orphans];
  }
}
