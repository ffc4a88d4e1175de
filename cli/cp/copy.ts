import { createWriteStream, realpathSync, statSync } from "node:fs";
import { basename, dirname, posix, resolve } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { ARCHIVE_END, type Archive, bytesOf, checked, type Entry, type OnSkipped } from "../../core/archive/archive";
import { pack } from "../../core/archive/pack";
import { Failure, ifPresent } from "../../core/lib/errors";
import { type ContainerFiles, isKernelPath, type PathInfo } from "../../core/model/container-files";
import { outputError } from "../report-error";
import type { Copy } from "./arguments";
import { existing, noFolder, place, type Side, visible } from "./placement";
import { unpackFile, unpackFolder, withOnlyFile } from "./unpack";

const ARCHIVE = "-";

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
    return pipeline(checked(archive), process.stdout, { end: false, signal }).catch(failOutput);
  }
  const { source, target } = await place(from, to);
  const archive = await files.read(source.path, signal);
  if (source.kind === "folder") return unpackFolder(archive, target, onSkipped);
  if (!isStream(to.path)) return unpackFile(archive, target);
  return withOnlyFile(archive, ({ body }) => pipeline(body, createWriteStream(target, { flags: "a" }))).catch(
    failOutput,
  );
}

async function upload(from: Side, to: Side, context: CopyContext): Promise<void> {
  if (from.path === ARCHIVE) {
    const { path, kind } = visible(to, await to.stat(to.path));
    if (kind !== "folder") throw noFolder(to, path);
    return send(process.stdin, to, path, context);
  }
  const { source, target } = await place(from, to);
  if (isStream(from.path))
    throw new Failure("usage", `${from.path} is no file or folder. Send a stream with: podwright exec -i`);
  const [owner, present] = await Promise.all([context.files.owner(), to.stat(target)]);
  visible(to, present);
  // Only the contents go into an existing folder: it keeps its owner and mode, and its parent may be read-only.
  const merges = source.kind === "folder" && present.kind === "folder";
  const archive = pack(source.path, merges ? undefined : basename(target), owner, context.onSkipped);
  await send(archive, to, merges ? present.path : dirname(target), context);
}

async function send(archive: Archive, to: Side, folder: string, { files, signal }: CopyContext): Promise<void> {
  // An entry can reach a hidden folder only from the root, since `folder` itself is not hidden.
  const refuseHidden = ({ name, type }: Entry): void => {
    const path = posix.resolve("/", String(bytesOf(name)));
    if (folder === "/" && type !== "Directory") visible(to, { path, kind: "file", hidden: isKernelPath(path) });
  };
  // If the archive cannot be read, the receiver sees only that it breaks off. This keeps the real cause.
  const unreadable = new AbortController();
  async function* chunks(): AsyncGenerator<Uint8Array> {
    try {
      yield* checked(archive, refuseHidden);
    } catch (error) {
      unreadable.abort(error);
    }
  }
  // An empty archive goes first, so that a read-only folder is refused before everything has been sent.
  await files.write(folder, Readable.from([ARCHIVE_END]), signal);
  const ended = AbortSignal.any([signal, unreadable.signal]);
  await files.write(folder, chunks(), ended).finally(() => ended.throwIfAborted());
}
