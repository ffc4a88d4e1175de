import type { BigIntStats } from "node:fs";
import { lstat, readdir, statfs } from "node:fs/promises";
import type { DiskUsage, FilesystemUsage } from "../model/disk-usage";

const BLOCK_BYTES = 512;
/** The agent's other work gets a turn after each batch. */
const BATCH = 64;
const SLASH = Buffer.from("/");

/** Returns undefined when the agent may not look at the path. */
export async function readFilesystemUsage(path: string): Promise<FilesystemUsage | undefined> {
  const found = await statfs(path).catch(() => undefined);
  if (!found) return undefined;
  const { bsize, blocks, bfree, bavail, files, ffree } = found;
  return {
    availableBytes: bavail * bsize,
    capacityBytes: blocks * bsize,
    usedBytes: (blocks - bfree) * bsize,
    inodesFree: ffree,
    inodes: files,
    inodesUsed: files - ffree,
  };
}

/**
 * Counts as `du -sx` does: in blocks, a hard-linked file once, and nothing beyond a symbolic link or a mount. What
 * vanishes meanwhile or may not be read is left out. If that is the folder itself, it returns undefined.
 */
export async function readFolderUsage(folder: string): Promise<Required<DiskUsage> | undefined> {
  const root = await statOf(folder);
  if (!root?.isDirectory()) return undefined;
  const usage = { usedBytes: Number(root.blocks) * BLOCK_BYTES, inodesUsed: 1 };
  const linked = new Set<bigint>();
  // Paths are kept as bytes, since a name need not be UTF-8.
  const pending: Buffer[] = [Buffer.from(folder)];
  const count = async (path: Buffer): Promise<void> => {
    const stats = await statOf(path);
    if (stats?.dev !== root.dev || linked.has(stats.ino)) return;
    if (stats.isDirectory()) pending.push(path);
    else if (stats.nlink > 1) linked.add(stats.ino);
    usage.usedBytes += Number(stats.blocks) * BLOCK_BYTES;
    usage.inodesUsed++;
  };
  for (let next = pending.pop(); next; next = pending.pop()) {
    const parent = next;
    const names = await readdir(parent, { encoding: "buffer" }).catch(() => []);
    for (let start = 0; start < names.length; start += BATCH)
      await Promise.all(names.slice(start, start + BATCH).map((name) => count(Buffer.concat([parent, SLASH, name]))));
  }
  return usage;
}

function statOf(path: string | Buffer): Promise<BigIntStats | undefined> {
  return lstat(path, { bigint: true }).catch(() => undefined);
}
