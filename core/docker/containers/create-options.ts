import type { ContainerCreateOptions, HostConfig, MountSettings } from "dockerode";
import { checkVariable } from "../../engine/environment";
import {
  type ContainerConfig,
  type ContainerIdentity,
  CPU_PERIOD_MICROSECONDS,
  cpuQuotaOf,
  type Mount,
  type Namespaces,
  type PortMapping,
  type Resources,
  type SandboxConfig,
  type Security,
} from "../../model/container-config";
import type { DeviceGrant } from "../../model/devices";
import type { RuntimeInfo } from "../../model/engine";
import { engineReference } from "../../model/image-reference";
import type { EngineFacts } from "../api/info";
import type { LogConfig } from "../logs/drivers";
import { SANDBOX_SECCOMP } from "../sandbox/seccomp";
import { containerName, labelsOf, PLUGIN_NETWORK_LABEL } from "./labels";

export interface CreateSettings
  extends Pick<EngineFacts, "podman" | "mayLowerOomScore" | "stockSeccomp" | "annotations">,
    Pick<RuntimeInfo, "userNamespace" | "selinux"> {
  owner: string;
  logConfig: LogConfig;
}

/** Containers with the same value share one of containerd's shims, which is most of what a container costs in memory. */
export const SHIM_ANNOTATION = "io.containerd.runc.v2.group";

const NOBODY = "65535:65535";
// The OOM killer should take a sandbox last, since its pod's network goes with it.
const SANDBOX_OOM_SCORE = -998;
const SMALLEST_CPU_SHARES = 2;

/** Whatever the engine's defaults are, it restarts no container unasked, and a container's command is process 1. */
const UNMANAGED: HostConfig = { RestartPolicy: { Name: "no" }, Init: false };

export function sandboxOptions(config: SandboxConfig, image: string, settings: CreateSettings): ContainerCreateOptions {
  const { network, ipc, pid } = config.namespaces;
  const ownNetwork = network === "pod";
  const bindings = portBindings(ownNetwork && !config.pluginNetwork ? config.ports : []);
  const shared = sharedOptions(config.identity, image, settings);
  return {
    ...shared,
    // The mode "none" alone would still run the engine's slow network set-up.
    ...(config.pluginNetwork && {
      NetworkDisabled: true,
      Labels: { ...shared.Labels, [PLUGIN_NETWORK_LABEL]: JSON.stringify(config.ports) },
    }),
    User: NOBODY,
    Hostname: ownNetwork ? config.hostname : undefined,
    ExposedPorts: Object.fromEntries(Object.keys(bindings).map((port) => [port, {}])),
    HostConfig: {
      ...UNMANAGED,
      NetworkMode: config.pluginNetwork ? "none" : ownNetwork ? "bridge" : "host",
      IpcMode: ipc === "host" ? "host" : "shareable",
      PidMode: pid === "host" ? "host" : undefined,
      UsernsMode: userNamespaceMode(config.namespaces, false, settings),
      PortBindings: bindings,
      Sysctls: config.sysctls,
      Runtime: config.runtimeHandler,
      // The first mount of /sys in a network namespace decides whether later ones are writable, so a privileged
      // container needs a privileged sandbox. A remapped sandbox cannot be privileged.
      Privileged: config.privileged && ownNetwork && settings.userNamespace !== "remapped",
      CapDrop: ["ALL"],
      SecurityOpt: ["no-new-privileges", ...(settings.stockSeccomp ? [`seccomp=${SANDBOX_SECCOMP}`] : [])],
      ...(settings.annotations && inShim(containerName(settings.owner, config.identity))),
      OomScoreAdj: settings.mayLowerOomScore ? SANDBOX_OOM_SCORE : undefined,
      LogConfig: settings.logConfig,
    },
  };
}

/**
 * Returns a container's create options. `shim` must be its sandbox's: any other shim may exit while this container
 * starts.
 */
export function containerOptions(
  config: ContainerConfig,
  settings: CreateSettings,
  shim?: string,
): ContainerCreateOptions {
  const { namespaces, security } = config;
  const { oomScoreAdjust = 0 } = config.resources;
  const sandbox = `container:${config.sandbox.id}`;
  return {
    ...sharedOptions(config.identity, config.image, settings),
    Entrypoint: config.command?.length ? config.command : undefined,
    Cmd: config.args?.length ? config.args : undefined,
    Env: config.env.map(environmentEntry),
    WorkingDir: config.workingDir,
    User: security.user,
    OpenStdin: config.stdin,
    StdinOnce: config.stdinOnce,
    Tty: config.tty,
    StopSignal: config.stopSignal,
    HostConfig: {
      ...UNMANAGED,
      ...(config.restartOnFailure && { RestartPolicy: { Name: "on-failure" } }),
      ...(shim && inShim(shim)),
      ...securityOptions(security),
      ...limitOptions(config.resources),
      OomScoreAdj: oomScoreAdjust > 0 || settings.mayLowerOomScore ? oomScoreAdjust : undefined,
      Runtime: config.runtimeHandler,
      NetworkMode: sandbox,
      // Podman needs this to share the hostname. Docker refuses it, and shares the hostname along with the network.
      UTSMode: settings.podman ? sandbox : undefined,
      IpcMode: namespaces.ipc === "host" ? "host" : sandbox,
      PidMode: { container: config.pidTarget && `container:${config.pidTarget.id}`, pod: sandbox, host: "host" }[
        namespaces.pid
      ],
      UsernsMode: userNamespaceMode(namespaces, security.privileged, settings),
      ...mountOptions(config.mounts, settings),
      ...(config.devices && deviceOptions(config.devices)),
      LogConfig: settings.logConfig,
    },
  };
}

/** Puts a container in a shared shim. dockerode's types lack `Annotations`. */
function inShim(name: string): HostConfig {
  return { Annotations: { [SHIM_ANNOTATION]: name } } as HostConfig;
}

/** An engine that remaps users gives neither privileges nor the host's namespaces to a remapped container. */
function userNamespaceMode(namespaces: Namespaces, privileged: boolean, settings: CreateSettings): string | undefined {
  const needsHost = privileged || Object.values(namespaces).includes("host");
  return needsHost && settings.userNamespace === "remapped" ? "host" : undefined;
}

/**
 * Uses `Binds` only for mounts that need an SELinux label, which `Mounts` cannot set. `Binds` would split a path at a
 * colon, and create a missing one as root.
 */
function mountOptions(mounts: Mount[], { selinux }: CreateSettings): HostConfig {
  const relabelled = mounts.filter(
    (one) => selinux && one.relabel && !(one.hostPath + one.containerPath).includes(":"),
  );
  return {
    // `z` is the label that all containers share, since a claim may serve several pods.
    Binds: relabelled.map(({ hostPath, containerPath, readOnly, propagation }) =>
      [`${hostPath}:${containerPath}:z`, readOnly ? "ro" : "rw", propagation ?? "rprivate"].join(","),
    ),
    Mounts: mounts
      .filter((one) => !relabelled.includes(one))
      .map(({ hostPath, containerPath, readOnly, propagation }) => ({
        Type: "bind",
        Source: hostPath,
        Target: containerPath,
        ReadOnly: readOnly,
        // From API 1.44 the engine would make the mounts below a read-only one read-only too. Kubernetes does not.
        BindOptions: { Propagation: propagation, ReadOnlyNonRecursive: readOnly } as MountSettings["BindOptions"],
      })),
  };
}

/** These are the requests that `docker run` makes for `--device` and `--gpus`. */
function deviceOptions(grants: DeviceGrant[]): HostConfig {
  const namesBy = (way: DeviceGrant["by"]): string[] => [
    ...new Set(grants.filter(({ by }) => by === way).map(({ name }) => name)),
  ];
  return {
    Devices: namesBy("path").map((path) => ({ PathOnHost: path, PathInContainer: path, CgroupPermissions: "rw" })),
    DeviceRequests: [
      { Driver: "cdi", DeviceIDs: namesBy("cdi") },
      { Driver: "nvidia", DeviceIDs: namesBy("nvidia"), Capabilities: [["gpu"]] },
    ].filter(({ DeviceIDs }) => DeviceIDs.length > 0),
  };
}

function sharedOptions(identity: ContainerIdentity, image: string, { owner }: CreateSettings): ContainerCreateOptions {
  return {
    Image: engineReference(image),
    Labels: labelsOf(owner, identity),
    Healthcheck: { Test: ["NONE"] },
    // The engine uses `StopTimeout` when it shuts down.
    StopTimeout: identity.graceSeconds,
  };
}

function environmentEntry([name, value]: [string, string]): string {
  checkVariable(name, value);
  return `${name}=${value}`;
}

function portBindings(ports: PortMapping[]): Record<string, { HostIp: string; HostPort: string }[]> {
  const bindings: ReturnType<typeof portBindings> = {};
  for (const { hostIP = "", hostPort, containerPort, protocol } of ports) {
    const key = `${containerPort}/${protocol}`;
    bindings[key] = [...(bindings[key] ?? []), { HostIp: hostIP, HostPort: String(hostPort) }];
  }
  return bindings;
}

function securityOptions(security: Security): HostConfig {
  const { seccomp, appArmor, seLinux = {} } = security;
  return {
    GroupAdd: security.groups.map(String),
    Privileged: security.privileged,
    // On cgroup v2 it would get a cgroup namespace of its own, in which a node monitor sees only itself.
    ...(security.privileged && { CgroupnsMode: "host" }),
    ReadonlyRootfs: security.readOnlyRoot,
    CapAdd: security.addCapabilities,
    CapDrop: security.dropCapabilities,
    SecurityOpt: [
      ...(security.noNewPrivileges ? ["no-new-privileges"] : []),
      ...(seccomp ? [`seccomp=${seccomp === "unconfined" ? seccomp : seccomp.profile}`] : []),
      ...(appArmor ? [`apparmor=${appArmor}`] : []),
      ...Object.entries(seLinux).flatMap(([part, value]) => (value ? `label=${part}:${value}` : [])),
    ],
  };
}

/** Returns the limits in the form that both creating and updating a container take. */
export function limitOptions(resources: Resources): HostConfig {
  const { cpuShares, memoryLimitBytes } = resources;
  const quota = cpuQuotaOf(resources);
  const memory = memoryLimitBytes && Math.ceil(memoryLimitBytes);
  return {
    CpuShares: cpuShares && Math.max(SMALLEST_CPU_SHARES, cpuShares),
    ...(quota && { CpuPeriod: CPU_PERIOD_MICROSECONDS, CpuQuota: quota }),
    Memory: memory,
    // `MemorySwap` limits memory and swap together, so this allows no swap.
    MemorySwap: memory,
  };
}
