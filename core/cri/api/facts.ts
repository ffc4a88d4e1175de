import { readFileSync } from "node:fs";
import { cpus, release, totalmem } from "node:os";
import { Failure, quietly } from "../../lib/errors";
import { printable } from "../../lib/text";
import {
  compareVersions,
  ENGINE_FEATURES,
  type EngineFeature,
  type RuntimeInfo,
  type RuntimeVersion,
} from "../../model/engine";
import type { CriClient } from "./client";
import { CgroupDriver, type StatusResponse } from "./messages.generated";

export const RUNTIME_NAME = "containerd";

/** Before 2.0, containerd ignores fields that it lacks: it runs a pod that asks for a user namespace as the machine's root. */
const MINIMUM_VERSION = "2.0";

/** These are the parts of containerd's configuration that podwright reads. */
interface Configuration {
  containerdRootDir: string;
  enableSelinux: boolean;
  enableCDI: boolean;
  cdiSpecDirs: string[] | null;
  cni: { confDir: string; binDirs: string[] | null; binDir: string };
}

export interface CriFacts {
  version: RuntimeVersion;
  info: RuntimeInfo;
  cni: { confDir: string; binDirs: string[] };
  systemdCgroups: boolean;
}

export async function readVersion(client: CriClient): Promise<RuntimeVersion> {
  const ask = (signal: AbortSignal) => client.call("Version", {}, { what: "asking for its version", signal });
  const { runtimeName, runtimeVersion, runtimeApiVersion } = await client.liveness.whileAlive(ask, AbortSignal.any([]));
  const version = runtimeVersion.replace(/^v/, "");
  if (runtimeName === RUNTIME_NAME && compareVersions(version, MINIMUM_VERSION) >= 0)
    return { name: RUNTIME_NAME, version, apiVersion: runtimeApiVersion };
  const found = printable(`the engine at ${client.endpoint} is ${runtimeName} ${version}`);
  throw new Failure(
    "no-engine",
    `${found}, and podwright needs containerd ${MINIMUM_VERSION} or later: upgrade it, or use Docker`,
    {
      code: "engine-too-old",
    },
  );
}

export async function readFacts(client: CriClient): Promise<CriFacts> {
  const version = await readVersion(client);
  const call = { what: "asking for its settings" };
  const [status, { linux }, { imageFilesystems }] = await Promise.all([
    client.call("Status", { verbose: true }, call),
    client.call("RuntimeConfig", {}, call),
    client.call("ImageFsInfo", {}, call),
  ]);
  const config: Configuration = JSON.parse(status.info.config ?? "{}");
  const cni = { confDir: config.cni.confDir, binDirs: config.cni.binDirs ?? [config.cni.binDir] };
  const has: Record<EngineFeature, boolean> = {
    podCgroups: true,
    smallMemoryLimits: true,
    imageVolumes: compareVersions(version.version, "2.1") >= 0,
    userNamespaces: status.runtimeHandlers.some(({ features }) => features?.userNamespaces),
  };
  const cdiWayOut = "Set enable_cdi = true in /etc/containerd/config.toml, and restart it";
  return {
    version,
    cni,
    systemdCgroups: linux?.cgroupDriver === CgroupDriver.SYSTEMD,
    info: {
      endpoint: client.endpoint,
      programs: [RUNTIME_NAME],
      cni,
      features: ENGINE_FEATURES.filter((feature) => has[feature]),
      local: true,
      sharesFiles: true,
      architecture: process.arch === "x64" ? "amd64" : process.arch,
      operatingSystem: operatingSystem(),
      kernelVersion: release(),
      cpus: cpus().length,
      memoryBytes: totalmem(),
      dataRoot: config.containerdRootDir,
      imageRoot: imageFilesystems[0]?.fsId?.mountpoint || config.containerdRootDir,
      liveRestore: true,
      ignoredLimits: [],
      selinux: config.enableSelinux,
      ...(config.enableCDI
        ? { cdiFolders: config.cdiSpecDirs ?? [] }
        : { whyNoCdi: `containerd has CDI turned off. ${cdiWayOut}` }),
    },
  };
}

export function isNetworkReady({ status }: StatusResponse): boolean {
  return status?.conditions.some((condition) => condition.type === "NetworkReady" && condition.status) ?? false;
}

function operatingSystem(): string {
  const text = quietly(() => readFileSync("/etc/os-release", "utf8")) ?? "";
  return /^PRETTY_NAME="?(.*?)"?$/m.exec(text)?.[1] ?? "Linux";
}
