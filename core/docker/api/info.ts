import { hostname } from "node:os";
import { readKernelFile } from "../../host/kernel-files";
import type { RuntimeInfo } from "../../model/runtime";
import type { EngineClient, EngineConnection } from "./client";

export interface EngineFacts {
  info: RuntimeInfo;
  /** `local` keeps bytes as they are, where `json-file` replaces all that is not UTF-8. Podman has only the latter. */
  logDriver: "local" | "json-file";
  podman: boolean;
  /** Otherwise a container with a negative OOM score fails to start. */
  mayLowerOomScore: boolean;
}

interface SystemInfo {
  Name: string;
  Architecture: string;
  OperatingSystem: string;
  KernelVersion: string;
  NCPU: number;
  MemTotal: number;
  DockerRootDir: string;
  /** Only podman has it. */
  BuildahVersion?: string;
  LiveRestoreEnabled?: boolean;
  SecurityOptions?: string[] | null;
  Plugins?: { Log?: string[] | null };
}

const GO_ARCHITECTURES: Record<string, string> = { x86_64: "amd64", aarch64: "arm64" };
const CAP_SYS_RESOURCE = 1n << 24n;

const known = new WeakMap<EngineConnection, EngineFacts>();

/** Asked once for each connection. */
export async function factsOf(engine: EngineClient): Promise<EngineFacts> {
  return known.get(await engine.connection()) ?? readFacts(engine);
}

export async function readFacts(engine: EngineClient): Promise<EngineFacts> {
  const connection = await engine.connection();
  const { endpoint } = connection;
  const system = await engine.json<SystemInfo>({ what: "asking about the engine", method: "GET", path: "/info" });
  // A loopback port may be a tunnel to another machine.
  const local =
    endpoint.kind === "unix" || (/^(localhost$|127\.|\[::1\])/.test(endpoint.hostname) && system.Name === hostname());
  const rootless = system.SecurityOptions?.includes("name=rootless") ?? false;
  const facts: EngineFacts = {
    info: {
      endpoint: endpoint.url,
      local,
      architecture: GO_ARCHITECTURES[system.Architecture] ?? system.Architecture,
      operatingSystem: system.OperatingSystem,
      kernelVersion: system.KernelVersion,
      cpus: system.NCPU,
      memoryBytes: system.MemTotal,
      dataRoot: system.DockerRootDir,
      liveRestore: system.LiveRestoreEnabled ?? false,
    },
    logDriver: system.Plugins?.Log?.includes("local") ? "local" : "json-file",
    podman: system.BuildahVersion !== undefined,
    mayLowerOomScore: local && !rootless && machineAllows(CAP_SYS_RESOURCE),
  };
  known.set(connection, facts);
  return facts;
}

/** A machine that is itself a container withholds some capabilities from all its processes, the engine included. */
function machineAllows(capability: bigint): boolean {
  return ["/proc/1/status", "/proc/self/status"]
    .map(readKernelFile)
    .every((text) => BigInt(`0x${/^CapBnd:\s*(\w+)/m.exec(text)?.[1] ?? 0}`) & capability);
}
