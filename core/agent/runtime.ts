import { showingAttachments } from "../cni/addresses";
import { AttachmentFiles } from "../cni/attachments";
import { currentContext, DEFAULT_CONTEXT } from "../docker/api/context";
import { findEndpoint, isNearby } from "../docker/api/endpoint";
import { createDockerRuntime, type DockerRuntimeOptions } from "../docker/runtime";
import { systemClock } from "../lib/clock";
import type { Runtime } from "../model/runtime";
import type { Store } from "../model/store";

export { isBridgeIsolated } from "../docker/bridge";

export type RuntimeOptions = Pick<
  DockerRuntimeOptions,
  "host" | "context" | "stateDir" | "owner" | "pauseImage" | "logRotation" | "jsonLogs" | "logger"
>;

/** The one place that chooses the container engine. It contacts nothing until it is used. */
export function openRuntime(options: RuntimeOptions): Runtime {
  return createDockerRuntime({ ...options, clock: systemClock });
}

/** For a command that only looks: it shows the addresses that CNI plugins gave, and runs no plugin. */
export function openRuntimeToRead(options: RuntimeOptions & { stateDir: string }): Runtime {
  return showingAttachments(openRuntime(options), new AttachmentFiles(options.stateDir));
}

/**
 * Only a new node follows `docker context use`. One that has run keeps its context, or its pods would be started again
 * on another engine.
 */
export function dockerContextOf(store: Pick<Store, "setting"> | undefined, env = process.env): string {
  if (env.DOCKER_CONTEXT) return env.DOCKER_CONTEXT;
  return store?.setting("identity") ? (store.setting("dockerContext") ?? DEFAULT_CONTEXT) : currentContext(env);
}

/** Whether the engine is on this machine, as far as its address tells. It contacts nothing. */
export function engineSeemsLocal(host: string | undefined, store: Pick<Store, "setting">, env = process.env): boolean {
  const context = dockerContextOf(store, env);
  // One of the usual sockets, even if none is there yet.
  if (host ? host === "unix://" : context === DEFAULT_CONTEXT) return true;
  try {
    return isNearby(findEndpoint(host, env, context));
  } catch {
    // As for ssh://, which the sync itself will refuse.
    return false;
  }
}
