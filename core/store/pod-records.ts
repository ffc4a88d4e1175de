import { messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { Notifier } from "../lib/notifier";
import { fullName, type ObjectName } from "../model/pod";
import type { PodRecord } from "../model/record";
import type { Store } from "../model/store";

export interface RecordChange {
  before?: PodRecord;
  after?: PodRecord;
}

/**
 * PodRecords holds each pod's record and status as its worker last published them. All other code reads them from here.
 */
export class PodRecords {
  readonly changes = new Notifier<RecordChange>();
  /** This fires when a record that an earlier process stored has first been checked against the engine. */
  readonly firstObservations = new Notifier<PodRecord>();
  readonly #records = new Map<string, PodRecord>();
  readonly #uidsByName = new Map<string, Set<string>>();
  readonly #unsaved = new Set<string>();
  readonly #unobserved: Set<string>;

  constructor(
    private readonly store: Store,
    private readonly logger: Logger,
    records = store.records(),
  ) {
    for (const record of records) this.#keep(record);
    this.#unobserved = new Set(this.#records.keys());
  }

  get(uid: string): PodRecord | undefined {
    return this.#records.get(uid);
  }

  all(): PodRecord[] {
    return [...this.#records.values()];
  }

  named(name: ObjectName): PodRecord[] {
    return [...(this.#uidsByName.get(fullName(name)) ?? [])].flatMap((uid) => this.#records.get(uid) ?? []);
  }

  /**
   * Returns false while the store is failing. The record is then only in memory, and is written again at the next
   * commit.
   */
  isSaved(uid: string): boolean {
    return !this.#unsaved.has(uid);
  }

  /** Returns false for a record that an earlier process stored, until a worker has checked it against the engine. */
  isObserved(uid: string): boolean {
    return !this.#unobserved.has(uid);
  }

  markObserved(record: PodRecord): void {
    if (this.#unobserved.delete(record.pod.metadata.uid)) this.firstObservations.notify(record);
  }

  commit(after: PodRecord): void {
    const { uid } = after.pod.metadata;
    const before = this.#records.get(uid);
    const changed = !Bun.deepEquals(before, after);
    if (changed || this.#unsaved.has(uid)) this.#save(after);
    if (!changed) return;
    if (before && before.pod.metadata.name !== after.pod.metadata.name) this.#unlist(before);
    this.#keep(after);
    this.changes.notify({ before, after });
  }

  remove(uid: string): void {
    const before = this.#records.get(uid);
    if (!before) return;
    this.store.deleteRecord(uid);
    this.#records.delete(uid);
    this.#unsaved.delete(uid);
    this.#unlist(before);
    this.changes.notify({ before });
  }

  #unlist({ pod: { metadata } }: PodRecord): void {
    const uids = this.#uidsByName.get(fullName(metadata));
    uids?.delete(metadata.uid);
    if (uids?.size === 0) this.#uidsByName.delete(fullName(metadata));
  }

  #keep(record: PodRecord): void {
    const { metadata } = record.pod;
    this.#records.set(metadata.uid, record);
    this.#uidsByName.getOrInsert(fullName(metadata), new Set()).add(metadata.uid);
  }

  #save(record: PodRecord): void {
    const { metadata } = record.pod;
    try {
      this.store.putRecord(record);
      this.#unsaved.delete(metadata.uid);
    } catch (error) {
      const message = `cannot store the pod's state, and carries on from memory: ${messageOf(error)}`;
      if (this.isSaved(metadata.uid)) this.logger.warn(message, { pod: fullName(metadata), reason: "StoreFailed" });
      this.#unsaved.add(metadata.uid);
    }
  }
}
