import { chmodSync, existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, renameSync, rmSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";

const MOUNT_TABLE = "/proc/self/mountinfo";
// A socket's path has at most 107 bytes, and the tests put theirs three folders further down.
const MAX_PARENT_LENGTH = 32;

/** What is downloaded or built once stays here. */
export const CACHE_FOLDER = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "podwright");

/** Makes the folder unless it exists. It appears whole or not at all. */
export async function fillCache(folder: string, fill: (draft: string) => Promise<void>): Promise<void> {
  if (existsSync(folder)) return;
  const draft = `${folder}.${process.pid}`;
  try {
    mkdirSync(draft, { recursive: true });
    await fill(draft);
    if (!existsSync(folder)) renameSync(draft, folder);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

/** A new temporary folder that suits sockets, and lies outside /run, which a private engine hides. */
export function makeScratchFolder(): string {
  const usual = realpathSync(tmpdir());
  const parent = usual.length > MAX_PARENT_LENGTH || usual.startsWith("/run/") ? realpathSync("/tmp") : usual;
  const folder = mkdtempSync(join(parent, "podwright-"));
  chmodSync(folder, 0o711);
  return folder;
}

/** The mount points at and below a folder, the last mounted first: the order to unmount them in. */
export function mountsUnder(folder: string): string[] {
  if (!existsSync(MOUNT_TABLE)) return [];
  return readFileSync(MOUNT_TABLE, "utf8")
    .split("\n")
    .map((line) => line.split(" ")[4] ?? "")
    .map((path) => path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8))))
    .filter((path) => path === folder || path.startsWith(`${folder}/`))
    .reverse();
}

/** Unmounts first, and refuses to go on if a mount stays: it could be a host folder that a pod was given. */
export function removeFolder(folder: string): void {
  for (const path of mountsUnder(folder)) Bun.spawnSync(["umount", "--lazy", path]);
  const [left] = mountsUnder(folder);
  if (left) throw new Error(`cannot unmount ${left}`);
  rmSync(folder, { recursive: true, force: true });
}
