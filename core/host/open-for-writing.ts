import { closeSync, constants, openSync } from "node:fs";
import { openLibc } from "./libc";

const F_SETSIG = 10;
const F_SETLEASE = 1024;
const F_RDLCK = 0;
const SIGURG = 23;
const EAGAIN = 11;

const bindFcntl = () => openLibc({ fcntl: { args: ["i32", "i32", "i32"], returns: "i32" } });
let bound: ReturnType<typeof bindFcntl> | undefined;

/**
 * Tells whether some process is still writing the file, since a half-written manifest may be valid YAML. The kernel
 * shows that by refusing a read lease. The answer is false for another user's file, and on a file system without
 * leases.
 */
export function isOpenForWriting(path: string): boolean {
  if (process.platform !== "linux") return false;
  let descriptor: number | undefined;
  try {
    bound ??= bindFcntl();
    const { libc, errno } = bound;
    descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    // A writer that comes during the lease raises a signal. The default one, SIGIO, would end the agent.
    if (libc.fcntl(descriptor, F_SETSIG, SIGURG) !== 0) return false;
    return libc.fcntl(descriptor, F_SETLEASE, F_RDLCK) !== 0 && errno() === EAGAIN;
  } catch {
    return false;
  } finally {
    // Closing gives the lease back.
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
