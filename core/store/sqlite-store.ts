import { Database } from "bun:sqlite";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { Failure, messageOf } from "../lib/errors";
import type { PodEvent } from "../model/event";
import type { Source } from "../model/manifest";
import type { PodRecord } from "../model/record";
import type { Settings, Store, StoredManifest } from "../model/store";
import { SecretSeal } from "./secret-seal";

/** Covers the tables and the JSON in them. Raise it, with a migration, when stored data would be misread. */
export const STORE_FORMAT = 1;

const EVENTS_PER_POD = 50;
const BUSY_TIMEOUT_MS = 5000;

const SCHEMA = `
  CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
  CREATE TABLE pods (uid TEXT PRIMARY KEY, record TEXT NOT NULL);
  CREATE TABLE manifests (kind TEXT, origin TEXT, manifest TEXT NOT NULL, PRIMARY KEY (kind, origin));
  CREATE TABLE heard (key TEXT PRIMARY KEY, sealed TEXT NOT NULL);
  CREATE TABLE events (
    sequence INTEGER PRIMARY KEY, uid TEXT NOT NULL, key TEXT NOT NULL, event TEXT NOT NULL, UNIQUE (uid, key)
  );
  PRAGMA user_version = ${STORE_FORMAT};
`;

export function databasePath(stateDir: string): string {
  return join(stateDir, "state.db");
}

/** For the holder of the state folder's lock. */
export function openStore(stateDir: string): Store {
  return open(databasePath(stateDir), new SecretSeal(join(stateDir, "secrets.key")), false);
}

/** For anyone else. It creates nothing: a folder with no database reads as an empty node. */
export function readStore(stateDir: string): Store {
  const path = databasePath(stateDir);
  const seal = new SecretSeal(join(stateDir, "secrets.key"));
  return existsSync(path) ? open(path, seal, true) : open(":memory:", seal, false);
}

function open(path: string, seal: SecretSeal, readonly: boolean): Store {
  let db: Database | undefined;
  try {
    const opened = new Database(path, readonly ? { readonly } : { create: true });
    db = opened;
    db.run(`PRAGMA busy_timeout = ${BUSY_TIMEOUT_MS}`);
    const format = db.query<{ user_version: number }, []>("PRAGMA user_version").get()?.user_version ?? 0;
    if (format > STORE_FORMAT) {
      const versions = `format ${format}; this one reads up to ${STORE_FORMAT}`;
      throw new Failure(
        "failed",
        `${path} was written by a newer podwright (${versions}). Use that version or a later one.`,
      );
    }
    if (readonly && format === 0) {
      db.close();
      return open(":memory:", seal, false);
    }
    // NORMAL cannot corrupt a WAL database. A power cut loses the last commits, which the labels bring back.
    if (!readonly) db.run("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
    if (format === 0) db.transaction(() => opened.run(SCHEMA))();
    return new SqliteStore(db, seal);
  } catch (error) {
    db?.close();
    if (error instanceof Failure) throw error;
    const wayOut =
      "Check the disk and the folder's permissions. If the file is damaged, move it away: running pods are found again.";
    throw new Failure("failed", `cannot open ${path}: ${messageOf(error)}. ${wayOut}`, { cause: error });
  }
}

class SqliteStore implements Store {
  constructor(
    private readonly db: Database,
    private readonly seal: SecretSeal,
  ) {}

  setting<Name extends keyof Settings>(name: Name): Settings[Name] | undefined {
    return this.#read<Settings[Name]>("SELECT value AS json FROM settings WHERE name = ?", name)[0];
  }

  putSetting<Name extends keyof Settings>(name: Name, value: Settings[Name]): void {
    this.#write("REPLACE INTO settings VALUES (?, ?)", name, JSON.stringify(value));
  }

  records(): PodRecord[] {
    return this.#read("SELECT record AS json FROM pods");
  }

  putRecord(record: PodRecord): void {
    this.#write("REPLACE INTO pods VALUES (?, ?)", record.pod.metadata.uid, JSON.stringify(record));
  }

  deleteRecord(podUid: string): void {
    this.db.transaction(() => {
      this.#write("DELETE FROM pods WHERE uid = ?", podUid);
      this.#write("DELETE FROM events WHERE uid = ?", podUid);
    })();
  }

  manifests(): StoredManifest[] {
    return this.#read<StoredManifest>("SELECT manifest AS json FROM manifests").map((stored) => this.seal.open(stored));
  }

  updateManifests(put: StoredManifest[], drop: Source[]): void {
    this.db.transaction(() => {
      for (const { kind, origin } of drop)
        this.#write("DELETE FROM manifests WHERE kind = ? AND origin = ?", kind, origin);
      for (const manifest of put) {
        const { kind, origin } = manifest.source;
        this.#write("REPLACE INTO manifests VALUES (?, ?, ?)", kind, origin, JSON.stringify(this.seal.close(manifest)));
      }
    })();
  }

  heard(key: string): unknown {
    const [sealed] = this.#read<string>("SELECT json_quote(sealed) AS json FROM heard WHERE key = ?", key);
    return sealed === undefined ? undefined : this.seal.unseal(sealed);
  }

  heardKeys(): string[] {
    return this.#read("SELECT json_quote(key) AS json FROM heard");
  }

  putHeard(key: string, value: unknown): void {
    this.#write("REPLACE INTO heard VALUES (?, ?)", key, this.seal.seal(value));
  }

  dropHeard(key: string): void {
    this.#write("DELETE FROM heard WHERE key = ?", key);
  }

  events(podUid?: string): PodEvent[] {
    if (podUid === undefined) return this.#read("SELECT event AS json FROM events ORDER BY sequence");
    return this.#read("SELECT event AS json FROM events WHERE uid = ? ORDER BY sequence", podUid);
  }

  addEvent(event: PodEvent): void {
    const uid = event.podUid;
    const key = Bun.hash(JSON.stringify([event.reason, event.container, event.message])).toString(36);
    this.db.transaction(() => {
      const [same] = this.#read<PodEvent>("SELECT event AS json FROM events WHERE uid = ? AND key = ?", uid, key);
      const merged = same ? { ...event, firstAt: same.firstAt, count: same.count + event.count } : event;
      this.#write("REPLACE INTO events (uid, key, event) VALUES (?, ?, ?)", uid, key, JSON.stringify(merged));
      if (same) return;
      const latest = `SELECT sequence FROM events WHERE uid = ?1 ORDER BY sequence DESC LIMIT ${EVENTS_PER_POD}`;
      this.#write(`DELETE FROM events WHERE uid = ?1 AND sequence NOT IN (${latest})`, uid);
    })();
  }

  close(): void {
    this.db.close();
  }

  #read<T>(sql: string, ...values: string[]): T[] {
    const rows = this.db.query<{ json: string }, string[]>(sql).all(...values);
    return rows.map(({ json }) => JSON.parse(json));
  }

  #write(sql: string, ...values: string[]): void {
    this.db.query(sql).run(...values);
  }
}
