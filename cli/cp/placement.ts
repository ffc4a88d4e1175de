import { basename, dirname, join } from "node:path/posix";
import { Failure } from "../../core/lib/errors";
import type { PathInfo } from "../../core/model/container-files";

/** One side of a copy. */
export interface Side {
  /** The path as the user typed it. */
  path: string;
  /** Goes before a path in messages: `web:`. */
  prefix: string;
  stat(path: string): Promise<PathInfo>;
}

export interface Placement {
  source: PathInfo;
  /** The path that the copy will have. Its parent folder exists. */
  target: string;
}

/** Decides where a copy goes, by the rules of `cp -r`. */
export async function place(from: Side, to: Side): Promise<Placement> {
  const source = await existing(from);
  const destination = visible(to, await to.stat(to.path));
  const name = basename(from.path);
  const onlyContents = name === "." || name === ".." || name === "";
  if (destination.kind === "folder")
    return { source, target: onlyContents ? destination.path : join(destination.path, name) };
  if (destination.kind === "file" && source.kind === "folder")
    throw new Failure("failed", `${from.prefix}${from.path} is a folder, and ${to.prefix}${to.path} is a file`);
  if (to.path.endsWith("/") && source.kind === "file") throw noFolder(to, to.path);
  const parent = await to.stat(dirname(destination.path));
  if (parent.kind !== "folder") throw noFolder(to, parent.path);
  return { source, target: join(parent.path, basename(destination.path)) };
}

export async function existing(side: Side): Promise<PathInfo> {
  const found = visible(side, await side.stat(side.path));
  if (found.kind !== "absent") return found;
  throw new Failure("not-found", `${side.prefix}${found.path}: no such file or folder`);
}

/** Refuses a hidden path. The engine would copy to or from a folder of that name which the container never sees. */
export function visible({ prefix }: Side, found: PathInfo): PathInfo {
  if (!found.hidden) return found;
  const wayOut = "Pipe the data through `podwright exec -i`, or use a volume.";
  throw new Failure("failed", `${prefix}${found.path}: the engine cannot reach /proc, /sys and /dev. ${wayOut}`);
}

export function noFolder({ prefix }: Side, path: string): Failure {
  return new Failure("not-found", `${prefix}${path}: no such folder`);
}
