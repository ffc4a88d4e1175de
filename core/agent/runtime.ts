import { showingAttachments } from "../cni/addresses";
import { AttachmentFiles } from "../cni/attachments";
import { currentContext, DEFAULT_CONTEXT } from "../docker/api/context";
import { findEndpoint, isNearby } from "../docker/api/endpoint";
import { createDockerRuntime, type DockerRuntimeOptions } from "../docker/runtime";
import { systemClock } from "../lib/clock";
import { quietly } from "../lib/errors";
import type { Runtime } from "../model/runtime";
import type { Store } from "../model/store";

export { isBridgeIsolated } from "../docker/bridge";

export type RuntimeOptions = Pick<
  DockerRuntimeOptions,
  "host" | "context" | "stateDir" | "owner" | "pauseImage" | "logRotation" | "jsonLogs" | "logger"
>;

/** `openRuntime` is the one place that chooses the container engine. It contacts nothing until the runtime is used. */
export function openRuntime(options: RuntimeOptions): Runtime {
  return createDockerRuntime({ ...options, clock: systemClock });
}

/**
 * Opens the runtime for a command that only reads. It shows the addresses that CNI plugins gave, and runs no plugin.
 */
export function openRuntimeToRead(options: RuntimeOptions & { stateDir: string }): Runtime {
  return showingAttachments(openRuntime(options), new AttachmentFiles(options.stateDir));
}

/**
 * Returns the node's Docker context. Only a new node follows `docker context use`: one that has run keeps its context,
 * or its pods would be started again on another engine.
 */
export function dockerContextOf(store: Pick<Store, "setting"> | undefined, env = process.env): string {
  if (env.DOCKER_CONTEXT) return env.DOCKER_CONTEXT;
  return store?.setting("identity") ? (store.setting("dockerContext") ?? DEFAULT_CONTEXT) : currentContext(env);
}

/** Tells from its address alone whether the engine is on this machine. */
export function engineSeemsLocal(host: string | undefined, store: Pick<Store, "setting">, env = process.env): boolean {
  const context = dockerContextOf(store, env);
  // The default is one of the usual local sockets, even if none exists yet.
  if (host ? host === "unix://" : context === DEFAULT_CONTEXT) return true;
  // An address that cannot be used, such as an ssh:// one, is not local. The sync itself will say what is wrong.
  return quietly(() => isNearby(findEndpoint(host, env, context))) ?? false;
}
