import { closeSync, openSync } from "node:fs";
import type { Cancel } from "../lib/clock";
import { openLibc } from "./libc";

const LOCK_EX = 2;
const LOCK_NB = 4;
const EWOULDBLOCK = 11;

/**
 * Locks the folder itself, which unlike a lock file cannot be tidied away. It returns nothing if another process has
 * the lock. Where folders cannot be locked, as on NFS, it succeeds without a lock.
 */
export function tryLockFolder(path: string): Cancel | undefined {
  if (process.platform !== "linux") return () => {};
  const { libc, errno } = openLibc({ flock: { args: ["i32", "i32"], returns: "i32" } });
  const descriptor = openSync(path, "r");
  const held = libc.flock(descriptor, LOCK_EX | LOCK_NB) !== 0 && errno() === EWOULDBLOCK;
  const release = (): void => closeSync(descriptor);
  return held ? void release() : release;
}
