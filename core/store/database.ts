import { Database } from "bun:sqlite";
import { join } from "node:path";
import { codeOf, Failure, messageOf } from "../lib/errors";

/**
 * STORE_FORMAT covers the tables and the JSON in them. Raise it, with a migration, when stored data would be misread.
 */
export const STORE_FORMAT = 3;

const BUSY_TIMEOUT_MS = 5000;

const SCHEMA = `
  CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
  CREATE TABLE pods (uid TEXT PRIMARY KEY, record TEXT NOT NULL);
  CREATE TABLE manifests (kind TEXT, origin TEXT, manifest TEXT NOT NULL, PRIMARY KEY (kind, origin));
  CREATE TABLE heard (key TEXT PRIMARY KEY, sealed TEXT NOT NULL);
  CREATE TABLE events (
    sequence INTEGER PRIMARY KEY, uid TEXT NOT NULL, key TEXT NOT NULL, event TEXT NOT NULL, UNIQUE (uid, key)
  );
`;
/** Formats 2 and 3 added these tables, each beside the format that it came with. */
const LATER_TABLES: [format: number, table: string][] = [
  [2, "workloads (key TEXT PRIMARY KEY, state TEXT NOT NULL)"],
  [3, "apps (name TEXT PRIMARY KEY, app TEXT NOT NULL)"],
  [3, "revisions (app TEXT, number TEXT, contents TEXT NOT NULL, PRIMARY KEY (app, number))"],
];

function createTablesAfter(format: number, create: string): string {
  return LATER_TABLES.flatMap(([since, table]) => (since > format ? `${create} ${table};` : [])).join(" ");
}

export function databasePath(stateDir: string): string {
  return join(stateDir, "state.db");
}

/** Damage means that the database file is not what podwright wrote. */
export class Damage extends Failure {
  constructor(
    path: string,
    readonly finding: string,
  ) {
    const wayOut = "The next `podwright run` or `sync` sets it aside and rebuilds it. Running pods are not affected.";
    super("failed", `${path} is damaged: ${finding}. ${wayOut}`);
  }
}

/** Turns SQLite's own reports of a damaged file into a `Damage`. */
export function asDamage(error: unknown, path: string): unknown {
  const message = messageOf(error);
  const damaged =
    /^SQLITE_(CORRUPT|NOTADB)/.test(codeOf(error) ?? "") || /^(no such (table|column)|unsupported file)/.test(message);
  return damaged ? new Damage(path, message) : error;
}

/** Makes the file and its tables if need be, or brings them up to this format. */
export function openDatabase(path: string): Database {
  return connect(path, { create: true }, (db, format) => {
    // NORMAL cannot corrupt a WAL database. A power cut loses the last commits, which containers' labels bring back.
    db.run("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
    const upgrade = `${format === 0 ? SCHEMA : ""} ${createTablesAfter(format, "CREATE TABLE")} PRAGMA user_version = ${STORE_FORMAT}`;
    if (format < STORE_FORMAT) db.transaction(() => db.run(upgrade))();
    return db;
  });
}

/** Returns nothing for a file that has no tables yet. */
export function openToRead(path: string): Database | undefined {
  return connect(path, { readonly: true }, (db, format) => {
    if (format > 0 && format < STORE_FORMAT)
      db.run(`PRAGMA temp_store = MEMORY; ${createTablesAfter(format, "CREATE TEMP TABLE")}`);
    return format === 0 ? void db.close() : db;
  });
}

function connect<T>(
  path: string,
  mode: { create: true } | { readonly: true },
  prepare: (db: Database, format: number) => T,
): T {
  let db: Database | undefined;
  try {
    db = new Database(path, mode);
    db.run(`PRAGMA busy_timeout = ${BUSY_TIMEOUT_MS}`);
    const format = pragma(db, "user_version");
    if (format > STORE_FORMAT) throw new NewerFormat(path, format);
    if (format <= 0 && db.query("SELECT 1 FROM sqlite_master").get()) throw new Damage(path, "it has no format number");
    return prepare(db, Math.max(0, format));
  } catch (cause) {
    db?.close();
    const error = asDamage(cause, path);
    if (error instanceof Failure) throw error;
    const wayOut = "Check the disk's free space and the folder's permissions.";
    throw new Failure("failed", `cannot open ${path}: ${messageOf(error)}. ${wayOut}`, { cause });
  }
}

export class NewerFormat extends Failure {
  constructor(path: string, format: number) {
    const versions = `format ${format}; this one reads up to ${STORE_FORMAT}`;
    super("failed", `${path} was written by a newer podwright (${versions}). Use that version or a later one.`);
  }
}

/** Returns the value of a pragma that is one number. */
export function pragma(db: Database, name: string): number {
  return Number(db.query(`PRAGMA ${name}`).values()[0]?.[0]);
}
