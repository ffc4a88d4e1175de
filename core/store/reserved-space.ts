import { constants, type Database } from "bun:sqlite";
import { appendFileSync, statfsSync, statSync } from "node:fs";
import { pragma } from "./database";

const FREE_BYTES = 2 ** 20;
const LOG_BYTES = 3 * 2 ** 20;
/** The WAL is checkpointed at this size. The rest of LOG_BYTES is room for the transaction that crosses it. */
const CHECKPOINT_AT_BYTES = 2 * 2 ** 20;
const SMALLEST_STEP_BYTES = 64 * 1024;

/**
 * ReservedSpace keeps the database writable on a full disk, by allocating its space in advance: free pages in the file,
 * and a WAL that already has its full length. A ballast file to delete would not do, since whatever filled the disk
 * takes that space too.
 */
export class ReservedSpace {
  readonly #pageBytes: number;

  constructor(private readonly db: Database) {
    this.#pageBytes = pragma(db, "page_size");
    db.fileControl(constants.SQLITE_FCNTL_PERSIST_WAL, 1);
    db.run(`PRAGMA wal_autocheckpoint = ${CHECKPOINT_AT_BYTES / this.#pageBytes}`);
    this.#forbidGrowth();
  }

  /** Grows the files, as far as the disk allows, so that headroom is left after a write of this size. */
  prepare(bytes: number): void {
    const { db } = this;
    const free = pragma(db, "freelist_count") * this.#pageBytes;
    if (free >= bytes + FREE_BYTES / 2) return;
    const { bavail, bsize } = statfsSync(db.filename);
    // Only a part of the free space is used, because the padding is written to the WAL as well as to the file.
    const affordable = Math.floor((bavail * bsize) / 4);
    const padding = Math.min(bytes + FREE_BYTES, affordable);
    if (padding < free + SMALLEST_STEP_BYTES) return;
    try {
      db.run(`PRAGMA max_page_count = ${2 ** 30}; DROP TABLE IF EXISTS padding`);
      db.run(`CREATE TABLE padding AS SELECT zeroblob(${padding})`);
      db.run("PRAGMA wal_checkpoint; DROP TABLE padding; PRAGMA shrink_memory");
      // Appending zeros is safe, because SQLite reads a WAL only as far as its checksums hold.
      const log = `${db.filename}-wal`;
      appendFileSync(log, Buffer.alloc(Math.max(0, Math.min(affordable, LOG_BYTES - statSync(log).size))));
    } catch {
      // The disk filled meanwhile. The write may fit all the same.
    } finally {
      this.#forbidGrowth();
    }
  }

  /**
   * The database may not grow by itself. A page that fits the WAL and not the file would block every checkpoint, and in
   * the end even deletions.
   */
  #forbidGrowth(): void {
    this.db.run(`PRAGMA max_page_count = ${pragma(this.db, "page_count")}`);
  }
}
