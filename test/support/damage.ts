import { Database } from "bun:sqlite";
import { readFileSync, truncateSync, writeFileSync } from "node:fs";

const PAGE_BYTES = 4096;

/** Also moves the log's contents into the file, if nobody else has it open. */
export function runSql(path: string, sql: string) {
  using db = new Database(path);
  db.run(sql);
}

function overwrite(path: string, from: number, to: number) {
  runSql(path, "PRAGMA wal_checkpoint(TRUNCATE)");
  writeFileSync(path, readFileSync(path).fill("junk", from, to));
}

/** The ways in which a database that nobody has open may go bad. */
export const DAMAGES: Record<string, (path: string) => void> = {
  "a bad header": (path) => overwrite(path, 0, 100),
  "damaged pages": (path) => overwrite(path, PAGE_BYTES, 5 * PAGE_BYTES),
  "cut short"(path) {
    runSql(path, "PRAGMA wal_checkpoint(TRUNCATE)");
    truncateSync(path, 2.5 * PAGE_BYTES);
  },
  "a row of bad JSON": (path) => runSql(path, "UPDATE pods SET record = substr(record, 1, 40)"),
  "a row that is no record": (path) => runSql(path, "UPDATE pods SET record = '{}'"),
  "a lost table": (path) => runSql(path, "DROP TABLE manifests"),
  "a lost format number": (path) => runSql(path, "PRAGMA user_version = 0"),
};
