import type { NodeView } from "../../core/model/view";

/** PodAccess is the part of a node that `cp` and `port-forward` use. */
export type PodAccess = Pick<NodeView, "snapshot" | "pod" | "files" | "connect">;

/** Server is the machine that `--host` names, as a command on the user's machine sees it. The first call connects. */
export interface Server {
  /** `run` runs the command there, with this process's streams and signals, and returns its exit code. */
  run<Notice>(given?: unknown, onNotice?: (notice: Notice) => void): Promise<number>;
  openNode(): Promise<PodAccess>;
  /** `origins` lists the files that the node's objects came from. */
  origins(): Promise<string[]>;
}

/** Client is the user's machine, as a command on the server sees it. */
export interface Client {
  /** The command's `withHost` has passed this to `Server.run`. */
  given: unknown;
  /** `notify` calls the `onNotice` of `Server.run`, in order with the command's output. */
  notify(notice: unknown): void;
}
