import { existsSync, readFileSync } from "node:fs";

const MOUNT_TABLE = "/proc/self/mountinfo";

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

/** Throws if a mount stays, since deleting the folder would then delete whatever is mounted there. */
export function unmountAll(folder: string): void {
  for (const path of mountsUnder(folder)) Bun.spawnSync(["umount", "--lazy", path]);
  const [left] = mountsUnder(folder);
  if (left) throw new Error(`cannot unmount ${left}`);
}
