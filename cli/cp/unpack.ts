import {
  chmodSync,
  createWriteStream,
  lstatSync,
  mkdirSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { entries, extract, type ReadEntry } from "tar";
import { Failure, ifPresent, messageOf } from "../../core/lib/errors";

type Archive = AsyncIterable<Uint8Array>;

/** Is called for each entry that is left out. Sockets, pipes and devices are `harmless`: no copy includes them. */
export type OnSkipped = (message: string, harmless: boolean) => void;

export function reportingTo(onSkipped: OnSkipped): (code: string, message: string, data: unknown) => void {
  return (code, message, data) => {
    if (code === "TAR_BAD_ARCHIVE") throw new Failure("failed", `the archive was cut short or is damaged: ${message}`);
    const { entry, path = entry?.path } = data as { path?: string; entry?: { path?: string } };
    onSkipped(path && !message.includes(path) ? `${path}: ${message}` : message, code === "TAR_ENTRY_UNSUPPORTED");
  };
}

/** Refuses to write through a symbolic link: an earlier copy may have left one, whose target a container chose. */
function refuseLink(path: string): void {
  if (ifPresent(() => lstatSync(path))?.isSymbolicLink())
    throw new Failure(
      "failed",
      `${path} is a link, and nothing is written through one. Remove it, or name it in full.`,
    );
}

/** Writes the archive's one file. It replaces an earlier one only once it is whole. */
export async function unpackFile(archive: Archive, target: string): Promise<void> {
  refuseLink(target);
  const before = ifPresent(() => lstatSync(target));
  if (before?.isDirectory()) throw new Failure("failed", `${target} is a folder, which a file cannot replace`);
  const { body, mode = 0o644 } = await onlyFile(archive);
  const draft = join(dirname(target), `.podwright-${crypto.randomUUID()}`);
  try {
    await pipeline(body, createWriteStream(draft, { flags: "wx", mode: (before?.mode ?? mode) & 0o777 }));
    renameSync(draft, target);
  } finally {
    rmSync(draft, { force: true });
  }
}

export async function onlyFile(archive: Archive): Promise<ReadEntry> {
  const { value: entry } = await entries(archive, { strict: true }).next();
  if (entry?.type === "File") return entry;
  throw new Failure("failed", "only files and folders can be copied, and no socket, pipe or device");
}

/** Unpacks what is in the archive's one folder. Nothing is written outside the target, whatever the archive holds. */
export async function unpackFolder(archive: Archive, target: string, onSkipped: OnSkipped): Promise<void> {
  refuseLink(target);
  const links: [path: string, linkpath: string][] = [];
  // A new folder stays private until the archive gives its mode.
  let lacksMode = mkdirSync(target, { recursive: true, mode: 0o700 }) !== undefined;
  await extract({
    input: archive,
    cwd: target,
    strip: 1,
    preserveOwner: false,
    onwarn: reportingTo(onSkipped),
    // The library would refuse a link to a link, and make an absolute one relative.
    filter(path, { type, linkpath = "", mode = 0o755 }) {
      if (lacksMode) chmodSync(target, (mode | 0o700) & 0o777 & ~process.umask());
      lacksMode = false;
      if (type === "SymbolicLink") links.push([path, linkpath]);
      return type !== "SymbolicLink";
    },
  });
  const root = realpathSync(target);
  for (const [path, linkpath] of links) {
    try {
      makeLink(root, path, linkpath);
    } catch (error) {
      onSkipped(`${path}: ${messageOf(error)}`, false);
    }
  }
}

/**
 * Creates a symbolic link. Links are made last, so that no file is written through one; a link under a link is refused.
 */
function makeLink(root: string, entryPath: string, linkpath: string): void {
  const parts = entryPath.split("/").slice(1);
  const path = join(root, ...parts);
  if (parts.includes("..") || !path.startsWith(join(root, "/")) || realpathSync(dirname(path)) !== dirname(path))
    throw new Error("it would lie outside the target");
  rmSync(path, { force: true });
  symlinkSync(linkpath, path);
}
