import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { createCriRuntime } from "../../core/cri/runtime";
import { createDockerRuntime, type DockerRuntimeOptions } from "../../core/docker/runtime";
import { systemClock } from "../../core/lib/clock";
import { type ContainerConfig, SANDBOX_NAME, type SandboxConfig } from "../../core/model/container-config";
import type { ContainerID } from "../../core/model/container-id";
import type { LogRequest, ProcessSession, Runtime } from "../../core/model/runtime";
import { BUSYBOX, criEndpoint, criEnv, dockerHost } from "../support/engine";
import { eventually } from "../support/eventually";
import { podwright } from "../support/node";
import { containerConfig, identityOf, sandboxConfig } from "../support/runtime-configs";

export const PATIENCE_MS = 90_000;
/** A signal that never aborts. */
export const never = new AbortController().signal;
/** Runs until its stop signal, and then exits 0. */
export const IDLE = `trap "exit 0" TERM; echo ready; sleep 600 & wait`;

export function newOwner() {
  return `contract-${crypto.randomUUID()}`;
}

export function realRuntime(owner: string, options: Partial<DockerRuntimeOptions> = {}) {
  if (criEndpoint) {
    const { host: endpoint = criEndpoint, clock = systemClock, ...others } = options;
    const place = { cgroupRoot: criEnv.PODWRIGHT_CGROUP_ROOT, stateDir: join(tmpdir(), owner) };
    return createCriRuntime({ ...others, ...place, endpoint, owner, clock, podwright });
  }
  return createDockerRuntime({ host: dockerHost, owner, clock: systemClock, ...options });
}

export async function removeAll(runtime: Runtime) {
  const all = await runtime.list();
  for (const sandboxes of [false, true]) {
    const some = all.filter(({ identity }) => (identity.container === SANDBOX_NAME) === sandboxes);
    await Promise.all(some.map(({ id }) => runtime.remove(id)));
  }
}

/** A running sandbox, and short ways to put busybox scripts in it. */
export async function startPod(runtime: Runtime, podName: string, fields: Partial<SandboxConfig> = {}) {
  const config = sandboxConfig(identityOf({ podName, container: SANDBOX_NAME }), fields);
  const sandbox = await runtime.createSandbox(config);
  await runtime.start(sandbox);
  const configOf = (container: string, script: string, more: Partial<ContainerConfig> = {}) =>
    containerConfig(identityOf({ podName, container, image: BUSYBOX }), sandbox, {
      image: BUSYBOX,
      command: ["sh", "-c", script],
      namespaces: config.namespaces,
      ...more,
    });
  const start = async (...args: Parameters<typeof configOf>) => {
    const id = await runtime.createContainer(configOf(...args));
    await runtime.start(id);
    return id;
  };
  const run = async (...args: Parameters<typeof configOf>) => {
    const id = await start(...args);
    await exitOf(runtime, id);
    return id;
  };
  return { sandbox, config, uid: config.identity.podUid, configOf, start, run };
}

export type TestPod = Awaited<ReturnType<typeof startPod>>;

export function exitOf(runtime: Runtime, id: ContainerID) {
  return eventually(async () => (await runtime.inspect(id))?.exit, { what: "a container to end" });
}

/** One character for each byte. */
export async function logOf(runtime: Runtime, id: ContainerID, request: Partial<LogRequest> = {}) {
  const chunks = await Array.fromAsync(await runtime.logs(id, { signal: never, ...request }));
  return Buffer.concat(chunks).toString("latin1");
}

export function awaitLog(runtime: Runtime, id: ContainerID, text: string) {
  return eventually(async () => (await logOf(runtime, id)).includes(text), { what: `"${text}" in the log` });
}

export async function textOf(stream: Readable) {
  return (await buffer(stream)).toString("latin1");
}

export async function outcomeOf({ stdout, stderr, exitCode }: ProcessSession) {
  const [out, err, code] = await Promise.all([textOf(stdout), textOf(stderr), exitCode]);
  return { stdout: out, stderr: err, code };
}

export async function rejectionOf(promise: Promise<unknown>): Promise<Error & { kind?: string; code?: string }> {
  const settled = await promise.then(
    (value) => ({ value }),
    (error) => ({ error }),
  );
  if ("error" in settled) return settled.error;
  throw new Error(`Expected a rejection, but got ${Bun.inspect(settled.value)}`);
}
