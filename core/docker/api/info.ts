import { hostname } from "node:os";
import { readKernelFile } from "../../host/kernel-files";
import { compareVersions, type RuntimeInfo } from "../../model/engine";
import type { EngineClient, EngineConnection } from "./client";
import { isNearby } from "./endpoint";
import { seesFolder } from "./file-access";
import { imageRootOf, type StorageInfo } from "./image-root";

export interface EngineFacts {
  info: RuntimeInfo;
  /** `local` keeps bytes as they are, where `json-file` replaces all that is not UTF-8. Podman has only the latter. */
  logDriver: "local" | "json-file";
  /** `defaultLogDriver` is the `log-driver` of the engine's daemon.json. It is absent on podman. */
  defaultLogDriver?: string;
  podman: boolean;
  /** Unless `mayLowerOomScore` is true, a container with a negative OOM score fails to start. */
  mayLowerOomScore: boolean;
  /** `stockSeccomp` is true if the engine uses Docker's own seccomp profile, and not a custom one or none. */
  stockSeccomp: boolean;
  /** `annotations` is true if the engine passes a container's annotations to containerd. */
  annotations: boolean;
}

interface SystemInfo extends StorageInfo {
  Name: string;
  Architecture: string;
  OperatingSystem: string;
  KernelVersion: string;
  NCPU: number;
  MemTotal: number;
  MemoryLimit?: boolean;
  CpuCfsQuota?: boolean;
  /** Only podman reports `BuildahVersion`. */
  BuildahVersion?: string;
  LoggingDriver?: string;
  LiveRestoreEnabled?: boolean;
  SecurityOptions?: string[] | null;
  CDISpecDirs?: string[] | null;
  Plugins?: { Log?: string[] | null };
}

const GO_ARCHITECTURES: Record<string, string> = { x86_64: "amd64", aarch64: "arm64" };
const ANNOTATIONS_API_VERSION = "1.43";
const FIRST_DOCKER_WITH_CDI = 25;
const CAP_SYS_RESOURCE = 1n << 24n;

const known = new WeakMap<EngineConnection, EngineFacts>();
const seen = new WeakMap<EngineClient, Promise<boolean>>();

/** Returns the engine's facts, which are read once for each connection. */
export async function factsOf(engine: EngineClient): Promise<EngineFacts> {
  return known.get(await engine.connection()) ?? readFacts(engine);
}

export async function readFacts(engine: EngineClient): Promise<EngineFacts> {
  const connection = await engine.connection();
  const { endpoint } = connection;
  const nearby = isNearby(endpoint);
  const [system, seesFiles] = await Promise.all([
    engine.json<SystemInfo>({ what: "asking about the engine", method: "GET", path: "/info" }),
    nearby && seesStateFolder(engine),
  ]);
  // A socket or a loopback port may be a tunnel. An agent in a container has another host name than its engine.
  const local = nearby && (system.Name === hostname() || (endpoint.kind === "unix" && seesFiles));
  const has = (option: string): boolean => system.SecurityOptions?.includes(`name=${option}`) ?? false;
  const userNamespace = has("rootless") ? "rootless" : has("userns") ? "remapped" : undefined;
  const podman = system.BuildahVersion !== undefined;
  const facts: EngineFacts = {
    info: {
      endpoint: endpoint.url,
      local,
      sharesFiles: local && seesFiles,
      architecture: GO_ARCHITECTURES[system.Architecture] ?? system.Architecture,
      operatingSystem: system.OperatingSystem,
      kernelVersion: system.KernelVersion,
      cpus: system.NCPU,
      memoryBytes: system.MemTotal,
      dataRoot: system.DockerRootDir,
      liveRestore: system.LiveRestoreEnabled ?? false,
      imageRoot: local ? imageRootOf(system) : system.DockerRootDir,
      // Only Docker is known to drop the limits that it reports as unsupported.
      ignoredLimits: podman ? [] : ignoredLimitsOf(system),
      userNamespace,
      remappedRoot: userNamespace === "remapped" ? ownerNamedBy(system.DockerRootDir) : undefined,
      selinux: has("selinux"),
      ...cdiOf(system, connection.engineVersion),
    },
    logDriver: system.Plugins?.Log?.includes("local") ? "local" : "json-file",
    defaultLogDriver: podman ? undefined : system.LoggingDriver,
    podman,
    mayLowerOomScore: local && userNamespace !== "rootless" && machineAllows(CAP_SYS_RESOURCE),
    stockSeccomp: !podman && (has("seccomp,profile=default") || has("seccomp,profile=builtin")),
    annotations: !podman && compareVersions(connection.negotiatedVersion, ANNOTATIONS_API_VERSION) >= 0,
  };
  known.set(connection, facts);
  return facts;
}

function cdiOf(
  { CDISpecDirs, BuildahVersion }: SystemInfo,
  version: string,
): Pick<RuntimeInfo, "cdiFolders" | "whyNoCdi"> {
  if (CDISpecDirs?.length) return { cdiFolders: CDISpecDirs };
  if (BuildahVersion !== undefined)
    return { whyNoCdi: "podwright does not support CDI on podman. Use Docker 28.2 or later" };
  if (Number.parseInt(version, 10) < FIRST_DOCKER_WITH_CDI)
    return { whyNoCdi: `Docker ${version} is too old for CDI. Upgrade it to 28.2 or later` };
  return {
    whyNoCdi: `CDI is off in Docker ${version}. Add "features": {"cdi": true} to its daemon.json, and restart it`,
  };
}

/** The check runs only once, because running pods were set up according to its answer. */
function seesStateFolder(engine: EngineClient): Promise<boolean> | true {
  const { stateDir } = engine.target;
  if (stateDir === undefined) return true;
  return seen.getOrInsertComputed(engine, () => seesFolder(engine, stateDir));
}

/** Reads the remapped root's IDs from the name of the engine's data folder, the only place that tells them. */
function ownerNamedBy(dataRoot: string): RuntimeInfo["remappedRoot"] {
  const [, uid, gid] = /\/(\d+)\.(\d+)$/.exec(dataRoot) ?? [];
  return uid && gid ? { uid: Number(uid), gid: Number(gid) } : undefined;
}

function ignoredLimitsOf({ CpuCfsQuota, MemoryLimit }: SystemInfo): RuntimeInfo["ignoredLimits"] {
  return (["cpu", "memory"] as const).filter((name) => (name === "cpu" ? CpuCfsQuota : MemoryLimit) === false);
}

/** A machine that is itself a container withholds some capabilities from all its processes, the engine included. */
function machineAllows(capability: bigint): boolean {
  // In a user namespace a process seems to have every capability, but the kernel checks the host's.
  if (!/^\s*(0\s+0\s+4294967295\s*)?$/.test(readKernelFile("/proc/self/uid_map"))) return false;
  return ["/proc/1/status", "/proc/self/status"]
    .map(readKernelFile)
    .every((text) => BigInt(`0x${/^CapBnd:\s*(\w+)/m.exec(text)?.[1] ?? 0}`) & capability);
}
