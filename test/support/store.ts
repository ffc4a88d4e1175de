import type { Store } from "../../core/model/store";
import { databasePath, openDatabase } from "../../core/store/database";
import { SqliteStore } from "../../core/store/sqlite-store";
import { tablesOf } from "../../core/store/tables";

/** The database alone, which is quick to make. */
export function openStore(stateDir: string): Store {
  return new SqliteStore(tablesOf(openDatabase(databasePath(stateDir))), stateDir);
}
