import { createWriteStream, readdirSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { create } from "tar";
import { Failure, ifPresent } from "../../core/lib/errors";
import type { Owner } from "../../core/model/container-config";
import type { ContainerFiles, PathInfo } from "../../core/model/container-files";
import { outputError } from "../report-error";
import type { Copy } from "./arguments";
import { existing, noFolder, place, type Side } from "./placement";
import { type OnSkipped, onlyFile, reportingTo, unpackFile, unpackFolder } from "./unpack";

const ARCHIVE = "-";
const EMPTY_ARCHIVE = Buffer.alloc(1024);
const READ_BYTES = 256 * 1024;

export interface CopyContext {
  files: ContainerFiles;
  signal: AbortSignal;
  onSkipped: OnSkipped;
}

export async function copy({ direction, pod, remote, local }: Copy, context: CopyContext): Promise<void> {
  const here: Side = { path: local, prefix: "", stat: localStat };
  const there: Side = { path: remote, prefix: `${pod}:`, stat: (path) => context.files.stat(path) };
  const terminal = direction === "from-pod" ? process.stdout.isTTY : process.stdin.isTTY;
  if (local === ARCHIVE && terminal) throw new Failure("usage", "- stands for a tar archive. Use a pipe or a file.");
  return direction === "from-pod" ? download(there, here, context) : upload(here, there, context);
}

/** Tells whether a path is a pipe, a device, or one of this process's file descriptors. */
function isStream(path: string): boolean {
  const stats = ifPresent(() => statSync(path));
  return /^\/dev\/(std|fd\/)/.test(path) || (stats !== undefined && !stats.isFile() && !stats.isDirectory());
}

async function localStat(typed: string): Promise<PathInfo> {
  const stats = ifPresent(() => statSync(typed));
  if (!stats) return { path: resolve(typed), kind: "absent" };
  return {
    path: isStream(typed) ? resolve(typed) : realpathSync(typed),
    kind: stats.isDirectory() ? "folder" : "file",
  };
}

async function download(from: Side, to: Side, { files, signal, onSkipped }: CopyContext): Promise<void> {
  const failOutput = (error: unknown) => Promise.reject(outputError(error));
  if (to.path === ARCHIVE) {
    const archive = await files.read((await existing(from)).path, signal);
    return pipeline(archive, process.stdout, { end: false, signal }).catch(failOutput);
  }
  const { source, target } = await place(from, to);
  const archive = await files.read(source.path, signal);
  if (source.kind === "folder") return unpackFolder(archive, target, onSkipped);
  if (!isStream(to.path)) return unpackFile(archive, target);
  return pipeline((await onlyFile(archive)).body, createWriteStream(target, { flags: "a" })).catch(failOutput);
}

async function upload(from: Side, to: Side, { files, signal, onSkipped }: CopyContext): Promise<void> {
  const send: ContainerFiles["write"] = async (folder, archive, until) => {
    // An empty archive goes first, so that a read-only folder is refused before everything has been sent.
    await files.write(folder, Readable.from([EMPTY_ARCHIVE]), until);
    await files.write(folder, archive, until);
  };
  if (from.path === ARCHIVE) {
    const { path, kind } = await to.stat(to.path);
    if (kind !== "folder") throw noFolder(to, path);
    return send(path, process.stdin, signal);
  }
  const { source, target } = await place(from, to);
  if (isStream(from.path))
    throw new Failure("usage", `${from.path} is no file or folder. Send a stream with: podwright exec -i`);
  const [owner, present] = await Promise.all([files.owner(), to.stat(target)]);
  // Only the contents go into an existing folder: it keeps its owner and mode, and its parent may be read-only.
  const merges = source.kind === "folder" && present.kind === "folder";
  if (merges && readdirSync(source.path).length === 0) return;
  const archive = pack(source.path, merges ? undefined : basename(target), owner, onSkipped);

  // If a local file cannot be read, the receiver sees only a broken archive. This keeps the real cause.
  const unreadable = new AbortController();
  async function* chunks(): AsyncGenerator<Uint8Array> {
    try {
      yield* archive;
    } catch (error) {
      unreadable.abort(error);
    }
  }
  const ended = AbortSignal.any([signal, unreadable.signal]);
  await send(merges ? present.path : dirname(target), chunks(), ended).finally(() => ended.throwIfAborted());
}

/** Packs `path` into a tar archive under `name`. With no name, it packs only the folder's contents. */
function pack(path: string, name: string | undefined, owner: Owner, onSkipped: OnSkipped): AsyncIterable<Uint8Array> {
  // The library reads `@NAME` as an archive to take entries from.
  const root = `./${basename(path)}`;
  const rename = (entry: string): string => entry.replace(/^(\.\/)?[^/]*/, () => name ?? ".");
  return create(
    {
      cwd: dirname(path),
      maxReadSize: READ_BYTES,
      onwarn: reportingTo(onSkipped),
      onWriteEntry(entry) {
        Object.assign(entry, owner, { path: rename(entry.path), uname: "", gname: "" });
        if (entry.type === "Link") entry.linkpath = rename(entry.linkpath ?? "");
      },
    },
    name === undefined ? readdirSync(path).map((child) => `${root}/${child}`) : [root],
  );
}
