import { rmSync } from "node:fs";
import type { ChangeSlots } from "../../engine/change-slots";
import { killProcessesOf } from "../../host/kill-tree";
import type { PodCgroups } from "../../host/pod-cgroups";
import type { Clock } from "../../lib/clock";
import { Failure, isUnanswered, messageOf } from "../../lib/errors";
import { isObject } from "../../lib/json";
import { Semaphore } from "../../lib/semaphore";
import type { ContainerIdentity, Resources, SandboxConfig } from "../../model/container-config";
import { CHANGE_TIMEOUT_MS, type CriClient, unlessGone } from "../api/client";
import type { Draft } from "../api/codec";
import type { PodSandboxConfig } from "../api/messages.generated";
import { type Inventory, isSandbox, type Known, type Listed } from "./inventory";
import { type Placement, sandboxRequest } from "./requests";

export interface SandboxesDeps {
  client: CriClient;
  inventory: Inventory;
  slots: ChangeSlots;
  cgroups(): Promise<PodCgroups>;
  place(identity: ContainerIdentity): Omit<Placement, "cgroupParent">;
}

/** `Sandboxes` runs and removes sandboxes, along with their pods' cgroups and log folders. */
export class Sandboxes {
  readonly #requests = new WeakMap<Known, Draft<PodSandboxConfig>>();
  /** containerd would remove a sandbox's containers with it. So while they are kept for their logs, it is only stopped. */
  readonly #stopped = new WeakSet<Known>();
  /** By pod UID. An old sandbox's removal must not take the cgroup that a new one is about to use. */
  readonly #turns = new Map<string, { semaphore: Semaphore; users: number }>();

  constructor(private readonly deps: SandboxesDeps) {}

  /** Hides the stopped sandboxes that still have containers. Once those are gone, each is removed like any leftover. */
  withoutStopped(listed: Listed[]): Listed[] {
    const inUse = new Set(listed.flatMap(({ known }) => (isSandbox(known) ? [] : known.sandbox)));
    return listed.filter(({ known }) => !(this.#stopped.has(known) && inUse.has(known.id)));
  }

  /** Creates a sandbox and starts it, which CRI does in one call. */
  run(config: SandboxConfig): Promise<Known> {
    const { client, inventory, slots } = this.deps;
    const { identity, cgroup, runtimeHandler } = config;
    return this.#inTurn(identity.podUid, async () => {
      const earlier = await inventory.list(identity.podUid);
      const same = earlier.find(({ known }) => isSandbox(known) && known.identity.attempt === identity.attempt);
      if (same) return same.known;
      await killStrays(earlier, client.clock);
      const cgroups = await this.deps.cgroups();
      const cgroupParent = cgroup ? await cgroups.create(identity.podUid, cgroup) : "";
      const request = sandboxRequest(config, { ...this.deps.place(identity), cgroupParent });
      const call = { what: "starting a sandbox", timeoutMs: CHANGE_TIMEOUT_MS };
      try {
        const { podSandboxId: id } = await slots.take(
          () => client.call("RunPodSandbox", { config: request, runtimeHandler }, call),
          identity,
        );
        const known = inventory.remember(id, id, () => identity);
        this.#requests.set(known, request);
        return known;
      } catch (error) {
        if (isUnanswered(error)) throw error;
        await cgroups.remove(identity.podUid);
        throw new Failure("failed", withWayOut(messageOf(error)));
      }
    });
  }

  /** Returns what a sandbox was made with, which containerd wants again for each of its containers. */
  async requestOf(sandbox: Known): Promise<Draft<PodSandboxConfig>> {
    const known = this.#requests.get(sandbox);
    if (known) return known;
    const { info } = await this.deps.inventory.sandboxStatus<{ config: unknown }>(sandbox, true);
    return this.#requests.getOrInsert(sandbox, fromGoJson(info.config) as Draft<PodSandboxConfig>);
  }

  async resize({ identity }: Known, resources: Resources): Promise<void> {
    await (await this.deps.cgroups()).resize(identity.podUid, resources);
  }

  remove(sandbox: Known): Promise<void> {
    const { client, inventory, slots } = this.deps;
    const { podUid } = sandbox.identity;
    const request = { podSandboxId: sandbox.id };
    const call = { what: "removing a sandbox", timeoutMs: CHANGE_TIMEOUT_MS };
    return this.#inTurn(podUid, async () => {
      if (!this.#stopped.has(sandbox)) {
        await killStrays(await inventory.list(podUid), client.clock);
        await slots.take(() => client.call("StopPodSandbox", request, call)).catch(unlessGone);
        this.#stopped.add(sandbox);
      }
      const others = (await inventory.list(podUid)).filter(({ known }) => known !== sandbox);
      // The cgroup and the logs go first, so that after a crash the sandbox is still there to ask for their removal.
      if (!others.some(({ state }) => state === "running")) await (await this.deps.cgroups()).remove(podUid);
      if (others.some(({ known }) => known.sandbox === sandbox.id)) return;
      const logDirectory = others.length === 0 && (await this.requestOf(sandbox).catch(unlessGone))?.logDirectory;
      if (logDirectory) rmSync(logDirectory, { recursive: true, force: true });
      await slots.take(() => client.call("RemovePodSandbox", request, call));
      inventory.forget(sandbox);
    });
  }

  /** Call this when one of a sandbox's containers has been removed, which may have been its last. */
  async removeIfStopped(id: string): Promise<void> {
    const sandbox = this.deps.inventory.all().find((known) => known.id === id);
    if (sandbox && this.#stopped.has(sandbox)) await this.remove(sandbox);
  }

  async #inTurn<T>(podUid: string, step: () => Promise<T>): Promise<T> {
    const turn = this.#turns.getOrInsertComputed(podUid, () => ({ semaphore: new Semaphore(1), users: 0 }));
    turn.users++;
    try {
      return await turn.semaphore.take(step);
    } finally {
      if (--turn.users === 0) this.#turns.delete(podUid);
    }
  }
}

/**
 * When a shim dies, containerd reports its sandbox and containers as ended, while their processes run on. They are killed
 * here, before the pod can run again.
 */
async function killStrays(pod: Listed[], clock: Clock): Promise<void> {
  const dead = new Set(
    pod.filter(({ known, state }) => isSandbox(known) && state === "exited").map(({ known }) => known.id),
  );
  const ended = pod.filter(({ known, state }) => dead.has(known.sandbox) && state === "exited");
  if (ended.length > 0)
    await killProcessesOf(
      ended.map(({ known }) => known.id),
      clock,
    );
}

function withWayOut(error: string): string {
  if (/failed to get sandbox image/.test(error))
    return `${error}. Import that image, or name another as the sandbox in /etc/containerd/config.toml`;
  if (/failed to find plugin/.test(error))
    return `${error}. Install the CNI plugins there: Debian has them in containernetworking-plugins`;
  return error;
}

const MAP_FIELDS = ["labels", "annotations", "sysctls", "unified"];

/** containerd's JSON has a message's fields in snake_case. */
function fromGoJson(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(fromGoJson);
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, inner]) => [
      key.replace(/_(\w)/g, (_, letter: string) => letter.toUpperCase()),
      MAP_FIELDS.includes(key) ? inner : fromGoJson(inner),
    ]),
  );
}
