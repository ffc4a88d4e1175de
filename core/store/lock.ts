import { Database } from "bun:sqlite";
import { join } from "node:path";
import { tryLockFolder } from "../host/folder-lock";
import type { Cancel } from "../lib/clock";
import { codeOf, Failure, messageOf } from "../lib/errors";

/**
 * `agent` is held by `run` alone, for as long as it lives. `work` is held by whoever changes pods: the agent, or a
 * `sync` that found none, which gives way when an agent appears.
 */
export type LockName = "agent" | "work";

const FOLDER_TRIES = 20;
const FOLDER_PAUSE_MS = 25;

/** Takes a lock of the state folder, or returns nothing if it is held. The kernel frees it however the holder ends. */
export function tryLock(stateDir: string, name: LockName, waitMs = 0): Cancel | undefined {
  const releaseFile = tryLockFile(stateDir, name, waitMs);
  if (!releaseFile || name !== "work") return releaseFile;
  // A holder that has just been killed lets go of its two locks one after the other.
  for (let tries = 0; tries < FOLDER_TRIES; tries++) {
    const releaseFolder = tryLockFolder(stateDir);
    if (releaseFolder) {
      return () => {
        releaseFolder();
        releaseFile();
      };
    }
    Bun.sleepSync(FOLDER_PAUSE_MS);
  }
  releaseFile();
  throw new Failure(
    "failed",
    `another agent is running on ${stateDir}, although its lock files have been removed. Stop it, or give this one its own --state-dir.`,
  );
}

function tryLockFile(stateDir: string, name: LockName, waitMs: number): Cancel | undefined {
  const path = join(stateDir, `${name}.lock`);
  let db: Database | undefined;
  try {
    // SQLite is the portable way to a file lock from here.
    const opened = new Database(path, { create: true });
    db = opened;
    db.run(`PRAGMA busy_timeout = ${waitMs}`);
    db.run("PRAGMA journal_mode = MEMORY");
    db.run("BEGIN EXCLUSIVE");
    return () => opened.close();
  } catch (error) {
    db?.close();
    if (codeOf(error) === "SQLITE_BUSY") return undefined;
    throw new Failure("failed", `cannot lock ${path}: ${messageOf(error)}. Check the state folder's permissions.`);
  }
}

export function isLocked(stateDir: string, name: LockName): boolean {
  const release = tryLock(stateDir, name);
  release?.();
  return release === undefined;
}
