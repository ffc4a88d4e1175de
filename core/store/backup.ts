import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quietly } from "../lib/errors";
import { STORE_FORMAT } from "./database";
import { isWholeRow, type Row, type Table } from "./tables";

/** Events are not backed up because they are only history, nor cached objects because the API server has them. */
export const BACKED_UP_TABLES: Table[] = ["settings", "manifests", "pods", "workloads", "apps", "revisions"];

/**
 * Backup keeps a second copy of the database's rows in the folder `spare`, one file each. It preserves what no
 * container's label can tell, such as a synced manifest or that a pod has finished. Secrets are encrypted as in the
 * database. No call throws, because the node can do without the copy.
 */
export class Backup {
  readonly #folder: string;
  /** These rows, by file name, did not fit on the disk. Each write tries them again. */
  readonly #owed = new Map<string, Row>();

  constructor(stateDir: string) {
    this.#folder = join(stateDir, "spare");
  }

  /** Returns the rows of all files that are not damaged. */
  rows(): Row[] {
    return this.#names().flatMap((name) => {
      const { format, ...row } = quietly(() => JSON.parse(this.#read(name))) ?? {};
      return format <= STORE_FORMAT && isWholeRow(row) && nameOf(row) === name ? [row] : [];
    });
  }

  write(rows: Row[]): void {
    for (const row of rows.filter(({ table }) => BACKED_UP_TABLES.includes(table))) {
      if (row.json === undefined) this.#drop(row);
      else this.#put(row);
    }
    for (const row of this.#owed.values()) if (!this.#put(row)) return;
  }

  /** Makes the backup equal to the database, which it may not be after a crash or a full disk. */
  match(rows: Row[]): void {
    const wanted = new Set(rows.map(nameOf));
    for (const name of this.#names()) if (!wanted.has(name)) quietly(() => rmSync(join(this.#folder, name)));
    this.write(rows.filter((row) => quietly(() => this.#read(nameOf(row))) !== serializeRow(row)));
  }

  #names(): string[] {
    return (quietly(() => readdirSync(this.#folder)) ?? []).filter((name) => /^[a-z]+-[0-9a-z]+\.json$/.test(name));
  }

  #read(name: string): string {
    return readFileSync(join(this.#folder, name), "utf8").trimEnd();
  }

  #put(row: Row): boolean {
    const name = nameOf(row);
    const path = join(this.#folder, name);
    try {
      const size = statSync(path, { throwIfNoEntry: false })?.size;
      if (size === undefined) mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      // The file is overwritten in place, in one write. A rename over it would flush to the disk at once, and hold up
      // the engine.
      const text = serializeRow(row);
      const padding = " ".repeat(Math.max(0, (size ?? 0) - Buffer.byteLength(text)));
      writeFileSync(path, text + padding, { mode: 0o600, flag: size === undefined ? "w" : "r+" });
      this.#owed.delete(name);
      return true;
    } catch {
      // An outdated copy could bring back a pod that was deleted.
      quietly(() => rmSync(path));
      this.#owed.set(name, row);
      return false;
    }
  }

  #drop(row: Row): void {
    quietly(() => rmSync(join(this.#folder, nameOf(row))));
    this.#owed.delete(nameOf(row));
  }
}

function nameOf({ table, key }: Row): string {
  return `${table}-${Bun.hash.xxHash64(JSON.stringify(key)).toString(36)}.json`;
}

function serializeRow({ table, key, json }: Row): string {
  return JSON.stringify({ format: STORE_FORMAT, table, key, json });
}
