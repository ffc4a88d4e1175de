import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Clock } from "../lib/clock";
import type { Logger } from "../lib/logger";
import type { App, AppUpdate, RevisionContents } from "../model/app";
import type { PodEvent } from "../model/event";
import type { PodRecord } from "../model/record";
import type { Settings, Store, StoredManifest } from "../model/store";
import type { WorkloadState } from "../model/workload";
import { Backup } from "./backup";
import { databasePath, openDatabase, openToRead } from "./database";
import { migrateManifest } from "./migrate-manifest";
import { migrateRecord, migrateWorkloadState } from "./migrations";
import { SecretCipher } from "./secret-cipher";
import { SelfHealingTables } from "./self-healing-tables";
import { type Row, type Tables, tablesOf } from "./tables";

const EVENTS_PER_POD = 50;

/**
 * Opens the store for the holder of the state folder's lock. It reserves space against a full disk, and is rebuilt if
 * it is damaged or lost.
 */
export function openDurableStore(stateDir: string, deps: { clock: Pick<Clock, "now">; logger: Logger }): Store {
  return new SqliteStore(new SelfHealingTables(stateDir, deps), stateDir);
}

/**
 * Opens the store to read, without the lock. It creates nothing: with no database it reads the backup, if there is one.
 */
export function readStore(stateDir: string): Store & Disposable {
  const path = databasePath(stateDir);
  const db = existsSync(path) ? openToRead(path) : undefined;
  const tables = tablesOf(db ?? openDatabase(":memory:"));
  if (!db) tables.write(new Backup(stateDir).rows());
  return new SqliteStore(tables, stateDir);
}

export class SqliteStore implements Store {
  readonly #cipher: SecretCipher;

  constructor(
    private readonly tables: Tables,
    stateDir: string,
  ) {
    this.#cipher = new SecretCipher(join(stateDir, "secrets.key"));
  }

  setting<Name extends keyof Settings>(name: Name): Settings[Name] | undefined {
    return this.tables.read<Settings[Name]>("settings", "WHERE name = ?", name)[0];
  }

  putSetting<Name extends keyof Settings>(name: Name, value: Settings[Name]): void {
    const json = JSON.stringify(value);
    // An unchanged setting is not written, so that an agent can start again even if the disk takes no writes.
    if (json !== JSON.stringify(this.setting(name))) this.tables.write([{ table: "settings", key: [name], json }]);
  }

  records(): PodRecord[] {
    return this.tables.read<PodRecord>("pods").map(migrateRecord);
  }

  putRecord(record: PodRecord): void {
    this.tables.write([{ table: "pods", key: [record.pod.metadata.uid], json: JSON.stringify(record) }]);
  }

  deleteRecord(podUid: string): void {
    this.tables.write([{ table: "pods", key: [podUid] }], (db) =>
      db.query("DELETE FROM events WHERE uid = ?").run(podUid),
    );
  }

  manifests(): StoredManifest[] {
    return this.tables
      .read<StoredManifest>("manifests")
      .map((stored) => this.#cipher.unsealManifest(migrateManifest(stored, (key) => this.workloadStates().get(key))));
  }

  updateManifests(put: StoredManifest[], drop: StoredManifest["source"][], apps: AppUpdate[] = []): void {
    const rowOf = ({ kind, origin }: StoredManifest["source"], json?: string): Row => ({
      table: "manifests",
      key: [kind, origin],
      json,
    });
    this.tables.write([
      ...drop.map((source) => rowOf(source)),
      ...put.map((manifest) => rowOf(manifest.source, JSON.stringify(this.#cipher.sealManifest(manifest)))),
      ...apps.flatMap(({ name, app, revisions }): Row[] => [
        { table: "apps", key: [name], json: app && JSON.stringify(app) },
        ...revisions.map(([number, contents]): Row => {
          const json = contents && JSON.stringify(contents.map((one) => this.#cipher.sealManifest(one)));
          return { table: "revisions", key: [name, String(number)], json };
        }),
      ]),
    ]);
  }

  apps(): App[] {
    return this.tables.read("apps");
  }

  revision(app: string, number: number): RevisionContents | undefined {
    const [contents] = this.tables.read<RevisionContents>(
      "revisions",
      "WHERE app = ? AND number = ?",
      app,
      String(number),
    );
    return contents?.map((one) => this.#cipher.unsealManifest(one));
  }

  workloadStates(): Map<string, WorkloadState> {
    const rows = this.tables.read<{ key: string; state: WorkloadState }>("workloads");
    return new Map(rows.map(({ key, state }) => [key, migrateWorkloadState(state)]));
  }

  putWorkloadStates(states: [string, WorkloadState | undefined][]): void {
    this.tables.write(
      states.map(([key, state]) => ({ table: "workloads", key: [key], json: state && JSON.stringify({ key, state }) })),
    );
  }

  cachedObject(key: string): unknown {
    const [sealed] = this.tables.read<string>("heard", "WHERE key = ?", key);
    return sealed === undefined ? undefined : this.#cipher.unseal(sealed);
  }

  cachedObjectKeys(): string[] {
    return this.tables.keys("heard").flat();
  }

  putCachedObject(key: string, value: unknown): void {
    this.tables.write([{ table: "heard", key: [key], json: JSON.stringify(this.#cipher.seal(value)) }]);
  }

  dropCachedObject(key: string): void {
    this.tables.write([{ table: "heard", key: [key] }]);
  }

  seal(value: unknown): string {
    return this.#cipher.seal(value);
  }

  unseal(sealed: string): unknown {
    return this.#cipher.unseal(sealed);
  }

  keyedDigest(text: string): string | undefined {
    return this.#cipher.digest(text);
  }

  events(podUid?: string): PodEvent[] {
    if (podUid === undefined) return this.tables.read("events", "ORDER BY sequence");
    return this.tables.read("events", "WHERE uid = ? ORDER BY sequence", podUid);
  }

  addEvent(event: PodEvent): void {
    const uid = event.podUid;
    const key = [uid, Bun.hash(JSON.stringify([event.reason, event.container, event.message])).toString(36)];
    const [same] = this.tables.read<PodEvent>("events", "WHERE uid = ? AND key = ?", ...key);
    const merged = same ? { ...event, firstAt: same.firstAt, count: same.count + event.count } : event;
    const latest = `SELECT sequence FROM events WHERE uid = ?1 ORDER BY sequence DESC LIMIT ${EVENTS_PER_POD}`;
    this.tables.write([{ table: "events", key, json: JSON.stringify(merged) }], (db) => {
      if (!same) db.query(`DELETE FROM events WHERE uid = ?1 AND sequence NOT IN (${latest})`).run(uid);
    });
  }

  close(): void {
    this.tables.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
