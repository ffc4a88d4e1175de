import { MINUTE } from "../../../core/lib/clock";
import { Semaphore } from "../../../core/lib/semaphore";
import { PAUSE_IMAGE } from "../../../scripts/lab/image-archives";
import { call, type Endpoint, getJson } from "../calls";
import type { Lab } from "../lab";
import { APP, type BenchPod, NAME_LABEL } from "../workload";
import { CALLS_AT_ONCE, type Contender, type StatusInterface } from "./contender";

const LONGEST_RUN_MS = 60 * MINUTE;

/** The floor: the fewest calls that make a pod on Docker's bridge, with no agent. */
export async function startDockerApi(lab: Lab): Promise<Contender> {
  const engine = { socketPath: (await lab.engine()).slice("unix://".length) };
  const post = (path: string, body?: object) => call(engine, "POST", `/containers/${path}`, { body });
  const turns = new Semaphore(CALLS_AT_ONCE);
  const withdrawn = new Set<string>();

  async function create({ metadata: { name, labels }, spec }: BenchPod): Promise<void> {
    const [{ image, command }] = spec.containers;
    const SecurityOpt = ["seccomp=unconfined"];
    const sandbox = `container:${name}`;
    await post(`create?name=${name}`, {
      Image: PAUSE_IMAGE,
      Labels: labels,
      HostConfig: { IpcMode: "shareable", SecurityOpt },
    });
    await post(`${name}/start`);
    const HostConfig = { NetworkMode: sandbox, IpcMode: sandbox, SecurityOpt };
    await post(`create?name=${name}-${APP}`, { Image: image, Cmd: command, Labels: labels, HostConfig });
    await post(`${name}-${APP}/start`);
    // A restart that fails shows as a replacement that never comes.
    restartOnExit(name).catch(() => {});
  }

  /** Docker's own restart policy would wait 100 ms first. */
  async function restartOnExit(name: string): Promise<void> {
    await call(engine, "POST", `/containers/${name}-${APP}/wait`, { timeoutMs: LONGEST_RUN_MS });
    if (!withdrawn.has(name)) await post(`${name}-${APP}/start`);
  }

  async function remove({ metadata: { name } }: BenchPod): Promise<void> {
    withdrawn.add(name);
    for (const container of [`${name}-${APP}`, name]) {
      await call(engine, "DELETE", `/containers/${container}?force=true`);
    }
  }

  return {
    ...engineStatus(engine, { label: [NAME_LABEL] }),
    stage: (pods) => ({
      submit: async () => void (await Promise.all(pods.map((pod) => turns.take(() => create(pod))))),
      withdraw: async () => void (await Promise.all(pods.map((pod) => turns.take(() => remove(pod))))),
    }),
  };
}

/** By Docker's API, which podman serves too. Neither knows of readiness: a container that runs is ready. */
export function engineStatus(engine: Endpoint, filters: object = {}): StatusInterface {
  const list = `/containers/json?all=true&filters=${encodeURIComponent(JSON.stringify(filters))}`;
  return {
    async status(pod) {
      const path = `/containers/${pod}-${APP}/json`;
      const state = (await getJson<{ State: { Running: boolean; StartedAt: string } }>(engine, path))?.State;
      return state && { running: state.Running, ready: state.Running, run: state.StartedAt };
    },
    async census() {
      const containers = (await getJson<{ Names: string[]; State: string }[]>(engine, list)) ?? [];
      const ready = containers.filter(({ Names, State }) => State === "running" && Names[0]?.endsWith(`-${APP}`));
      return { empty: containers.length === 0, ready: ready.length };
    },
  };
}
