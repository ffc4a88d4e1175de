import { Failure } from "../../lib/errors";
import { printable } from "../../lib/text";
import type { ContainerIdentity } from "../../model/container-config";
import { type ContainerID, formatContainerID } from "../../model/container-id";
import type { ContainerDetails, ContainerSummary, RunState } from "../../model/runtime";
import { type CriClient, unlessGone } from "../api/client";
import { RUNTIME_NAME } from "../api/facts";
import { ContainerState, type ContainerStatus, type PodSandbox, PodSandboxState } from "../api/messages.generated";
import { containerIdentity, type Labels, OWNER_LABEL, POD_UID_LABEL, sandboxIdentity } from "./labels";

/** The pods of CRI always get their network from CNI plugins, which containerd calls itself. */
const PLUGIN_NETWORK = { ports: [] };
const NANOSECONDS_PER_MS = 1e6;

/** `Known` is what never changes about one of our sandboxes or containers. */
export interface Known {
  id: string;
  identity: ContainerIdentity;
  /** A sandbox has its own ID here. */
  sandbox: string;
  /** Only a list gives this. */
  imageID?: string;
  pid?: number;
  logPath?: string;
}

export interface Listed {
  known: Known;
  state: RunState;
}

export interface Ownership {
  owner: string;
  /** Tells whether a pod that a kubelet has made belongs to this node. */
  takesOver?(podUid: string): boolean;
}

export const criID = (id: string): ContainerID => ({ runtime: RUNTIME_NAME, id });
export const isSandbox = ({ id, sandbox }: Known): boolean => id === sandbox;

/** `Inventory` reads one owner's sandboxes and containers. Every call on a container checks its owner here first. */
export class Inventory {
  readonly #known = new Map<string, Known>();

  constructor(
    private readonly client: CriClient,
    private readonly ownership: Ownership,
  ) {}

  owns(labels: Labels): boolean {
    const { owner, takesOver } = this.ownership;
    const uid = labels[POD_UID_LABEL];
    return uid !== undefined && (labels[OWNER_LABEL] === owner || (takesOver?.(uid) ?? false));
  }

  async listSandboxes(podUid?: string): Promise<PodSandbox[]> {
    const filter = podUid === undefined ? {} : { labelSelector: { [POD_UID_LABEL]: podUid } };
    return (await this.client.call("ListPodSandbox", { filter }, { what: "listing sandboxes" })).items;
  }

  async list(podUid?: string): Promise<Listed[]> {
    const gone = new Set(podUid === undefined ? this.#known.keys() : []);
    const filter = podUid === undefined ? {} : { labelSelector: { [POD_UID_LABEL]: podUid } };
    // Containers are listed first. A sandbox is there before them and stays longer, so none is seen without its own.
    const { containers } = await this.client.call("ListContainers", { filter }, { what: "listing containers" });
    const sandboxes = new Map<string, Listed>();
    for (const sandbox of await this.listSandboxes(podUid)) {
      if (!this.owns(sandbox.labels)) continue;
      const known = this.remember(sandbox.id, sandbox.id, () => sandboxIdentity(sandbox));
      sandboxes.set(sandbox.id, { known, state: sandboxStateOf(sandbox.state) });
    }
    const listed = [...sandboxes.values()];
    for (const container of containers) {
      const sandbox = sandboxes.get(container.podSandboxId)?.known;
      if (!sandbox) continue;
      const known = this.remember(container.id, sandbox.id, () => containerIdentity(container, sandbox.identity));
      known.imageID = container.imageId || container.imageRef;
      listed.push({ known, state: containerStateOf(container.state) });
    }
    for (const { known } of listed) gone.delete(known.id);
    for (const id of gone) this.#known.delete(id);
    return listed;
  }

  remember(id: string, sandbox: string, identity: () => ContainerIdentity): Known {
    return this.#known.getOrInsertComputed(id, () => ({ id, sandbox, identity: identity() }));
  }

  forget({ id }: Known): void {
    this.#known.delete(id);
  }

  /** Returns all that has been seen, and was there at the last full list. */
  all(): Known[] {
    return [...this.#known.values()];
  }

  async find({ runtime, id }: ContainerID): Promise<Known | undefined> {
    if (runtime !== RUNTIME_NAME) return undefined;
    if (!this.#known.has(id)) await this.list();
    return this.#known.get(id);
  }

  async get(id: ContainerID): Promise<Known> {
    const known = await this.find(id);
    if (known) return known;
    throw new Failure("not-found", `no such container: ${printable(formatContainerID(id))}`);
  }

  /** `Info` is the part of containerd's verbose JSON that the caller reads. It is large, so it is asked for only if `verbose`. */
  async containerStatus<Info = object>(
    known: Known,
    verbose = false,
  ): Promise<ContainerStatus & { info: Partial<Info> }> {
    const request = { containerId: known.id, verbose };
    const { status, info } = await this.client.call("ContainerStatus", request, { what: "inspecting a container" });
    if (!status) throw new Failure("not-found", `no such container: ${known.id}`);
    known.logPath = status.logPath;
    return Object.assign(status, { info: JSON.parse(info.info ?? "{}") });
  }

  async sandboxStatus<Info = object>({ sandbox }: Known, verbose = false) {
    const request = { podSandboxId: sandbox, verbose };
    const { status, info } = await this.client.call("PodSandboxStatus", request, { what: "inspecting a sandbox" });
    if (!status) throw new Failure("not-found", `no such sandbox: ${sandbox}`);
    return Object.assign(status, { info: JSON.parse(info.info ?? "{}") as Partial<Info> });
  }

  async imageOf(container: Known): Promise<string> {
    if (!container.imageID) await this.list(container.identity.podUid);
    return container.imageID ?? "";
  }

  /** Rejects with `not-found` if it is gone. */
  details(known: Known): Promise<ContainerDetails> {
    return isSandbox(known) ? this.#sandboxDetails(known) : this.#containerDetails(known);
  }

  async inspect(id: ContainerID): Promise<ContainerDetails | undefined> {
    const known = await this.find(id);
    return known && this.details(known).catch(unlessGone);
  }

  async #sandboxDetails(known: Known): Promise<ContainerDetails> {
    const { state, createdAt, network, info } = await this.sandboxStatus<{ pid: number }>(known, !known.pid);
    known.pid ||= info.pid;
    const startedAt = createdAt / NANOSECONDS_PER_MS;
    const common = {
      ...summaryOf({ known, state: sandboxStateOf(state) }),
      imageID: "",
      createdAt: startedAt,
      startedAt,
    };
    if (common.state !== "running") return { ...common, exit: { code: 0, oomKilled: false } };
    return { ...common, pid: known.pid, ip: network?.ip || undefined };
  }

  async #containerDetails(known: Known): Promise<ContainerDetails> {
    const status = await this.containerStatus(known);
    const state = containerStateOf(status.state);
    const timeOf = (nanoseconds: number): number | undefined =>
      Math.floor(nanoseconds / NANOSECONDS_PER_MS) || undefined;
    const common = {
      ...summaryOf({ known, state }),
      imageID: await this.imageOf(known),
      createdAt: timeOf(status.createdAt) ?? 0,
    };
    if (state === "created") return common;
    const startedAt = timeOf(status.startedAt);
    if (state === "running") {
      known.pid ||= (await this.containerStatus<{ pid: number }>(known, true)).info.pid;
      return { ...common, startedAt, pid: known.pid };
    }
    const exit = {
      code: status.exitCode,
      finishedAt: timeOf(status.finishedAt),
      oomKilled: status.reason === "OOMKilled",
    };
    if (startedAt) return { ...common, startedAt, exit };
    // A container that never ran must not pass for a success.
    return {
      ...common,
      exit: { ...exit, code: exit.code || 128, startError: status.message || "containerd could not start it" },
    };
  }
}

export function summaryOf({ known, state }: Listed): ContainerSummary {
  return {
    id: criID(known.id),
    identity: known.identity,
    state,
    ...(isSandbox(known) && { pluginNetwork: PLUGIN_NETWORK }),
  };
}

function sandboxStateOf(state: number): RunState {
  return state === PodSandboxState.SANDBOX_READY ? "running" : "exited";
}

/** A container whose state containerd could not read may still run, and must not be started a second time. */
function containerStateOf(state: number): RunState {
  if (state === ContainerState.CONTAINER_CREATED) return "created";
  return state === ContainerState.CONTAINER_EXITED ? "exited" : "running";
}
