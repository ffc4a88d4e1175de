import type { ContainerdMount } from "../api/messages.generated";

export const FILES_COMMAND = "__files";
/** The command exits with this code if the path to read is not there. */
export const NOT_FOUND_EXIT = 2;
export const MAX_TEXT_BYTES = 2 ** 20;

export interface Bind {
  hostPath: string;
  containerPath: string;
  readonly: boolean;
}

/** A `FilesRoot` is the file system to work in: a running container's, one put together from its parts, or a folder. */
export type FilesRoot =
  { id: string; pid: number } | { snapshot: ContainerdMount[]; binds: Bind[] } | { folder: string };

/** `stat` and `texts` print JSON, `read` prints a tar archive, and `write` takes one. */
export type FilesAction =
  | { kind: "stat"; path: string }
  | { kind: "texts"; paths: string[] }
  | { kind: "read"; path: string }
  | { kind: "write"; folder: string };

export interface FilesRequest {
  root: FilesRoot;
  action: FilesAction;
}
