import { closeSync, lstatSync, openSync, readdirSync, readlinkSync, readSync } from "node:fs";
import type { HeaderData } from "tar";
import { Failure, messageOf } from "../lib/errors";
import type { Owner } from "../model/container-config";
import {
  ARCHIVE_END,
  bytesOf,
  encodeHeader,
  NO_PLAIN_FILE,
  type OnSkipped,
  paddingAfter,
  type RawName,
  rawName,
} from "./archive";

const READ_BYTES = 256 * 1024;

/**
 * Packs `source` into a tar archive under `top`. With no `top`, it packs only the folder's contents. With no `owner`,
 * files keep their own.
 */
export async function* pack(
  source: string,
  top: string | undefined,
  owner: Owner | undefined,
  onSkipped: OnSkipped,
): AsyncGenerator<Uint8Array> {
  const namesByInode = new Map<string, RawName>();

  function* entriesOf(path: RawName, name: RawName): Generator<Uint8Array> {
    const onDisk = bytesOf(path);
    const stats = lstatSync(onDisk, { bigint: true });
    const ids = owner ?? { uid: Number(stats.uid), gid: Number(stats.gid) };
    const header = (type: HeaderData["type"], size = 0, linkName = ""): Buffer =>
      encodeHeader(name, linkName, { ...ids, type, size, mode: Number(stats.mode) & 0o7777, mtime: stats.mtime });
    const inode = `${stats.dev}:${stats.ino}`;
    if (stats.isDirectory()) {
      const children = readdirSync(onDisk, "buffer").map((child) => child.toString("latin1"));
      if (name !== ".") yield header("Directory");
      for (const child of children.sort()) yield* unlessUnreadable(`${path}/${child}`, `${name}/${child}`);
    } else if (stats.isSymbolicLink()) {
      yield header("SymbolicLink", 0, readlinkSync(onDisk, "buffer").toString("latin1"));
    } else if (!stats.isFile()) {
      onSkipped(`${onDisk}: ${NO_PLAIN_FILE}`, true);
    } else if (namesByInode.has(inode)) {
      yield header("Link", 0, namesByInode.get(inode));
    } else {
      yield* fileWith(header("File", Number(stats.size)), onDisk, Number(stats.size));
      if (stats.nlink > 1) namesByInode.set(inode, name);
    }
  }

  /** An error before an entry's header leaves only that entry out. One in its body is a Failure, which ends the copy. */
  function* unlessUnreadable(path: RawName, name: RawName): Generator<Uint8Array> {
    try {
      yield* entriesOf(path, name);
    } catch (error) {
      if (error instanceof Failure) throw error;
      onSkipped(`${bytesOf(path)}: ${messageOf(error)}`, false);
    }
  }

  yield* entriesOf(rawName(source), rawName(top ?? "."));
  yield ARCHIVE_END;
}

function* fileWith(header: Buffer, path: Buffer, size: number): Generator<Uint8Array> {
  const file = openSync(path, "r");
  try {
    yield header;
    for (let left = size; left > 0; ) {
      const chunk = Buffer.allocUnsafe(Math.min(left, READ_BYTES));
      const length = readSync(file, chunk);
      if (length === 0) throw new Error("it shrank while it was read");
      yield chunk.subarray(0, length);
      left -= length;
    }
    if (paddingAfter(size).length > 0) yield paddingAfter(size);
  } catch (error) {
    throw new Failure("failed", `cannot copy ${path}: ${messageOf(error)}`);
  } finally {
    closeSync(file);
  }
}
