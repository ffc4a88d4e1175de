import { MINUTE } from "../lib/clock";
import type { Owner } from "./container-config";

/** A copy takes as long as its size asks. Its user is who ends one that hangs. */
export const LONGEST_COPY_MS = 24 * 60 * MINUTE;

/** A path in a container, with its links followed. */
export interface PathInfo {
  /** Absolute. */
  path: string;
  kind: "file" | "folder" | "absent";
}

/** A container's files, through its engine: it need not run, nor have any program. Archives are tar streams. */
export interface ContainerFiles {
  /** A relative path begins at the container's working directory. */
  stat(path: string): Promise<PathInfo>;
  /** The user that the container runs as. */
  owner(): Promise<Owner>;
  /** Its entries begin with the last part of the path. The container cannot be inspected until it has been read. */
  read(path: string, signal: AbortSignal): Promise<AsyncIterable<Uint8Array>>;
  /** Unpacks into a folder that exists. Neither a file nor a folder replaces one of the other kind. */
  write(folder: string, archive: AsyncIterable<Uint8Array>, signal: AbortSignal): Promise<void>;
}

/** Opens them anew for each call. */
export function lazyFiles(open: () => Promise<ContainerFiles>): ContainerFiles {
  return {
    stat: async (path) => (await open()).stat(path),
    owner: async () => (await open()).owner(),
    read: async (path, signal) => (await open()).read(path, signal),
    write: async (folder, archive, signal) => (await open()).write(folder, archive, signal),
  };
}
