import type { Duplex, Readable, Writable } from "node:stream";
import type { Exchange, ExchangeEnd } from "../lib/exchange";
import type { ContainerConfig, ContainerIdentity, PortMapping, Resources, SandboxConfig } from "./container-config";
import type { ContainerFiles } from "./container-files";
import type { ContainerID } from "./container-id";
import type { ContainerDiskUsage } from "./disk-usage";
import type { LimitName, RuntimeInfo, RuntimeVersion } from "./engine";

/** A paused container counts as running; one that is dead or being removed, as exited. */
export type RunState = "created" | "running" | "exited";

export interface ContainerSummary {
  id: ContainerID;
  identity: ContainerIdentity;
  state: RunState;
  /** A running sandbox has these addresses on the engine's networks, with the bridge's first. */
  addresses?: string[];
  /** `pluginNetwork` is set on a sandbox whose network comes from CNI plugins. */
  pluginNetwork?: { ports: PortMapping[] };
}

export interface ContainerDetails extends ContainerSummary {
  imageID: string;
  /** Times are milliseconds since the epoch. */
  createdAt: number;
  startedAt?: number;
  /** A container that failed to start is `exited`, with `startError`, no `startedAt`, and `finishedAt` if known. */
  exit?: { code: number; finishedAt?: number; oomKilled: boolean; startError?: string };
  /** `pid` is a running container's first process, as the engine's host numbers it. */
  pid?: number;
  /** `ip` is the address of a running sandbox, unless it is on the host's network. */
  ip?: string;
  /**
   * `hiddenPaths` are where an image's `VOLUME` covers part of a running container's writable mount. Data written there
   * is removed with the container.
   */
  hiddenPaths?: string[];
  /** `ignoredLimits` names the limits that the engine does not enforce on a running container, if there are any. */
  ignoredLimits?: LimitName[];
}

export interface ImageDetails {
  id: string;
  /** `user` is the image's `USER`. It is empty for root. */
  user: string;
  /** `fromRegistry` is false for an image that was built, loaded or imported here, and when the engine cannot tell. */
  fromRegistry: boolean;
  /** `repoDigest` is the `repository@digest` by which a registry knows the image. */
  repoDigest?: string;
  /** `volumes` has the paths of the image's `VOLUME`s, if it has any. */
  volumes?: string[];
}

export interface ImageSummary {
  id: string;
  /** `names` lists the references by digest first, and then those by tag. */
  names: string[];
  sizeBytes: number;
}

export interface ImageCopy {
  /** `image` is an image's ID. */
  image: string;
  /** If `container` is set, the files come from the volume that the engine gave that container at `folder`. */
  container?: ContainerID;
  /** `folder` is a path in the image. The copy keeps its name, owners and modes. */
  folder: string;
  /** `volume` is a folder on the engine's host. Nothing is written outside it. */
  volume: string;
  /** `into` is an existing folder, relative to `volume`. */
  into: string;
}

/** A path of the engine's host that a running container mounts. */
export interface MountInUse {
  hostPath: string;
  readOnly: boolean;
  /** `container` is the engine's name for the container. */
  container: string;
  /** `identity` is set if the container is this owner's. */
  identity?: ContainerIdentity;
}

/** A `ForeignPod` belongs to another node on the same engine, such as one with another state folder. */
export interface ForeignPod {
  owner: string;
  /** `nodeName` is the name that the owner label was made from. It is absent if the label has another form. */
  nodeName?: string;
  namespace: string;
  podName: string;
}

export function foreignPod(owner: string, { namespace, podName }: ContainerIdentity): ForeignPod {
  // `newIdentity` makes the label from the node's name and a digest of its state folder's path.
  return { owner, nodeName: /^(.+)\.[0-9a-f]{8}$/.exec(owner)?.[1], namespace, podName };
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
  /** With `timestamps`, each line begins with one RFC 3339 time and a space, however long the line is. */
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
  /** On containerd, a command that cannot start is then an error of the session, as under the kubelet. */
  asKubelet?: boolean;
}

export interface TerminalSize {
  columns: number;
  rows: number;
}

/** A `ProcessSession` is a live connection to a process. Read both outputs: one that is not read holds up the other. */
export interface ProcessSession {
  /** `stdin` is present if the request asked for it. Ending it gives the process end-of-file. */
  stdin?: Writable;
  stdout: Readable;
  /** `stderr` is empty on a terminal, which has one output. */
  stderr: Readable;
  resize(size: TerminalSize): void;
  /** `exitCode` settles after the outputs have ended. It rejects if the connection breaks or is closed first. */
  exitCode: Promise<number>;
  /** `close` disconnects from the process. On Docker it keeps running, and containerd kills an exec's. */
  close(): void;
}

export interface CommandResult {
  exitCode: number;
  /** `output` holds the beginning of stdout and stderr together. */
  output: string;
  /** `notStarted` is set if the command never ran. `output` then has the engine's explanation. */
  notStarted?: "no-such-command" | "other";
}

export interface DialRequest {
  sandbox: ContainerID;
  /** `host` is an IP address as the pod sees it: its own, or 127.0.0.1. */
  host: string;
  port: number;
  /** On containerd, the connection then comes from the node's network, as the kubelet's probes do. */
  asKubelet?: boolean;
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
  /** Only a sandbox has `network`. */
  network?: InterfaceTraffic[];
  /** Only a container with a CPU limit has `throttling`. */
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
  /** `device` is the major and minor number, such as `8:0`. */
  device: string;
  reads: number;
  writes: number;
  readBytes: number;
  writtenBytes: number;
}

export interface RuntimeWatch {
  signal: AbortSignal;
  /** `onOpen` is called once the subscription is in place. No later change is missed. */
  onOpen(): void;
  /** `onChange` is called when one of the pod's containers starts, ends, is removed or leaves a network. */
  onChange(podUid: string): void;
}

/**
 * A `Runtime` is the container engine as one owner sees it: it never changes another owner's containers. It is made of
 * the parts below, and a caller asks only for the parts that it uses.
 *
 * Every call but a stream has a deadline. Unless its comment says otherwise, a call rejects with:
 * - a `no-engine` Failure when the engine cannot be reached;
 * - a `not-found` Failure when its container or image is gone;
 * - a `failed` Failure when the engine refuses. Its code is `engine-timeout` if the deadline passed, and
 *   `engine-fault` if the engine reported an internal error.
 */
export type Runtime = EngineStatus &
  ContainerReader &
  ContainerLifecycle &
  ImageStore &
  ContainerLogs &
  ContainerStreams &
  ContainerStats &
  FileAccess &
  EngineHost;

/** `EngineStatus` tells what the engine is and whether it answers. */
export interface EngineStatus {
  /** `version` connects afresh and returns the engine's name and versions. */
  version(): Promise<RuntimeVersion>;
  /** `info` describes the engine's machine and settings. */
  info(): Promise<RuntimeInfo>;
  /** `ping` is a cheap check. It rejects if the engine is gone or answers nothing for 3 s, but not if it is only busy. */
  ping(): Promise<void>;
  /** An engine that networks pods by plugins says here why a new pod could not get a network now, if so. */
  networkProblem?(): string | undefined;
  /** An engine that leaves work to its agent, such as rotating logs, has this. An agent calls it every few seconds. */
  maintain?(): Promise<void>;
}

/** `ContainerReader` reads the state of sandboxes and containers. A sandbox is a container named `SANDBOX_NAME`. */
export interface ContainerReader {
  /** `list` returns the sandboxes and containers of one pod, or of all pods, in every state. */
  list(podUid?: string): Promise<ContainerSummary[]>;
  /** `inspect` returns the details of a container, or undefined if it is gone. */
  inspect(id: ContainerID): Promise<ContainerDetails | undefined>;
  /** `watch` reports changes, and settles when the engine ends the stream or the signal aborts. */
  watch(watch: RuntimeWatch): Promise<void>;
}

/** `ContainerLifecycle` creates, starts, stops and removes sandboxes and containers. Each call is safe to repeat. */
export interface ContainerLifecycle {
  /** `createSandbox` creates a pod's sandbox, and may start it too. If that identity exists, it returns the existing ID. */
  createSandbox(config: SandboxConfig): Promise<ContainerID>;
  /** `createContainer` creates a container without starting it. If that identity exists, it returns the existing ID. */
  createContainer(config: ContainerConfig): Promise<ContainerID>;
  /** `start` starts a sandbox or a container. It succeeds if that already runs. */
  start(id: ContainerID): Promise<void>;
  /**
   * `signal` sends a signal and does not wait for the exit. `stop` means the container's own stop signal, else its
   * image's, else TERM. It succeeds if the container has ended or is gone.
   */
  signal(id: ContainerID, signal: "stop" | "kill"): Promise<void>;
  /** `resize` changes a running container's limits and CPU shares. It does not change the OOM score. */
  resize(id: ContainerID, resources: Resources): Promise<void>;
  /** `resizePod` changes the limits of a pod as a whole, on an engine whose pods have cgroups. */
  resizePod?(sandbox: ContainerID, resources: Resources): Promise<void>;
  /**
   * `remove` kills a container if it runs, and removes it with its anonymous volumes. It succeeds if it is gone. A sandbox
   * that must outlast its containers is only stopped, and is listed again once they are gone.
   */
  remove(id: ContainerID): Promise<void>;
}

/** `ImageSource` finds and pulls the image that a container needs. */
export interface ImageSource {
  /** `image` returns the details of an image that the engine has, or undefined if it has none of that name or ID. */
  image(reference: string): Promise<ImageDetails | undefined>;
  /** `pull` fetches an image from its registry, and resolves once the engine has all of it. */
  pull(reference: string, request: PullRequest): Promise<void>;
}

/** `ImageStore` adds the calls that image collection needs. */
export interface ImageStore extends ImageSource {
  /** `listImages` returns every image on the engine, whoever brought it. */
  listImages(): Promise<ImageSummary[]>;
  /**
   * `removeImage` removes an image and returns whether it is gone. The image keeps all its names if any container uses
   * it, or if it has a name that is not in `references`. A reference that now names another image is left alone.
   */
  removeImage(id: string, references: string[]): Promise<boolean>;
}

/** `ContainerLogs` gives access to what containers have printed. */
export interface ContainerLogs {
  /** `logs` streams stdout and stderr together, no faster than they are read. Following ends when the container does. */
  logs(id: ContainerID, request: LogRequest): Promise<AsyncIterable<Uint8Array>>;
  /** `logFile` returns the log's path on the engine's host, or undefined if it is gone or collectors cannot read it. */
  logFile(id: ContainerID): Promise<string | undefined>;
}

/** `ContainerStreams` reaches the processes and ports of a running pod, for users, probes and hooks. */
export interface ContainerStreams {
  /** `exec` starts a command. One that cannot start says why in its output, and ends with one of `NOT_STARTED_CODES`. */
  exec(id: ContainerID, request: ExecRequest): Promise<ProcessSession>;
  /** `attach` connects to a container's first process. It may be called before `start`, so that no output is missed. */
  attach(id: ContainerID, request: StreamRequest): Promise<ProcessSession>;
  /** `runCommand` runs a probe's or a hook's command. If the signal aborts, it kills the command's tree and rejects. */
  runCommand(id: ContainerID, command: string[], signal: AbortSignal): Promise<CommandResult>;
  /** `dial` connects from inside the pod's network. Half-close works. A refusal rejects with the code `ECONNREFUSED`. */
  dial(request: DialRequest): Promise<Duplex>;
  /** `exchange` dials, runs the exchange if one is given, and hangs up. It takes far less CPU than `dial`'s stream. */
  exchange(request: DialRequest, exchange?: Exchange): Promise<ExchangeEnd>;
}

/** `ContainerStats` measures what containers use. */
export interface ContainerStats {
  /** `usage` returns a container's CPU, memory and network counters, or undefined if it does not run. */
  usage(id: ContainerID): Promise<ContainerUsage | undefined>;
  /** `diskUsage` measures a container's files and logs, which is slow if it has many. It returns undefined if it is gone. */
  diskUsage(id: ContainerID): Promise<ContainerDiskUsage | undefined>;
}

/** `FileAccess` reads and writes the files of containers and images. No container has to run for it. */
export interface FileAccess {
  /** `files` opens a container's file system for copying in and out. */
  files(id: ContainerID): Promise<ContainerFiles>;
  /** `readFile` returns a container's text file of at most 1 MiB, or undefined if there is no such file. */
  readFile(id: ContainerID, path: string): Promise<string | undefined>;
  /** `readImageFiles` reads text files as `readFile` does, but from an image. */
  readImageFiles(imageID: string, paths: string[]): Promise<(string | undefined)[]>;
  /** `copyFromImage` copies one of an image's folders into a volume. */
  copyFromImage(copy: ImageCopy): Promise<void>;
}

/** `EngineHost` has the calls that concern the engine's machine as a whole, which other owners may share. */
export interface EngineHost {
  /** `mountsInUse` lists the host paths that running containers mount, whoever made those containers. */
  mountsInUse(): Promise<MountInUse[]>;
  /** `foreignPods` lists the pods that other podwright nodes run on this engine: those with a running sandbox. */
  foreignPods(): Promise<ForeignPod[]>;
  /** `emptyFolder` empties one of the agent's folders with the engine's rights, since containers own the files in it. */
  emptyFolder(path: string): Promise<void>;
  /** `removeHelpers` removes this owner's helper containers and the sandbox image. It returns false if the image is in use. */
  removeHelpers(): Promise<boolean>;
}

/** A command that could not be started ends with one of these exit codes, as it does in a shell. */
export const NOT_STARTED_CODES = [126, 127];
