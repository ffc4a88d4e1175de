import type { ContainerID } from "./container-id";
import type { DeviceGrant } from "./devices";
import type { SourceKind } from "./manifest";

/** The container name of a pod's sandbox. No manifest can use it: names there are lower-case. */
export const SANDBOX_NAME = "POD";

/** A CPU limit is enforced as a quota of each period of this length. */
export const CPU_PERIOD_MICROSECONDS = 100_000;

/** ContainerIdentity is stored with each container in the runtime. It is enough to find the pod without a database. */
export interface ContainerIdentity {
  podUid: string;
  podName: string;
  namespace: string;
  source: SourceKind;
  container: string;
  /** A container's attempt is its restart count, and begins at 0. */
  attempt: number;
  /** This is the attempt of the sandbox that the container runs in. A sandbox gives its own attempt. */
  sandboxAttempt: number;
  /** The grace period is kept here so that a pod with no record can still be stopped gracefully. */
  graceSeconds: number;
  /** The image is named as in the spec. A sandbox has none. */
  image?: string;
  /** A container that can be resized keeps here, as JSON, the `resources` that it was created with. */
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
  /** The files of this image are mounted, and `hostPath` is empty. */
  image?: string;
  containerPath: string;
  readOnly: boolean;
  propagation?: "rslave" | "rshared";
  /** `relabel` lets the engine change the files' SELinux label. It is set only for podwright's own files. */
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
  /** The hostname is not used on the host's network. */
  hostname: string;
  ports: PortMapping[];
  /** The engine gives the sandbox an empty network namespace, and CNI plugins do the rest, ports included. */
  pluginNetwork?: boolean;
  sysctls: Record<string, string>;
  /** One of the pod's containers is privileged. */
  privileged?: boolean;
  /** This names one of the engine's runtimes. Without it the engine uses its default. */
  runtimeHandler?: string;
  /** Docker has no use for the fields below, which a kubelet expects of a sandbox that it takes over. */
  dns?: { servers: string[]; searches: string[]; options: string[] };
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  cgroup?: PodCgroup;
  /** The pod gets a user namespace, in which its users and groups have these IDs of the node. */
  userNamespace?: IDMappings;
}

export type IDMappings = Record<
  "uidMappings" | "gidMappings",
  { hostId: number; containerId: number; length: number }[]
>;

/** A `PodCgroup` limits all of a pod's containers together. */
export interface PodCgroup {
  qos: "Guaranteed" | "Burstable" | "BestEffort";
  resources: Resources;
}

export interface Security {
  /** The user is `uid` or `uid:gid`. Without it the container runs as the image's user. */
  user?: string;
  groups: number[];
  privileged: boolean;
  noNewPrivileges: boolean;
  readOnlyRoot: boolean;
  addCapabilities: string[];
  dropCapabilities: string[];
  /** The engine's default profile applies when this is absent. */
  seccomp?: "unconfined" | { profile: string; path: string };
  /** This is a profile's name or `unconfined`. The engine's default applies when it is absent. */
  appArmor?: string;
  /** An engine without SELinux ignores `seLinux`. */
  seLinux?: Partial<Record<"user" | "role" | "type" | "level", string>>;
}

export interface Resources {
  cpuShares?: number;
  cpuLimitMillis?: number;
  memoryLimitBytes?: number;
  oomScoreAdjust?: number;
}

/** Returns a CPU limit as microseconds of each period. The kernel takes no less than a millisecond. */
export function cpuQuotaOf({ cpuLimitMillis }: Resources): number | undefined {
  return cpuLimitMillis ? Math.max(1000, Math.round((cpuLimitMillis * CPU_PERIOD_MICROSECONDS) / 1000)) : undefined;
}

export interface ContainerConfig {
  identity: ContainerIdentity;
  sandbox: ContainerID;
  namespaces: Namespaces;
  /** The container joins the PID namespace of this other container, and so ends when that one does. */
  pidTarget?: ContainerID;
  /** The image is given by the ID that was checked, because its tag may have moved since. */
  image: string;
  /** The command replaces the image's entrypoint, and drops its default arguments. */
  command?: string[];
  args?: string[];
  env: [name: string, value: string][];
  workingDir?: string;
  stdin: boolean;
  stdinOnce: boolean;
  tty: boolean;
  stopSignal?: string;
  /** The engine starts the container again, as the same run, if it fails and was not told to stop. */
  restartOnFailure?: boolean;
  mounts: Mount[];
  devices?: DeviceGrant[];
  security: Security;
  resources: Resources;
  /** A kubelet that takes the container over reads these. */
  annotations?: Record<string, string>;
  /** The runtime handler is the same as the sandbox's. */
  runtimeHandler?: string;
}
