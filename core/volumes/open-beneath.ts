import {
  chmodSync,
  closeSync,
  constants,
  fstatSync,
  mkdirSync,
  openSync,
  readlinkSync,
  readSync,
  type Stats,
} from "node:fs";
import { codeOf, ifPresent } from "../lib/errors";

// Opens a name for its identity alone: a link is not followed, a pipe does not block, a device is not woken.
const O_PATH = 0o10000000;
// As in the kernel.
const MAX_LINKS = 40;

/** An open file or folder. It stays the same one, whatever a container does to its name. */
export class Handle {
  readonly descriptor: number;
  readonly stats: Stats;

  constructor(path: string | Buffer) {
    this.descriptor = openSync(path, O_PATH | constants.O_NOFOLLOW);
    this.stats = fstatSync(this.descriptor);
  }

  get path(): string {
    return `/proc/self/fd/${this.descriptor}`;
  }

  [Symbol.dispose](): void {
    closeSync(this.descriptor);
  }
}

/**
 * Opens `path` in a volume that containers can change at any moment, one name at a time. With `missing`, it makes
 * what is missing. Links are followed while they stay inside. `resolved` is the same place by a path with no links.
 */
export function openBeneath(
  root: string,
  path: string,
  missing?: "folder" | "file",
): { handle: Handle; resolved: string } {
  using top = new Handle(root);
  const trail: { name: string; handle: Handle }[] = [];
  const ahead = path.split("/");
  let links = 0;
  try {
    for (let name = ahead.shift(); name !== undefined; name = ahead.shift()) {
      if (name === "" || name === ".") continue;
      if (name === "..") {
        const left = trail.pop();
        if (!left) throw new Error("a symbolic link in it leads outside the volume");
        left.handle[Symbol.dispose]();
        continue;
      }
      const entry = `${(trail.at(-1)?.handle ?? top).path}/${name}`;
      const handle = missing
        ? (ifPresent(() => new Handle(entry)) ?? create(entry, ahead.length === 0 ? missing : "folder", top.stats.mode))
        : new Handle(entry);
      if (!handle.stats.isSymbolicLink()) {
        trail.push({ name, handle });
        continue;
      }
      handle[Symbol.dispose]();
      if (++links > MAX_LINKS) throw new Error("it has too many symbolic links");
      const target = readlinkSync(entry);
      if (target.startsWith("/")) throw new Error("a symbolic link in it leads outside the volume");
      ahead.unshift(...target.split("/"));
    }
    const resolved = trail.map(({ name }) => name).join("/");
    return { handle: trail.pop()?.handle ?? new Handle(root), resolved };
  } finally {
    for (const { handle } of trail) handle[Symbol.dispose]();
  }
}

/** Returns at most the first `limit` bytes of a file. Only a regular file is read, because a pipe would block. */
export function readBeneath(root: string, path: string, limit: number): Buffer {
  using handle = openBeneath(root, path).handle;
  if (!handle.stats.isFile()) throw new Error("it is not a regular file");
  const descriptor = openSync(handle.path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const content = Buffer.alloc(Math.min(handle.stats.size, limit));
    return content.subarray(0, readSync(descriptor, content));
  } finally {
    closeSync(descriptor);
  }
}

/** A new folder gets the mode of the volume, as from the kubelet. */
function create(entry: string, kind: "folder" | "file", volumeMode: number): Handle {
  try {
    if (kind === "folder") mkdirSync(entry);
    else closeSync(openSync(entry, "wx"));
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
    return new Handle(entry);
  }
  const handle = new Handle(entry);
  if (handle.stats.isDirectory()) chmodSync(handle.path, volumeMode & 0o7777);
  return handle;
}
