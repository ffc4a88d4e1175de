import { existsSync } from "node:fs";
import { showingAttachments } from "../cni/addresses";
import { AttachmentFiles } from "../cni/attachments";
import type { CriRuntimeOptions } from "../cri/runtime";
import { currentContext, DEFAULT_CONTEXT } from "../docker/api/context";
import { findEndpoint, isNearby } from "../docker/api/endpoint";
import { createDockerRuntime, type DockerRuntimeOptions } from "../docker/runtime";
import { systemClock as clock } from "../lib/clock";
import { quietly } from "../lib/errors";
import type { CriSettings } from "../model/engine";
import type { CniFolders } from "../model/node";
import type { Runtime } from "../model/runtime";
import type { Store } from "../model/store";

export { isBridgeIsolated } from "../docker/bridge";

const USUAL_CRI_SOCKET = "/run/containerd/containerd.sock";

/** `EngineFlags` are the flags that bear on which engine a node uses. */
export interface EngineFlags {
  dockerHost?: string;
  cni?: CniFolders;
  cri?: Partial<CriSettings>;
}

export type Engine = { docker: { host?: string; context: string }; cri?: undefined } | { cri: CriSettings };

export type RuntimeOptions = { stateDir: string } & Pick<
  DockerRuntimeOptions,
  "owner" | "pauseImage" | "logRotation" | "jsonLogs" | "logger"
> &
  Pick<CriRuntimeOptions, "joined" | "podCIDRs">;

type StoredChoice = Pick<Store, "setting" | "records">;

/**
 * `engineOf` is the one place that chooses the container engine, and contacts none. A node keeps the engine that has its
 * pods, or they would be started again on another.
 */
export function engineOf(flags: EngineFlags, store: StoredChoice | undefined, env = process.env): Engine {
  const stored = store?.setting("cri");
  const endpoint = flags.cri?.endpoint;
  if (stored) return { cri: { ...stored, endpoint: endpoint ?? stored.endpoint } };
  const docker = dockerOf(flags, store, env);
  if (whyDocker(flags, store, endpoint !== undefined)) return docker;
  if (endpoint) return { cri: { endpoint } };
  // Docker may only be stopped, and has a containerd of its own.
  const hasDocker = (): boolean =>
    quietly(() => findEndpoint(undefined, env, docker.docker.context)) !== undefined ||
    docker.docker.context !== DEFAULT_CONTEXT ||
    Bun.which("dockerd", { PATH: `${env.PATH}:/usr/sbin:/usr/bin` }) !== null;
  const isWanted = flags.cri?.kubeletRoot !== undefined || (existsSync(USUAL_CRI_SOCKET) && !hasDocker());
  return isWanted ? { cri: { endpoint: `unix://${USUAL_CRI_SOCKET}` } } : docker;
}

/** Says why a node is on Docker whatever else the machine has. A node with no pods may move only if it is `asked` to. */
export function whyDocker(flags: EngineFlags, store: StoredChoice | undefined, asked = true): string | undefined {
  if (flags.dockerHost) return "--docker-host or DOCKER_HOST is set";
  if (flags.cni) return "--cni-conf-dir is set, which only Docker needs";
  return store?.setting("identity") && (!asked || store.records().length > 0) ? "the node has pods there" : undefined;
}

/** Only a new node follows `docker context use`. One that has run keeps its context. */
export function dockerOf({ dockerHost: host }: EngineFlags, store: StoredChoice | undefined, env = process.env) {
  const own = (): string =>
    store?.setting("identity") ? (store.setting("dockerContext") ?? DEFAULT_CONTEXT) : currentContext(env);
  return { docker: { host, context: env.DOCKER_CONTEXT || own() } };
}

/** The runtime contacts nothing until it is used. */
export function openRuntime(engine: Engine, options: RuntimeOptions): Runtime {
  if (!engine.cri) return createDockerRuntime({ ...options, ...engine.docker, clock });
  // gRPC and protobuf are loaded only here.
  const { createCriRuntime }: typeof import("../cri/runtime") = require("../cri/runtime");
  return createCriRuntime({ ...options, ...engine.cri, clock });
}

/**
 * Opens the runtime for a command that only reads. It shows the addresses that CNI plugins gave, and runs no plugin.
 */
export function openRuntimeToRead(engine: Engine, options: RuntimeOptions): Runtime {
  const runtime = openRuntime(engine, options);
  return engine.cri ? runtime : showingAttachments(runtime, new AttachmentFiles(options.stateDir));
}

/** Tells from its address alone whether the engine is on this machine. */
export function engineSeemsLocal(engine: Engine, env = process.env): boolean {
  if (engine.cri) return true;
  const { host, context } = engine.docker;
  // The default is one of the usual local sockets, even if none exists yet.
  if (host ? host === "unix://" : context === DEFAULT_CONTEXT) return true;
  // An address that cannot be used, such as an ssh:// one, is not local. The sync itself will say what is wrong.
  return quietly(() => isNearby(findEndpoint(host, env, context))) ?? false;
}

export async function runFilesCommand(request: string): Promise<number> {
  return (await import("../cri/files/command")).runFilesCommand(request);
}
