import { constants } from "node:os";
import type { ChangeSlots } from "../../engine/change-slots";
import { sleep } from "../../lib/clock";
import { Failure, isUnanswered, messageOf } from "../../lib/errors";
import { printable } from "../../lib/text";
import type { ContainerConfig } from "../../model/container-config";
import type { ContainerLifecycle } from "../../model/runtime";
import { CHANGE_TIMEOUT_MS, type CriClient, CriError, hasStatus, unlessGone } from "../api/client";
import { STATUS } from "../api/grpc";
import { imageFactsOf } from "../images/images";
import type { LogFiles } from "../logs/log-files";
import { criID, type Inventory, isSandbox, type Known } from "./inventory";
import { STOP_SIGNAL } from "./labels";
import { containerRequest, resourcesRequest } from "./requests";
import type { Sandboxes } from "./sandboxes";

/** A call that conflicts with another in progress, perhaps of an earlier agent, is tried this often. */
const CONFLICT_TRIES = 100;
const CONFLICT_PAUSE_MS = 100;
const CONFLICTS = /is reserved for|is already in (starting|removing) state|is in starting state/;
/** The C library keeps the first two real-time signals for itself. */
const [SIGRTMIN, SIGRTMAX] = [34, 64];

interface LifecycleDeps {
  client: CriClient;
  owner: string;
  inventory: Inventory;
  sandboxes: Sandboxes;
  slots: ChangeSlots;
  logFiles: LogFiles;
}

export function containerLifecycle(deps: LifecycleDeps): Omit<ContainerLifecycle, "createSandbox"> {
  const { client, owner, inventory, sandboxes, slots, logFiles } = deps;
  const change = (what: string) => ({ what, timeoutMs: CHANGE_TIMEOUT_MS });

  /** Repeats `call` while it conflicts with another, unless `settled` finds that the other has done the job. */
  async function pastConflicts<T>(call: () => Promise<T>, settled?: () => Promise<T | undefined>): Promise<T> {
    for (let tries = 1; ; tries++) {
      try {
        return await slots.take(call);
      } catch (error) {
        if (!(error instanceof CriError && CONFLICTS.test(error.message)) || tries === CONFLICT_TRIES) throw error;
        const result = await settled?.();
        if (result !== undefined) return result;
      }
      await sleep(client.clock, CONFLICT_PAUSE_MS);
    }
  }

  async function create(config: ContainerConfig): Promise<Known> {
    const { identity } = config;
    const sandbox = await inventory.get(config.sandbox);
    const sandboxConfig = await sandboxes.requestOf(sandbox);
    const request = { podSandboxId: sandbox.id, config: containerRequest(config, owner, sandboxConfig), sandboxConfig };
    const isSame = ({ identity: { container, attempt } }: Known): boolean =>
      container === identity.container && attempt === identity.attempt;
    return pastConflicts(
      async () => {
        const { containerId } = await client.call("CreateContainer", request, change("creating a container"));
        return inventory.remember(containerId, sandbox.id, () => identity);
      },
      async () => (await inventory.list(identity.podUid)).map(({ known }) => known).find(isSame),
    );
  }

  async function stopSignalOf(known: Known): Promise<number> {
    if (isSandbox(known)) return constants.signals.SIGTERM;
    const { annotations } = await inventory.containerStatus(known);
    return signalNumber(
      annotations[STOP_SIGNAL] || (await imageFactsOf(client, await inventory.imageOf(known)))?.stopSignal || "SIGTERM",
    );
  }

  return {
    createContainer: async (config) => criID((await create(config)).id),

    async start(id) {
      const known = await inventory.get(id);
      try {
        if (isSandbox(known)) throw new Failure("failed", "the sandbox has ended");
        await pastConflicts(() =>
          client.call("StartContainer", { containerId: known.id }, change("starting a container")),
        );
      } catch (error) {
        if (isUnanswered(error)) throw error;
        // The container exists if this succeeds, so any "not found" was about something else.
        if ((await inventory.details(known)).state !== "running") throw new Failure("failed", messageOf(error));
      }
      if (!isSandbox(known)) await logFiles.link(known);
    },

    async signal(id, kind) {
      const known = await inventory.find(id);
      if (!known) return;
      const call = change("signalling a container");
      try {
        // CRI can only stop a container with a deadline that cannot be shortened. containerd's own call just signals.
        if (kind === "stop" || isSandbox(known)) {
          const signal = kind === "stop" ? await stopSignalOf(known) : constants.signals.SIGKILL;
          await client.call("TasksKill", { containerId: known.id, signal }, call);
        } else await client.call("StopContainer", { containerId: known.id, timeout: 0 }, call);
      } catch (error) {
        if (isUnanswered(error) || hasStatus(error, STATUS.notFound)) return unlessGone(error);
        if ((await inventory.inspect(id))?.state === "running") throw error;
      }
    },

    async resize(id, resources) {
      const known = await inventory.get(id);
      // A zero leaves a limit as it is, and -1 lifts it.
      const linux = { cpuQuota: -1, ...resourcesRequest(resources) };
      await client.call("UpdateContainerResources", { containerId: known.id, linux }, change("resizing a container"));
    },

    async remove(id) {
      const known = await inventory.find(id);
      if (!known) return;
      if (isSandbox(known)) return sandboxes.remove(known);
      // The logs go first, since only the container tells where they are.
      await logFiles.remove(known).catch(unlessGone);
      await pastConflicts(() =>
        client.call("RemoveContainer", { containerId: known.id }, change("removing a container")),
      );
      inventory.forget(known);
      await sandboxes.removeIfStopped(known.sandbox);
    },
  };
}

/** Reads a signal as an image or a manifest may name it: `SIGQUIT`, `QUIT`, `3` or `SIGRTMIN+3`. */
export function signalNumber(name: string): number {
  const plain = name.toUpperCase().replace(/^SIG/, "");
  const [, end, offset = 0] = /^RT(MIN|MAX)([+-]\d+)?$/.exec(plain) ?? [];
  const number = end
    ? (end === "MIN" ? SIGRTMIN : SIGRTMAX) + Number(offset)
    : (constants.signals[`SIG${plain}` as NodeJS.Signals] ?? Number(plain));
  if (number > 0 && number <= SIGRTMAX) return number;
  throw new Failure("failed", `"${printable(name)}" is no signal`);
}
