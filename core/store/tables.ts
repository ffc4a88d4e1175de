import type { Database } from "bun:sqlite";
import { asDamage, Damage } from "./database";

/** Each table holds one JSON value a row. A value counts as damaged if it lacks one of the paths in `needs`. */
const TABLES = {
  settings: { key: ["name"], column: "value", needs: [] },
  pods: { key: ["uid"], column: "record", needs: ["pod.metadata.uid", "pod.spec.containers", "source", "containers"] },
  manifests: { key: ["kind", "origin"], column: "manifest", needs: ["source", "declarations", "owns"] },
  workloads: { key: ["key"], column: "state", needs: ["key", "state"] },
  apps: { key: ["name"], column: "app", needs: ["name", "revisions"] },
  revisions: { key: ["app", "number"], column: "contents", needs: ["length"] },
  heard: { key: ["key"], column: "sealed", needs: [] },
  events: { key: ["uid", "key"], column: "event", needs: ["reason", "message"] },
};

export type Table = keyof typeof TABLES;

export interface Row {
  table: Table;
  key: string[];
  /** Writing a row without `json` deletes it. */
  json?: string;
}

/** Tables gives the store the database's rows. A call throws a `Damage` if it finds the database damaged. */
export interface Tables {
  read<T>(table: Table, clause?: string, ...values: string[]): T[];
  keys(table: Table): string[][];
  /** Writes the rows and then calls `more`, all in one transaction. */
  write(rows: Row[], more?: (db: Database) => void): void;
  close(): void;
}

export function tablesOf(db: Database): Tables {
  const explained = <T>(use: () => T): T => {
    try {
      return use();
    } catch (error) {
      throw asDamage(error, db.filename);
    }
  };
  return {
    read<T>(table: Table, clause = "", ...values: string[]) {
      const found = explained(() =>
        db.query(`SELECT ${TABLES[table].column} FROM ${table} ${clause}`).values(...values),
      );
      return found.map(([json]) => {
        const value = parseRow(table, json);
        if (value === undefined) throw new Damage(db.filename, `a row of its ${table} cannot be read`);
        return value as T;
      });
    },
    keys: (table) => explained(() => db.query(`SELECT ${TABLES[table].key} FROM ${table}`).values() as string[][]),
    write: (rows, more) =>
      explained(
        db.transaction(() => {
          for (const row of rows) writeRow(db, row);
          more?.(db);
        }),
      ),
    close: () => db.close(),
  };
}

function writeRow(db: Database, { table, key, json }: Row): void {
  const { key: names, column } = TABLES[table];
  const marks = names.map(() => "?");
  if (json === undefined) db.query(`DELETE FROM ${table} WHERE (${names}) = (${marks})`).run(...key);
  else db.query(`REPLACE INTO ${table} (${names}, ${column}) VALUES (${marks}, ?)`).run(...key, json);
}

/** Returns every row of a table, unparsed. */
export function rowsOf(db: Database, table: Table): Row[] {
  const { key, column } = TABLES[table];
  const found = db.query(`SELECT ${column}, ${key} FROM ${table}`).values() as string[][];
  return found.map(([json, ...key]) => ({ table, key, json }));
}

/** Tells whether something that came from a file is a valid row. */
export function isWholeRow({ table, key, json }: Partial<Row>): boolean {
  if (table === undefined || !Object.hasOwn(TABLES, table) || !Array.isArray(key)) return false;
  const isKey = key.length === TABLES[table].key.length && key.every((part) => typeof part === "string");
  return isKey && parseRow(table, json) !== undefined;
}

/** Reads every page and every row, and throws a `Damage` if one is bad. */
export function checkWhole(db: Database): void {
  try {
    if (db.query("PRAGMA integrity_check(1)").values()[0]?.[0] !== "ok") {
      throw new Damage(db.filename, "it fails SQLite's integrity check");
    }
  } catch (error) {
    throw asDamage(error, db.filename);
  }
  for (const table of Object.keys(TABLES) as Table[]) tablesOf(db).read(table);
}

function parseRow(table: Table, json: unknown): unknown {
  try {
    const value = JSON.parse(json as string);
    const has = (path: string): boolean => path.split(".").reduce((part, name) => part[name], value) != null;
    return value !== null && TABLES[table].needs.every(has) ? value : undefined;
  } catch {
    return undefined;
  }
}
