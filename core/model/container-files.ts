import { MINUTE } from "../lib/clock";
import type { Owner } from "./container-config";

/** A copy may take very long, so it has almost no deadline. The user interrupts one that hangs. */
export const LONGEST_COPY_MS = 24 * 60 * MINUTE;

/** PathInfo describes a path in a container, after following symbolic links. */
export interface PathInfo {
  /** The path is absolute. */
  path: string;
  kind: "file" | "folder" | "absent";
  /** The container has a file system of the kernel's here, and the engine sees only what that covers. */
  hidden?: boolean;
}

/** Tells whether an absolute path is hidden, unless a volume is mounted there. */
export function isKernelPath(path: string): boolean {
  return /^\/(proc|sys|dev)(\/|$)/.test(path);
}

/**
 * ContainerFiles reaches a container's files through the engine, so the container need not run or contain any program.
 * Archives are tar streams.
 */
export interface ContainerFiles {
  /** `stat` looks up a path. A relative one begins at the container's working directory. */
  stat(path: string): Promise<PathInfo>;
  /** Returns the user that the container runs as. */
  owner(): Promise<Owner>;
  /**
   * read returns an archive whose entry names begin with the last part of `path`. The container cannot be inspected
   * until the archive has been read.
   */
  read(path: string, signal: AbortSignal): Promise<AsyncIterable<Uint8Array>>;
  /** write unpacks into a folder that exists. It never replaces a file with a folder, or a folder with a file. */
  write(folder: string, archive: AsyncIterable<Uint8Array>, signal: AbortSignal): Promise<void>;
}

/** lazyFiles calls `open` afresh for each operation. */
export function lazyFiles(open: () => Promise<ContainerFiles>): ContainerFiles {
  return {
    stat: async (path) => (await open()).stat(path),
    owner: async () => (await open()).owner(),
    read: async (path, signal) => (await open()).read(path, signal),
    write: async (folder, archive, signal) => (await open()).write(folder, archive, signal),
  };
}
