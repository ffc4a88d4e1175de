import type { ContainerID } from "./container-id";
import type { SourceKind } from "./manifest";

/** The container name of a pod's sandbox. No manifest can use it: names there are lower-case. */
export const SANDBOX_NAME = "POD";

/** A CPU limit is enforced as a quota of each period of this length. */
export const CPU_PERIOD_MICROSECONDS = 100_000;

/** What the runtime remembers about a container, enough to find its pod again with no database. */
export interface ContainerIdentity {
  podUid: string;
  podName: string;
  namespace: string;
  source: SourceKind;
  container: string;
  /** Counts from 0. A container's attempt is its restart count. */
  attempt: number;
  /** The attempt of the sandbox that it runs in; for a sandbox, its own. */
  sandboxAttempt: number;
  /** So that a pod with no record can still be stopped gracefully. */
  graceSeconds: number;
  /** As the spec names it. A sandbox has none. */
  image?: string;
  /** Of a container that can be resized: the spec's `resources` when it was created, as JSON. */
  resources?: string;
}

export interface PortMapping {
  hostIP?: string;
  hostPort: number;
  containerPort: number;
  protocol: "tcp" | "udp" | "sctp";
}

export interface Owner {
  uid: number;
  gid: number;
}

export interface Mount {
  hostPath: string;
  containerPath: string;
  readOnly: boolean;
  propagation?: "rslave" | "rshared";
  /** The files are podwright's, so their SELinux label may be changed to let containers in. */
  relabel?: boolean;
}

export interface Namespaces {
  network: "pod" | "host";
  ipc: "pod" | "host";
  pid: "container" | "pod" | "host";
}

export interface SandboxConfig {
  identity: ContainerIdentity;
  namespaces: Namespaces;
  /** Unused on the host's network. */
  hostname: string;
  ports: PortMapping[];
  /** The engine gives it an empty network namespace, and leaves the rest, ports included, to CNI plugins. */
  pluginNetwork?: boolean;
  sysctls: Record<string, string>;
  /** One of its pod's containers is privileged. */
  privileged?: boolean;
  /** One of the engine's runtimes; its default when absent. */
  runtimeHandler?: string;
}

export interface Security {
  /** `uid` or `uid:gid`; the image's own user when absent. */
  user?: string;
  groups: number[];
  privileged: boolean;
  noNewPrivileges: boolean;
  readOnlyRoot: boolean;
  addCapabilities: string[];
  dropCapabilities: string[];
  /** The engine's default when absent. */
  seccomp?: "unconfined" | { profile: string };
  /** A profile's name or `unconfined`; the engine's default when absent. */
  appArmor?: string;
  /** An engine without SELinux ignores it. */
  seLinux?: Partial<Record<"user" | "role" | "type" | "level", string>>;
}

export interface Resources {
  cpuShares?: number;
  cpuLimitMillis?: number;
  memoryLimitBytes?: number;
  oomScoreAdjust?: number;
}

export interface ContainerConfig {
  identity: ContainerIdentity;
  sandbox: ContainerID;
  namespaces: Namespaces;
  /** The container whose processes it shares, in place of having its own. It ends with that one. */
  pidTarget?: ContainerID;
  /** The ID of the image that was checked: its tag may have moved since. */
  image: string;
  /** Replaces the image's entrypoint, and drops its default arguments. */
  command?: string[];
  args?: string[];
  env: [name: string, value: string][];
  workingDir?: string;
  stdin: boolean;
  stdinOnce: boolean;
  tty: boolean;
  stopSignal?: string;
  mounts: Mount[];
  security: Security;
  resources: Resources;
  /** Its sandbox's. */
  runtimeHandler?: string;
}
