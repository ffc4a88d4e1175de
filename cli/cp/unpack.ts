import {
  type BigIntStats,
  chmodSync,
  closeSync,
  linkSync,
  lstatSync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path/posix";
import {
  type Archive,
  bytesOf,
  type Entry,
  NO_PLAIN_FILE,
  type OnSkipped,
  type RawName,
  rawName,
  readArchive,
} from "../../core/archive/archive";
import { Failure, ifPresent, messageOf } from "../../core/lib/errors";

type Kind = "file" | "folder" | "link";

const KINDS: Partial<Record<Entry["type"], Kind>> = {
  File: "file",
  Link: "file",
  Directory: "folder",
  SymbolicLink: "link",
};
const SPECIAL_TYPES: Entry["type"][] = ["FIFO", "CharacterDevice", "BlockDevice"];

function statsOf(path: RawName): BigIntStats | undefined {
  return ifPresent(() => lstatSync(bytesOf(path), { bigint: true }));
}

/**
 * Says why `path` cannot be replaced, if what is there is of another kind. So nothing is written through a symbolic
 * link either: an earlier copy may have left one, whose target a container chose.
 */
function conflictAt(path: RawName, kind: Kind): string | undefined {
  const stats = statsOf(path);
  if (!stats) return undefined;
  const plain = stats.isFile() ? "file" : "socket, pipe or device";
  const present = stats.isSymbolicLink() ? "link" : stats.isDirectory() ? "folder" : plain;
  return present === kind ? undefined : `${bytesOf(path)} is a ${present}, which a ${kind} does not replace`;
}

function requirePlace(path: RawName, kind: Kind): void {
  const conflict = conflictAt(path, kind);
  if (conflict) throw new Failure("failed", `${conflict}. Remove it, or copy to another name.`);
}

/** Has `make` create the entry under another name first, so that an earlier one is replaced only by a whole one. */
async function replace(path: RawName, make: (draft: Buffer) => void | Promise<void>): Promise<void> {
  const draft = bytesOf(`${dirname(path)}/.podwright-${crypto.randomUUID()}`);
  try {
    await make(draft);
    renameSync(draft, bytesOf(path));
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  }
}

/** As with `cp`, a file that is overwritten keeps its mode. No file gets setuid or setgid. */
function writeFile(path: RawName, { body, mode, mtime }: Entry): Promise<void> {
  return replace(path, async (draft) => {
    const file = openSync(draft, "wx", 0o600);
    try {
      for await (const chunk of body) writeFileSync(file, chunk);
    } finally {
      closeSync(file);
    }
    utimesSync(draft, mtime, mtime);
    chmodSync(draft, Number(statsOf(path)?.mode ?? mode) & 0o777);
  });
}

/** Hands the archive's one file to `use`. */
export async function withOnlyFile(archive: Archive, use: (entry: Entry) => Promise<void>): Promise<void> {
  // Leaving the loop closes the archive, so `use` is awaited first.
  for await (const entry of readArchive(archive)) if (entry.type === "File") return await use(entry);
  throw new Failure("failed", NO_PLAIN_FILE);
}

export async function unpackFile(archive: Archive, target: string): Promise<void> {
  requirePlace(rawName(target), "file");
  await withOnlyFile(archive, (entry) => writeFile(rawName(target), entry));
}

/** Unpacks what is in the archive's one folder. Nothing is written outside the target, whatever the archive holds. */
export async function unpackFolder(archive: Archive, target: string, onSkipped: OnSkipped): Promise<void> {
  const root = rawName(target);
  requirePlace(root, "folder");
  // An entry goes only into a folder that this copy has made or checked, and a hard link only to a file that it wrote.
  const placed = new Map<RawName, Kind>();
  const inodes = new Set<string>();
  const newFolders: [RawName, Entry][] = [];
  const inodeAt = (path: RawName, stats = statsOf(path)): string => `${stats?.dev}:${stats?.ino}`;
  const pathOf = (name: RawName): RawName => [root, ...name.replace(/\/$/, "").split("/").slice(1)].join("/");

  async function place(entry: Entry): Promise<void> {
    const [path, kind] = [pathOf(entry.name), KINDS[entry.type]];
    if (!kind) throw new Error(`its type, ${entry.type}, is not supported`);
    const isInside = placed.get(path.replace(/\/[^/]*$/, "")) === "folder" && !/\/\.{0,2}$/.test(path);
    if (path === root ? kind !== "folder" : !isInside) throw new Error("it is in no folder of this copy");
    const conflict = conflictAt(path, kind);
    if (conflict) throw new Error(conflict);
    // Two names lead to one file where the file system ignores case.
    if (inodes.has(inodeAt(path))) throw new Error("another entry of this copy has taken its place");
    if (kind === "link") await replace(path, (draft) => symlinkSync(bytesOf(entry.linkName), draft));
    else if (entry.type === "File") await writeFile(path, entry);
    else if (entry.type === "Link") {
      const original = pathOf(entry.linkName);
      if (placed.get(original) !== "file") throw new Error("it is a hard link to a file that was not copied");
      await replace(path, (draft) => linkSync(bytesOf(original), draft));
    } else if (!statsOf(path)) {
      // A new folder stays private and writable until all is in it.
      mkdirSync(bytesOf(path), 0o700);
      newFolders.push([path, entry]);
    }
    placed.set(path, kind);
    inodes.add(inodeAt(path));
  }

  for await (const entry of readArchive(archive)) {
    if (SPECIAL_TYPES.includes(entry.type)) onSkipped(`${bytesOf(entry.name)}: ${NO_PLAIN_FILE}`, true);
    else
      await place(entry).catch((error) => {
        if (error instanceof Failure) throw error;
        onSkipped(`${bytesOf(entry.name)}: ${messageOf(error)}`, false);
      });
  }
  for (const [path, { mode, mtime }] of newFolders.reverse()) {
    utimesSync(bytesOf(path), mtime, mtime);
    chmodSync(bytesOf(path), mode & 0o3777);
  }
}
