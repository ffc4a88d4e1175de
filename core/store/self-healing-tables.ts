import type { Database } from "bun:sqlite";
import { existsSync, renameSync, rmSync } from "node:fs";
import { type Clock, timestamp } from "../lib/clock";
import { Failure, messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { BACKED_UP_TABLES, Backup } from "./backup";
import { asDamage, Damage, databasePath, NewerFormat, openDatabase, openToRead } from "./database";
import { ReservedSpace } from "./reserved-space";
import { checkWhole, type Row, rowsOf, type Table, type Tables, tablesOf } from "./tables";

interface Opened {
  tables: Tables;
  reservedSpace: ReservedSpace;
}

/** SelfHealingTables survive a full disk, and the loss of their file or damage to it, at the start or later. */
export class SelfHealingTables implements Tables {
  readonly #path: string;
  readonly #backup: Backup;
  /** This is absent after a rebuild that failed. The next call tries again. */
  #opened: Opened | undefined;
  #closed = false;

  constructor(
    stateDir: string,
    private readonly deps: { clock: Pick<Clock, "now">; logger: Logger },
  ) {
    this.#path = databasePath(stateDir);
    this.#backup = new Backup(stateDir);
    const damage = findDamage(this.#path);
    if (damage) this.#setAside(damage);
    this.#use(() => {});
  }

  read<T>(table: Table, clause?: string, ...values: string[]): T[] {
    return this.#use(({ tables }) => tables.read<T>(table, clause, ...values));
  }

  keys(table: Table): string[][] {
    return this.#use(({ tables }) => tables.keys(table));
  }

  write(rows: Row[], more?: (db: Database) => void): void {
    this.#use((opened) => writeWithRoom(opened, rows, more));
    this.#backup.write(rows);
  }

  close(): void {
    this.#closed = true;
    this.#opened?.tables.close();
  }

  #use<T>(work: (opened: Opened) => T): T {
    // The database must not be reopened, because another process may have the state folder's lock by now.
    if (this.#closed) throw new Error("the store is closed");
    try {
      return work(this.#open());
    } catch (cause) {
      const error = asDamage(cause, this.#path);
      if (!(error instanceof Damage)) throw error;
      this.#setAside(error);
      return work(this.#open());
    }
  }

  #open(): Opened {
    if (this.#opened) return this.#opened;
    const db = openDatabase(this.#path);
    try {
      const opened = { tables: tablesOf(db), reservedSpace: new ReservedSpace(db) };
      const rows = BACKED_UP_TABLES.flatMap((table) => rowsOf(db, table));
      // A database in use has at least its node's identity, so an empty one is new and gets the backup's rows.
      if (rows.length > 0) this.#backup.match(rows);
      else this.#restore(opened);
      this.#opened = opened;
      return opened;
    } catch (error) {
      db.close();
      throw error;
    }
  }

  #restore(opened: Opened): void {
    const rows = this.#backup.rows();
    if (rows.length === 0) return;
    try {
      writeWithRoom(opened, rows);
    } catch (error) {
      throw new Failure("failed", `cannot rebuild ${this.#path}: ${messageOf(error)}. Check the disk's free space.`);
    }
    const message = `${this.#path} was rebuilt from its spare copy, without the pods' earlier events`;
    this.deps.logger.warn(message, { reason: "StoreRebuilt" });
  }

  #setAside({ finding }: Damage): void {
    this.#opened?.tables.close();
    this.#opened = undefined;
    const stem = `${this.#path}.damaged-${timestamp(this.deps.clock.now()).replace(/[-:]/g, "")}`;
    let aside = stem;
    for (let serial = 2; existsSync(aside); serial++) aside = `${stem}-${serial}`;
    // The database is moved before its WAL file, because without the WAL it could pass for undamaged after a crash.
    for (const suffix of ["", "-wal"])
      if (existsSync(this.#path + suffix)) renameSync(this.#path + suffix, aside + suffix);
    rmSync(`${this.#path}-shm`, { force: true });
    const message = `${this.#path} is damaged: ${finding}. It is set aside as ${aside}, which you may delete.`;
    this.deps.logger.warn(message, { reason: "StoreDamaged" });
  }
}

function writeWithRoom({ tables, reservedSpace }: Opened, rows: Row[], more?: (db: Database) => void): void {
  // Twice the rows' size is reserved, because pages are seldom full.
  reservedSpace.prepare(2 * rows.reduce((bytes, { json = "" }) => bytes + Buffer.byteLength(json), 0));
  tables.write(rows, more);
}

/** findDamage only reads, so a file that is refused or set aside stays as it was. */
function findDamage(path: string): Damage | undefined {
  try {
    using db = existsSync(path) ? openToRead(path) : undefined;
    if (db) checkWhole(db);
  } catch (error) {
    if (error instanceof Damage) return error;
    if (error instanceof NewerFormat) throw error;
    // Any other failure is left to the open for writing, which gets past it or explains it.
  }
  return undefined;
}
