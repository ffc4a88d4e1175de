import type { Duplex, Readable, Writable } from "node:stream";
import type { Exchange, ExchangeEnd } from "../lib/exchange";
import type {
  ContainerConfig,
  ContainerIdentity,
  Owner,
  PortMapping,
  Resources,
  SandboxConfig,
} from "./container-config";
import type { ContainerFiles } from "./container-files";
import type { ContainerID } from "./container-id";
import type { ContainerDiskUsage } from "./disk-usage";

export interface RuntimeVersion {
  /** The `runtime` of its container IDs. */
  name: string;
  version: string;
  apiVersion: string;
}

export interface RuntimeInfo {
  /** Where the engine is reached, for messages. */
  endpoint: string;
  /** False for an engine on another machine. */
  local: boolean;
  /** Whether it can mount the agent's files. Not every local engine can. */
  sharesFiles: boolean;
  architecture: string;
  operatingSystem: string;
  kernelVersion: string;
  cpus: number;
  memoryBytes: number;
  dataRoot: string;
  liveRestore: boolean;
  /** Where images and containers' writable layers are. It may be on another disk than `dataRoot`. */
  imageRoot: string;
  /** It creates containers without these. */
  ignoredLimits: LimitName[];
  /** Absent when a container's users are the machine's. */
  userNamespace?: "remapped" | "rootless";
  /** Of a remapping engine. */
  remappedRoot?: Owner;
  selinux: boolean;
}

export type LimitName = "cpu" | "memory";

/** For an engine that does not share files. */
export function unseenFilesNote(local: boolean, stateDir: string): string {
  const [cause, wayOut] = local
    ? [`cannot see ${stateDir}`, "Choose a --state-dir that it can read: for a snap, one below your home."]
    : ["is on another machine", "Run podwright there."];
  return `the engine ${cause}, so pods get no volumes but hostPath, no names of Services and no DNS settings. ${wayOut}`;
}

/** A paused container counts as running; one that is dead or being removed, as exited. */
export type RunState = "created" | "running" | "exited";

export interface ContainerSummary {
  id: ContainerID;
  identity: ContainerIdentity;
  state: RunState;
  /** Of a running sandbox: those that it has on the engine's networks, the bridge's first. */
  addresses?: string[];
  /** Of a sandbox that was created for CNI plugins to network. */
  pluginNetwork?: { ports: PortMapping[] };
}

export interface ContainerDetails extends ContainerSummary {
  imageID: string;
  /** Times are milliseconds since the epoch. */
  createdAt: number;
  startedAt?: number;
  /** A container that failed to start is `exited`, with `startError`, no `startedAt`, and `finishedAt` if known. */
  exit?: { code: number; finishedAt?: number; oomKilled: boolean; startError?: string };
  /** While it runs: its first process, as the engine's host numbers it. */
  pid?: number;
  /** Of a running sandbox that has a network of its own. */
  ip?: string;
  /** While it runs: where the engine's own volumes, which go with the container, cover a part of a writable mount. */
  hiddenPaths?: string[];
  /** While it runs: those that the engine does not apply, if there are any. */
  ignoredLimits?: LimitName[];
}

export interface ImageDetails {
  id: string;
  /** The image's `USER`; empty for root. */
  user: string;
  /** False for an image that was built, loaded or imported here, and when the engine cannot tell. */
  fromRegistry: boolean;
  /** `repository@digest`, by which a registry knows it. */
  repoDigest?: string;
  /** The paths of its `VOLUME`s, if it has any. */
  volumes?: string[];
}

export interface ImageSummary {
  id: string;
  /** By digest, then by tag. */
  names: string[];
  sizeBytes: number;
}

export interface ImageCopy {
  /** An ID. */
  image: string;
  /** In the image. The copy has its name, owners and modes. */
  folder: string;
  /** A folder on the engine's host, which the copy cannot leave. */
  volume: string;
  /** A folder that exists, relative to the volume. */
  into: string;
}

/** A path of the engine's host that a running container mounts. */
export interface MountInUse {
  hostPath: string;
  /** As the engine names it. */
  container: string;
  /** If it is one of ours. */
  identity?: ContainerIdentity;
}

export interface RegistryCredentials {
  server: string;
  username?: string;
  password?: string;
  identityToken?: string;
}

export interface PullProgress {
  doneBytes: number;
  totalBytes: number;
}

export interface PullRequest {
  credentials?: RegistryCredentials;
  signal: AbortSignal;
  onProgress(progress: PullProgress): void;
}

export interface LogRequest {
  follow?: boolean;
  /** Each line, however long, begins with one RFC 3339 time and a space. */
  timestamps?: boolean;
  sinceMs?: number;
  tailLines?: number;
  signal: AbortSignal;
}

export interface StreamRequest {
  stdin: boolean;
  tty: boolean;
}

export interface ExecRequest extends StreamRequest {
  command: string[];
}

export interface TerminalSize {
  columns: number;
  rows: number;
}

/** A live connection to a process. Read both outputs: one that is not read holds up the other. */
export interface ProcessSession {
  /** Present when asked for. Ending it gives the process end-of-file. */
  stdin?: Writable;
  stdout: Readable;
  /** Empty on a terminal, which has one output. */
  stderr: Readable;
  resize(size: TerminalSize): void;
  /** Settles after the outputs have ended. Rejects when the connection breaks or is closed first. */
  exitCode: Promise<number>;
  /** Lets go of the process, which keeps running. */
  close(): void;
}

export interface CommandResult {
  exitCode: number;
  /** The beginning of stdout and stderr together. */
  output: string;
}

export interface DialRequest {
  sandbox: ContainerID;
  /** An IP address as the pod sees it: its own, or 127.0.0.1. */
  host: string;
  port: number;
  signal: AbortSignal;
}

export interface ContainerUsage {
  at: number;
  cpuNanoseconds: number;
  memory: {
    usageBytes: number;
    workingSetBytes: number;
    rssBytes: number;
    pageFaults: number;
    majorPageFaults: number;
  };
  processes: number;
  /** Of a sandbox. */
  network?: InterfaceTraffic[];
  /** Under a CPU limit. */
  throttling?: { periods: number; throttledPeriods: number; nanoseconds: number };
  cacheBytes?: number;
  swapBytes?: number;
  oomKills?: number;
  io?: BlockIo[];
}

export type InterfaceTraffic = { name: string } & Record<
  `${"rx" | "tx"}${"Bytes" | "Packets" | "Errors" | "Dropped"}`,
  number
>;

export interface BlockIo {
  /** Its major and minor number: `8:0`. */
  device: string;
  reads: number;
  writes: number;
  readBytes: number;
  writtenBytes: number;
}

export interface RuntimeWatch {
  signal: AbortSignal;
  /** From here on no change is missed. */
  onOpen(): void;
  /** One of this pod's containers started, ended, was removed or left a network. */
  onChange(podUid: string): void;
}

/**
 * The container engine, as one owner sees it: other containers are never listed or touched.
 *
 * Every call but a stream has a deadline. A call rejects with a `no-engine` Failure when the engine cannot be reached,
 * with an `engineTimeout` at its deadline, with a `not-found` Failure when its container or image is gone, unless it
 * says otherwise, and with a `failed` one when the engine refuses.
 */
export interface Runtime {
  version(): Promise<RuntimeVersion>;
  info(): Promise<RuntimeInfo>;
  /** Cheap. Rejects if the engine is gone or answers nothing for 3 s, and not if it is only busy. */
  ping(): Promise<void>;

  /** Sandboxes and containers in every state, of one pod or of all. */
  list(podUid?: string): Promise<ContainerSummary[]>;
  inspect(id: ContainerID): Promise<ContainerDetails | undefined>;
  /** Settles when the stream of changes ends or the signal aborts. */
  watch(watch: RuntimeWatch): Promise<void>;

  /** An identity is created once: creating it again succeeds and changes nothing. */
  createSandbox(config: SandboxConfig): Promise<ContainerID>;
  createContainer(config: ContainerConfig): Promise<ContainerID>;
  /** Succeeds if it already runs. */
  start(id: ContainerID): Promise<void>;
  /** `stop` is the container's own stop signal, else its image's, else TERM. Succeeds if it has ended or is gone. */
  signal(id: ContainerID, signal: "stop" | "kill"): Promise<void>;
  /** Changes a container's limits and CPU shares while it runs. Its OOM score stays. */
  resize(id: ContainerID, resources: Resources): Promise<void>;
  /** Kills it if need be, and removes its anonymous volumes. Succeeds if it is gone. */
  remove(id: ContainerID): Promise<void>;

  image(reference: string): Promise<ImageDetails | undefined>;
  pull(reference: string, request: PullRequest): Promise<void>;
  /** Every image on the engine, whoever brought it. */
  listImages(): Promise<ImageSummary[]>;
  /**
   * Returns whether the image is gone. It stays, with all its names, if anyone's container in any state uses it or it
   * has a name beyond `references`. A reference that now names another image is left alone.
   */
  removeImage(id: string, references: string[]): Promise<boolean>;

  /** Stdout and stderr together, read no faster than the consumer. Following ends when the container does. */
  logs(id: ContainerID, request: LogRequest): Promise<AsyncIterable<Uint8Array>>;
  exec(id: ContainerID, request: ExecRequest): Promise<ProcessSession>;
  /** Also to one that has yet to start, so that none of its output is missed. */
  attach(id: ContainerID, request: StreamRequest): Promise<ProcessSession>;
  /** For probes and hooks. When the signal aborts it rejects, and the command and its children are killed. */
  runCommand(id: ContainerID, command: string[], signal: AbortSignal): Promise<CommandResult>;
  /** Connects from inside the pod's network. Half-close works; a refusal rejects with the code `ECONNREFUSED`. */
  dial(request: DialRequest): Promise<Duplex>;
  /** Dials, runs the exchange if there is one, and hangs up. It costs a fraction of the CPU that a stream does. */
  exchange(request: DialRequest, exchange?: Exchange): Promise<ExchangeEnd>;
  usage(id: ContainerID): Promise<ContainerUsage | undefined>;
  /** It takes as long as the container has files. Undefined if it is gone. */
  diskUsage(id: ContainerID): Promise<ContainerDiskUsage | undefined>;
  /** Its log on the engine's host, in a format that collectors read. Undefined if it has none such, or is gone. */
  logFile(id: ContainerID): Promise<string | undefined>;

  files(id: ContainerID): Promise<ContainerFiles>;
  /** A text file of at most 1 MiB, or undefined if there is none. */
  readFile(id: ContainerID, path: string): Promise<string | undefined>;
  /** The same, from an image. */
  readImageFiles(imageID: string, paths: string[]): Promise<(string | undefined)[]>;
  copyFromImage(copy: ImageCopy): Promise<void>;
  /** Of all running containers, whoever made them. */
  mountsInUse(): Promise<MountInUse[]>;
  /** Empties one of the agent's folders with the engine's rights, for files that containers own. */
  emptyFolder(path: string): Promise<void>;
  /** Removes the containers that belong to no pod, and the sandbox image. Returns false if others still use that. */
  removeHelpers(): Promise<boolean>;
}

export const MINIMUM_API_VERSION = "1.41";

/** Compares dotted versions part by part, so that 1.9 comes before 1.41. */
export function compareVersions(a: string, b: string): number {
  const [left, right] = [a.split("."), b.split(".")];
  for (let index = 0; index < Math.max(left.length, right.length); index++) {
    const difference = Number.parseInt(left[index] ?? "0", 10) - Number.parseInt(right[index] ?? "0", 10);
    if (difference !== 0) return difference;
  }
  return 0;
}
