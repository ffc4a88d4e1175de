import type { ContainerCreateOptions, ContainerInfo } from "dockerode";
import { ChangeSlots } from "../../engine/change-slots";
import { SECOND, sleep, TimeoutError, withDeadline } from "../../lib/clock";
import { Failure } from "../../lib/errors";
import { printable } from "../../lib/text";
import type { ContainerIdentity, Resources } from "../../model/container-config";
import { type ContainerID, formatContainerID } from "../../model/container-id";
import type { ContainerDetails, ContainerSummary, RunState } from "../../model/runtime";
import type { EngineClient } from "../api/client";
import { EngineError, isEngineError, unlessGone } from "../api/errors";
import { limitOptions, SHIM_ANNOTATION } from "./create-options";
import { addressesOf, detailsOf, dockerID, type Inspection, RUNTIME_NAME, runStateOf } from "./inspection";
import { containerName, identityOf, OWNER_LABEL, POD_UID_LABEL, pluginNetworkOf } from "./labels";

/** A list of all pods waits this long for the inspection of any one container. */
const QUICK_INSPECT_TIMEOUT_MS = 2 * SECOND;
/** A creation or removal that conflicts with another in progress is tried this often. */
const CONFLICT_TRIES = 50;
const CONFLICT_PAUSE_MS = 100;

/** `CachedState` is what is remembered about one of our containers. Its run state is still read from the engine. */
export interface CachedState {
  podUid?: string;
  /** This process created it, and has not tried to start it. */
  untried?: boolean;
  starting?: boolean;
  failedToStart?: boolean;
  /** `shim` names the containerd shim that the container shares with its pod. */
  shim?: string;
  /** The engine gave the container these log options. */
  logOptions?: Record<string, string>;
  /** The sandbox was only stopped, because podman would not remove it yet. See `#deferRemoval`. */
  removalDeferred?: boolean;
  /** `process` is the sandbox's PID, or `unseen` if this machine has no such process. It is checked at each use. */
  process?: number | "unseen";
}

export interface OwnContainer {
  inspection: Inspection;
  details: ContainerDetails;
}

/** `Containers` manages one owner's containers. Every call on a container checks its owner here first. */
export class Containers {
  readonly #own = new Map<string, CachedState>();
  readonly #slots: ChangeSlots;

  constructor(
    private readonly engine: EngineClient,
    private readonly owner: string,
    /** `onNonPodContainer` is called for each listed container that has our owner label but belongs to no pod. */
    private readonly onNonPodContainer: (container: ContainerInfo) => void,
  ) {
    this.#slots = new ChangeSlots(engine.clock);
  }

  async list(podUid?: string): Promise<ContainerSummary[]> {
    const label = [`${OWNER_LABEL}=${this.owner}`, ...(podUid === undefined ? [] : [`${POD_UID_LABEL}=${podUid}`])];
    const gone = new Set(podUid === undefined ? this.#own.keys() : []);
    const listed = await this.engine.json<ContainerInfo[]>({
      what: "listing containers",
      method: "GET",
      path: "/containers/json",
      query: { all: true, filters: { label } },
    });
    for (const { Id } of listed) gone.delete(Id);
    for (const id of gone) this.#own.delete(id);
    const found = await Promise.all(listed.map((container) => this.#summarize(container, podUid === undefined)));
    const summaries = found.filter((summary) => summary !== undefined);
    // A sandbox whose removal was deferred is hidden until its containers are gone. Then it is removed like any
    // leftover.
    return summaries.filter(
      (one) => !(this.#own.get(one.id.id)?.removalDeferred && hasDependentContainer(one, summaries)),
    );
  }

  /** Returns the pod's UID, if the container has been listed. */
  podUidOf(id: string): string | undefined {
    return this.#own.get(id)?.podUid;
  }

  /** Returns the container's shim, if the container has been created or inspected. */
  shimOf({ id }: ContainerID): string | undefined {
    return this.#own.get(id)?.shim;
  }

  /** Returns a container's log options, which never change. A container that is gone has none. */
  async logOptionsOf(id: ContainerID): Promise<Record<string, string>> {
    if (!this.#own.get(id.id)?.logOptions) await this.find(id);
    return this.#own.get(id.id)?.logOptions ?? {};
  }

  async find({ runtime, id }: ContainerID): Promise<OwnContainer | undefined> {
    return runtime === RUNTIME_NAME && /^[0-9a-f]{64}$/.test(id) ? this.#inspect(id) : undefined;
  }

  async get(id: ContainerID): Promise<OwnContainer> {
    const container = await this.find(id);
    if (container) return container;
    throw new Failure("not-found", `no such container: ${printable(formatContainerID(id))}`);
  }

  /** Rejects unless the container is ours. Labels never change, so the engine is asked only once. */
  async requireOwn(id: ContainerID): Promise<CachedState> {
    if (id.runtime !== RUNTIME_NAME || !this.#own.has(id.id)) await this.get(id);
    return this.#cachedState(id.id);
  }

  async create(identity: ContainerIdentity, body: ContainerCreateOptions): Promise<ContainerID> {
    const name = containerName(this.owner, identity);
    const what = `creating the container ${name}`;
    for (let tries = 1; ; tries++) {
      try {
        const { Id } = await this.#slots.take(
          () =>
            this.engine.json<{ Id: string }>({
              what,
              method: "POST",
              path: "/containers/create",
              query: { name },
              body,
            }),
          identity,
        );
        Object.assign(this.#cachedState(Id), { untried: true, shim: annotatedShim(body.HostConfig) });
        return dockerID(Id);
      } catch (error) {
        // A name conflict is told by its message, because podman answers it with 500 and not 409.
        if (!(error instanceof EngineError && /already in use/.test(error.message))) throw error;
        const existing = await this.#inspect(name);
        if (existing) return existing.details.id;
        if (tries === CONFLICT_TRIES) throw error;
      }
      await sleep(this.engine.clock, CONFLICT_PAUSE_MS);
    }
  }

  async start(id: ContainerID): Promise<void> {
    const cached = await this.requireOwn(id);
    await this.#slots.take(async () => {
      Object.assign(cached, { untried: false, starting: true, failedToStart: false });
      try {
        await this.engine.send({ what: "starting a container", method: "POST", path: `/containers/${id.id}/start` });
      } catch (error) {
        if (!(error instanceof EngineError)) throw error;
        if ((await this.get(id)).details.state === "running") return;
        // The container exists, so a 404 was about its sandbox. It must not become `not-found`.
        throw new Failure("failed", error.message);
      } finally {
        cached.starting = false;
      }
    });
  }

  async signal(id: ContainerID, kind: "stop" | "kill"): Promise<void> {
    const container = await this.find(id);
    if (container?.details.state !== "running") return;
    // The engine has copied the image's stop signal here, unless the container has its own.
    const signal = kind === "kill" ? "SIGKILL" : container.inspection.Config.StopSignal || "SIGTERM";
    const path = `/containers/${id.id}/kill`;
    try {
      await this.engine.send({ what: "signalling a container", method: "POST", path, query: { signal } });
    } catch (error) {
      if (isEngineError(error, 409)) return;
      if (!(error instanceof EngineError) || (await this.find(id))?.details.state === "running") throw error;
    }
  }

  async resize(id: ContainerID, resources: Resources): Promise<void> {
    await this.requireOwn(id);
    await this.engine.withDockerode({ what: "resizing a container" }, (docker, abortSignal) =>
      docker.getContainer(id.id).update({ ...limitOptions(resources), abortSignal }),
    );
  }

  async remove(id: ContainerID): Promise<void> {
    if (!(await this.requireOwn(id).catch(unlessGone))) return;
    for (let tries = 1; ; tries++) {
      try {
        await this.#slots.take(() => removeContainer(this.engine, id.id));
        this.#own.delete(id.id);
        return;
      } catch (error) {
        if (error instanceof EngineError && /has dependent containers/.test(error.message))
          return this.#deferRemoval(id);
        if (!isEngineError(error, 409) || tries === CONFLICT_TRIES) throw error;
      }
      await sleep(this.engine.clock, CONFLICT_PAUSE_MS);
    }
  }

  /** Podman keeps a sandbox for as long as any container that was in it, and those are kept for their logs. */
  async #deferRemoval(sandbox: ContainerID): Promise<void> {
    await this.signal(sandbox, "kill");
    this.#cachedState(sandbox.id).removalDeferred = true;
  }

  async #inspect(idOrName: string): Promise<OwnContainer | undefined> {
    const inspection = await this.engine
      .json<Inspection>({ what: "inspecting a container", method: "GET", path: `/containers/${idOrName}/json` })
      .catch(unlessGone);
    const identity = inspection && identityOf(this.owner, [inspection.Name], inspection.Config.Labels);
    if (!identity) return undefined;
    const details = { ...detailsOf(inspection, identity), ...pluginNetworkOf(inspection.Config.Labels) };
    const failedToStart = details.exit?.startError !== undefined;
    const { HostConfig } = inspection;
    const logOptions = HostConfig?.LogConfig?.Config ?? {};
    Object.assign(this.#cachedState(inspection.Id), { failedToStart, shim: annotatedShim(HostConfig), logOptions });
    return { inspection, details };
  }

  async #summarize(container: ContainerInfo, quick: boolean): Promise<ContainerSummary | undefined> {
    const identity = identityOf(this.owner, container.Names ?? [], container.Labels);
    if (!identity) return void this.onNonPodContainer(container);
    const id = dockerID(container.Id);
    const cached = this.#cachedState(container.Id);
    cached.podUid = identity.podUid;
    let state: ContainerSummary["state"] | undefined = runStateOf(container.State);
    // The list shows a failed start as "created" too, and only an inspection tells them apart. That would block during
    // a start.
    if (state === "created" && !cached.starting) {
      if (cached.failedToStart) state = "exited";
      else if (!cached.untried) state = await (quick ? this.#quickStateOf(id) : this.#stateOf(id));
    }
    const addresses = state === "running" ? addressesOf(identity, container.NetworkSettings?.Networks) : undefined;
    return state && { id, identity, state, addresses, ...pluginNetworkOf(container.Labels) };
  }

  async #stateOf(id: ContainerID): Promise<RunState | undefined> {
    return (await this.find(id))?.details.state;
  }

  /**
   * Inspects with a short deadline, since a container whose start hangs cannot be inspected. A list of one pod does
   * wait.
   */
  #quickStateOf(id: ContainerID): Promise<RunState | undefined> {
    const deadline = { what: "inspecting a container", timeoutMs: QUICK_INSPECT_TIMEOUT_MS };
    return withDeadline(this.engine.clock, deadline, () => this.#stateOf(id)).catch((error) => {
      if (error instanceof TimeoutError) return "created";
      throw error;
    });
  }

  #cachedState(id: string): CachedState {
    return this.#own.getOrInsert(id, {});
  }
}

function annotatedShim(hostConfig: object | undefined): string | undefined {
  return (hostConfig as { Annotations?: Record<string, string> } | undefined)?.Annotations?.[SHIM_ANNOTATION];
}

function hasDependentContainer({ identity: sandbox }: ContainerSummary, all: ContainerSummary[]): boolean {
  return all.some(
    ({ identity }) =>
      identity !== sandbox && identity.podUid === sandbox.podUid && identity.sandboxAttempt === sandbox.attempt,
  );
}

export async function removeContainer(engine: EngineClient, id: string): Promise<void> {
  await engine
    .send({
      what: "removing a container",
      method: "DELETE",
      path: `/containers/${id}`,
      query: { force: true, v: true },
    })
    .catch(unlessGone);
}
