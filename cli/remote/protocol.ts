import { constants } from "node:os";
import type { Owner } from "../../core/model/container-config";
import type { PathInfo } from "../../core/model/container-files";
import type { ObjectName } from "../../core/model/pod";
import type { ContainerRef, PodView, Snapshot } from "../../core/model/view";

/** The server's first line is this word and its version. Every version must keep that, whatever else it changes. */
export const GREETING = "podwright-remote";

/** These variables say how output looks, so the server takes the client's. Those that choose a node are its own. */
export const SHARED_VARIABLES = ["TERM", "NO_COLOR", "PODWRIGHT_DEBUG", "PODWRIGHT_LOG_LEVEL"];

export const PASSED_SIGNALS = ["SIGINT", "SIGTERM"] as const;
export type PassedSignal = (typeof PASSED_SIGNALS)[number];

/** A shell gives this exit code for a process that the signal has ended. */
export function exitCodeFor(signal: PassedSignal): number {
  return 128 + constants.signals[signal];
}

export interface Screen {
  isTTY?: boolean;
  columns?: number;
  rows?: number;
}

/** Screens describes the client's standard streams. */
export type Screens = Record<"stdin" | "stdout" | "stderr", Screen>;

/** These are the types of the frames that a command's channel carries to the client. The other way it carries stdin. */
export const OUTPUT = { stdout: 1, stderr: 2, readInput: 3, rawMode: 4, notice: 5, exit: 6 };

type FileRequest = { target: ContainerRef; path: string };

/** Calls lists what a client may ask of the server. The server asks nothing of the client. */
export interface Calls {
  /** `begin` comes first. It names the command, and fails if the user may not use the node. */
  begin(request: { command: string; words: string[]; variables: Record<string, string | undefined> }): void;

  run(request: { screens: Screens; given: unknown }): void;
  resize(screens: Screens): void;
  signal(name: PassedSignal): void;
  /** The client can write no more to its stdout. */
  closeOutput(request: null): void;

  /** `openNode` finds the agent anew. The calls after it go through that view. */
  openNode(request: null): void;
  /** `origins` lists the files that the node's objects came from. */
  origins(request: null): string[];
  snapshot(request: null): Snapshot;
  pod(name: ObjectName): PodView | undefined;
  connect(request: { pod: ObjectName; port: number }): void;
  stat(request: FileRequest): PathInfo;
  owner(target: ContainerRef): Owner;
  read(request: FileRequest): void;
  write(request: FileRequest): void;
}

export type RequestOf<Name extends keyof Calls> = Parameters<Calls[Name]>[0];
export type ReplyOf<Name extends keyof Calls> = ReturnType<Calls[Name]>;
