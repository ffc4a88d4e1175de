import {
  chmodSync,
  closeSync,
  lchownSync,
  linkSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path/posix";
import { codeOf, Failure, ifPresent, messageOf } from "../lib/errors";
import type { Owner } from "../model/container-config";
import { type Archive, bytesOf, type Entry, type RawName, rawName, readArchive } from "./archive";

/**
 * Unpacks an archive into a folder, with its owners, modes and times. It follows the links that it finds on the way, so the
 * caller must have changed its root first. Pipes and devices are left out. The owners' IDs count up from `firstID`.
 */
export async function extract(archive: Archive, folder: string, firstID: Owner = { uid: 0, gid: 0 }): Promise<void> {
  const pathOf = (name: RawName): RawName => `${rawName(folder)}/${join("/", name).slice(1)}`.replace(/(.)\/+$/, "$1");
  const folders: [Buffer, Entry][] = [];
  for await (const packed of readArchive(archive)) {
    const entry = { ...packed, uid: firstID.uid + packed.uid, gid: firstID.gid + packed.gid };
    const path = pathOf(entry.name);
    try {
      const present = ifPresent(() => lstatSync(bytesOf(path)));
      const isFolder = entry.type === "Directory";
      if (present && present.isDirectory() !== isFolder && !(isFolder && path === pathOf("")))
        throw new Error(isFolder ? "a folder does not replace a file" : "a file does not replace a folder");
      mkdirSync(bytesOf(isFolder ? path : dirname(path)), { recursive: true, mode: 0o755 });
      // Writing into a folder changes its time, so that is set last. The target's own is left alone.
      if (isFolder && path !== pathOf("")) folders.push([bytesOf(path), entry]);
      else if (["File", "SymbolicLink", "Link"].includes(entry.type)) await place(entry, path, pathOf(entry.linkName));
    } catch (error) {
      if (error instanceof Failure) throw error;
      throw new Failure(
        "failed",
        `${bytesOf(path)}: ${codeOf(error) === "EROFS" ? "it is read-only" : (codeOf(error) ?? messageOf(error))}`,
      );
    }
  }
  for (const [path, entry] of folders.reverse()) setAttributes(path, entry);
}

/** The entry is made under another name first, so that an earlier file is replaced only by a whole one. */
async function place(entry: Entry, path: RawName, original: RawName): Promise<void> {
  const draft = bytesOf(`${dirname(path)}/.podwright-${crypto.randomUUID()}`);
  try {
    if (entry.type === "Link") linkSync(bytesOf(original), draft);
    else if (entry.type === "SymbolicLink") symlinkSync(bytesOf(entry.linkName), draft);
    else {
      const file = openSync(draft, "wx", 0o600);
      try {
        for await (const chunk of entry.body) writeFileSync(file, chunk);
      } finally {
        closeSync(file);
      }
    }
    if (entry.type !== "Link") setAttributes(draft, entry);
    renameSync(draft, bytesOf(path));
  } finally {
    rmSync(draft, { force: true });
  }
}

function setAttributes(path: Buffer, { type, uid, gid, mode, mtime }: Entry): void {
  // A change of owner clears setuid, so the mode comes after it.
  lchownSync(path, uid, gid);
  if (type !== "SymbolicLink") chmodSync(path, mode & 0o7777);
  lutimesSync(path, mtime, mtime);
}
