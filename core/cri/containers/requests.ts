import { existsSync } from "node:fs";
import { join } from "node:path";
import { checkVariable } from "../../engine/environment";
import {
  type ContainerConfig,
  CPU_PERIOD_MICROSECONDS,
  cpuQuotaOf,
  type Mount,
  type Namespaces,
  type Resources,
  type SandboxConfig,
  type Security,
} from "../../model/container-config";
import type { ContainerID } from "../../model/container-id";
import { type DeviceGrant, NVIDIA_GPU } from "../../model/devices";
import { traitsOf } from "../../model/source-traits";
import type { Draft } from "../api/codec";
import * as cri from "../api/messages.generated";
import { annotationsOf, labelsOf, STOP_SIGNAL } from "./labels";

// CRI's zero values are unsafe: with no mode the PID namespace is the pod's, and with no lists nothing is hidden. These
// are the paths that Docker and the kubelet hide or protect.
const MASKED_PATHS = [
  ...["asound", "acpi", "interrupts", "kcore", "keys", "latency_stats"].map((name) => `/proc/${name}`),
  ...["timer_list", "timer_stats", "sched_debug", "scsi"].map((name) => `/proc/${name}`),
  "/sys/firmware",
  "/sys/devices/virtual/powercap",
];
const READ_ONLY_PATHS = ["bus", "fs", "irq", "sys", "sysrq-trigger"].map((name) => `/proc/${name}`);

/** A `Placement` says where a pod is on the machine, and what containerd calls it. */
export interface Placement {
  owner: string;
  /** containerd refuses two sandboxes of one name, namespace and UID. */
  metadataUid: string;
  logDirectory: string;
  cgroupParent: string;
}

export function sandboxRequest(config: SandboxConfig, placement: Placement): Draft<cri.PodSandboxConfig> {
  const { identity, namespaces, userNamespace: ids } = config;
  const { POD, NODE } = cri.NamespaceMode;
  const { RuntimeDefault, Unconfined } = cri.ProfileType;
  const usernsOptions = { mode: ids ? POD : NODE, uids: ids?.uidMappings, gids: ids?.gidMappings };
  const ownNetwork = namespaces.network === "pod";
  return {
    metadata: {
      name: identity.podName,
      namespace: identity.namespace,
      uid: placement.metadataUid,
      attempt: identity.attempt,
    },
    hostname: ownNetwork ? config.hostname : "",
    logDirectory: placement.logDirectory,
    dnsConfig: config.dns,
    portMappings: config.ports.map(({ hostIP, hostPort, containerPort, protocol }) => ({
      protocol: cri.Protocol[protocol.toUpperCase() as keyof typeof cri.Protocol],
      containerPort,
      hostPort,
      hostIp: hostIP,
    })),
    labels: { ...config.labels, ...labelsOf(placement.owner, identity) },
    annotations: { ...config.annotations, ...annotationsOf(identity) },
    linux: {
      cgroupParent: placement.cgroupParent,
      sysctls: config.sysctls,
      resources: config.cgroup && resourcesRequest(config.cgroup.resources),
      securityContext: {
        namespaceOptions: { ...namespaceOptions(namespaces), usernsOptions },
        privileged: config.privileged,
        // A filter adds a sixth to a pod's start. It matters only if containers can reach the sandbox's process.
        seccomp: { profileType: namespaces.pid === "container" ? Unconfined : RuntimeDefault },
      },
    },
  };
}

export function containerRequest(
  config: ContainerConfig,
  owner: string,
  sandbox: Draft<cri.PodSandboxConfig>,
): Draft<cri.ContainerConfig> {
  // containerd wants the very same options as the sandbox has, which a kubelet may have left out.
  const { usernsOptions } = sandbox.linux?.securityContext?.namespaceOptions ?? {};
  const { identity, devices = [] } = config;
  const grantsBy = (way: DeviceGrant["by"]): string[] => [
    ...new Set(devices.filter(({ by }) => by === way).map(({ name }) => name)),
  ];
  return {
    metadata: { name: identity.container, attempt: identity.attempt },
    image: { image: config.image, userSpecifiedImage: identity.image },
    command: config.command,
    args: config.args,
    workingDir: config.workingDir,
    envs: config.env.map(([key, value]) => {
      checkVariable(key, value);
      return { key, value: Buffer.from(value) };
    }),
    mounts: config.mounts.map((mount) => mountRequest(mount, usernsOptions)),
    devices: grantsBy("path").map((path) => ({ hostPath: path, containerPath: path, permissions: "rw" })),
    // With containerd, NVIDIA's toolkit describes its GPUs in a CDI spec.
    CDIDevices: [...grantsBy("cdi"), ...grantsBy("nvidia").map((id) => `${NVIDIA_GPU}=${id}`)].map((name) => ({
      name,
    })),
    labels: labelsOf(owner, identity),
    annotations: {
      ...config.annotations,
      ...annotationsOf(identity),
      ...(config.stopSignal && { [STOP_SIGNAL]: config.stopSignal }),
    },
    logPath: join(identity.container, `${identity.attempt}.log`),
    stdin: config.stdin,
    stdinOnce: config.stdinOnce,
    tty: config.tty,
    linux: {
      resources: { ...resourcesRequest(config.resources), unified: memoryFiles(config, sandbox) },
      securityContext: {
        ...securityRequest(config.security),
        namespaceOptions: { ...namespaceOptions(config.namespaces, config.pidTarget), usernsOptions },
      },
    },
  };
}

export function resourcesRequest(resources: Resources): Draft<cri.LinuxContainerResources> {
  const { cpuShares, memoryLimitBytes, oomScoreAdjust } = resources;
  const cpuQuota = cpuQuotaOf(resources);
  return {
    cpuShares,
    ...(cpuQuota && { cpuQuota, cpuPeriod: CPU_PERIOD_MICROSECONDS }),
    memoryLimitInBytes: memoryLimitBytes,
    // This limits memory and swap together, and so allows no swap.
    memorySwapLimitInBytes: memoryLimitBytes,
    oomScoreAdj: oomScoreAdjust,
  };
}

/**
 * On cgroup v2, containerd may ignore the swap limit. There the kubelet allows no swap at all, and has a whole container
 * killed when it runs out of memory.
 */
function memoryFiles(
  { identity, resources }: ContainerConfig,
  sandbox: Draft<cri.PodSandboxConfig>,
): Record<string, string> {
  const { asKubelet } = traitsOf({ source: { kind: identity.source } });
  const files = {
    ...((asKubelet || resources.memoryLimitBytes) && { "memory.swap.max": "0" }),
    ...(asKubelet && { "memory.oom.group": "1" }),
  };
  const pod = join("/sys/fs/cgroup", sandbox.linux?.cgroupParent ?? "");
  return Object.fromEntries(Object.entries(files).filter(([name]) => existsSync(join(pod, name))));
}

function namespaceOptions({ network, ipc, pid }: Namespaces, pidTarget?: ContainerID): Draft<cri.NamespaceOption> {
  const { POD, CONTAINER, NODE, TARGET } = cri.NamespaceMode;
  const modes = { pod: POD, container: CONTAINER, host: NODE };
  const targetId = pid === "container" ? pidTarget?.id : undefined;
  return { network: modes[network], ipc: modes[ipc], pid: targetId ? TARGET : modes[pid], targetId };
}

/** In a user namespace a mount is ID-mapped, so the files on the node have the owners that the pod sees. */
function mountRequest(mount: Mount, userns?: Draft<cri.UserNamespace> | null): Draft<cri.Mount> {
  const { hostPath, image, containerPath, readOnly, propagation, relabel } = mount;
  const { PROPAGATION_HOST_TO_CONTAINER: rslave, PROPAGATION_BIDIRECTIONAL: rshared } = cri.MountPropagation;
  return {
    hostPath,
    ...(image && { image: { image } }),
    uidMappings: userns?.uids,
    gidMappings: userns?.gids,
    containerPath,
    readonly: readOnly,
    selinuxRelabel: relabel,
    propagation: propagation && { rslave, rshared }[propagation],
  };
}

function securityRequest(security: Security): Draft<cri.LinuxContainerSecurityContext> {
  const { RuntimeDefault, Unconfined, Localhost } = cri.ProfileType;
  const { user, seccomp, appArmor } = security;
  const [account, group] = user?.split(":") ?? [];
  return {
    ...(account && (/^\d+$/.test(account) ? { runAsUser: { value: Number(account) } } : { runAsUsername: account })),
    ...(group && { runAsGroup: { value: Number(group) } }),
    supplementalGroups: security.groups,
    privileged: security.privileged,
    noNewPrivs: security.noNewPrivileges,
    readonlyRootfs: security.readOnlyRoot,
    capabilities: { addCapabilities: security.addCapabilities, dropCapabilities: security.dropCapabilities },
    maskedPaths: [...MASKED_PATHS, ...thermalPaths()],
    readonlyPaths: READ_ONLY_PATHS,
    seccomp:
      typeof seccomp === "object"
        ? { profileType: Localhost, localhostRef: seccomp.path }
        : { profileType: seccomp ? Unconfined : RuntimeDefault },
    ...(appArmor && {
      apparmor:
        appArmor === "unconfined" ? { profileType: Unconfined } : { profileType: Localhost, localhostRef: appArmor },
    }),
    selinuxOptions: security.seLinux,
  };
}

/** The counters of thermal throttling tell of other containers' load, on the machines that have them. */
function thermalPaths(): string[] {
  const paths: string[] = [];
  const pathOf = (cpu: number): string => `/sys/devices/system/cpu/cpu${cpu}/thermal_throttle`;
  while (existsSync(pathOf(paths.length))) paths.push(pathOf(paths.length));
  return paths;
}
