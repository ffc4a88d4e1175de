import {
  chmodSync,
  closeSync,
  constants,
  existsSync,
  fstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  readSync,
  renameSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { codeOf, ifPresent } from "../lib/errors";

export function isDiskFull(error: unknown): boolean {
  return ["ENOSPC", "EDQUOT"].includes(codeOf(error) ?? "");
}

/** Only for files that no container can write. */
export function readText(path: string): string | undefined {
  return ifPresent(() => readFileSync(path, "utf8"));
}

export function makePrivateFolder(path: string): void {
  mkdirSync(path, { recursive: true, mode: 0o700 });
}

/** Makes a folder and its missing parents. It sets their mode, as the agent's umask would keep out all but root. */
export function makePublicFolder(path: string): void {
  if (existsSync(path)) return;
  makePublicFolder(dirname(path));
  mkdirSync(path, { recursive: true });
  chmodSync(path, 0o755);
}

/** Makes a folder appear with exactly this mode, whatever the umask. It must not exist yet. */
export function createFolder(path: string, mode: number): void {
  makePrivateFolder(dirname(path));
  // No volume or claim has a name with a tilde.
  const draft = `${path}~`;
  mkdirSync(draft, { recursive: true });
  chmodSync(draft, mode);
  renameSync(draft, path);
}

/** Makes a file appear whole and with exactly this mode. */
export function replaceFile(path: string, content: string, mode: number): void {
  makePrivateFolder(dirname(path));
  const draft = `${path}~`;
  try {
    writeFileSync(draft, content);
  } catch (error) {
    rmSync(draft, { force: true });
    if (!isDiskFull(error) || !existsSync(path)) throw error;
    // A full disk still has the blocks of the old content. Emptying the file first would give them away.
    writeFileSync(path, content, { flag: "r+" });
    truncateSync(path, Buffer.byteLength(content));
    return;
  }
  chmodSync(draft, mode);
  renameSync(draft, path);
}

/** The last bytes of a regular file that a container can write. A link is not followed. */
export function readTail(path: string, limit: number): Buffer | undefined {
  let descriptor: number;
  try {
    descriptor = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  } catch (error) {
    if (["ENOENT", "ELOOP", "EACCES"].includes(codeOf(error) ?? "")) return undefined;
    throw error;
  }
  try {
    const stats = fstatSync(descriptor);
    if (!stats.isFile()) return undefined;
    const tail = Buffer.alloc(Math.min(stats.size, limit));
    return tail.subarray(0, readSync(descriptor, tail, 0, tail.length, stats.size - tail.length));
  } finally {
    closeSync(descriptor);
  }
}
