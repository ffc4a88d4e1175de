import type { Node } from "kubernetes-types/core/v1";
import { MINUTE, SECOND } from "../../lib/clock";
import { messageOf } from "../../lib/errors";
import { Notifier } from "../../lib/notifier";
import { WorkQueue } from "../../lib/work-queue";
import { type ApiFollower, isApiError, type NodeStatusReport } from "../../model/cluster";
import type { EventNote } from "../../model/event";
import type { NodeFacts } from "../../model/node";
import type { NodeRegistration, Placement } from "../../model/registration";
import { isNewer } from "../api-objects";
import type { ClusterDeps } from "../deps";
import { conditionEvents, nodeEventsBetween, STARTING } from "./events";
import { RENEW_INTERVAL_MS, renewLease } from "./lease";
import { describeNode, type Identity, identityOf, identityPatch, newNode, ownAddresses } from "./object";
import {
  extendedResourcesOf,
  isUpToDate,
  nodeStatusPatch,
  type Observation,
  wantedStatus,
  withChangeTimes,
  withOthersAddresses,
} from "./status";

const NODES = "/api/v1/nodes";
const STATUS_INTERVAL_MS = 5 * MINUTE;
/**
 * At least this long passes between two queries of the engine, and between two repairs of what someone else has
 * changed.
 */
const PACE_MS = SECOND;
/** Retries are at most this far apart, so that several fit into a Lease's duration. */
const MAX_RETRY_MS = 7 * SECOND;

export interface NodeReporterOptions extends Omit<ClusterDeps, "nodeName"> {
  options: NodeRegistration;
  node: NodeFacts;
  port: number;
  report: () => Promise<NodeStatusReport>;
  /** `changes` fires when the report may have changed. */
  changes: Notifier;
  /** Records an event of the Node itself. */
  recordEvent(note: EventNote): void;
}

type Task = "cloud" | "node" | "lease";

/** Registers the Node, follows it, and keeps its status and its Lease fresh, all in the background. */
export class NodeReporter {
  /** `changes` fires when the value of one of the getters has changed. */
  readonly changes = new Notifier();
  readonly #queue: WorkQueue<Task>;
  readonly #failures = new Map<Task | "list", string>();
  #remote: Node | undefined;
  #listed = false;
  /** The placement is absent until the cloud has answered. */
  #placement: Placement | undefined;
  #cloudError: string | undefined;
  #architecture: string | undefined;
  #observation: Observation | undefined;
  #observationIsStale = true;
  #written: { observation: Observation; at: number } | undefined;
  /** Labels are applied once to each Node, so that an administrator's later changes hold. */
  #labelledUid: string | undefined;
  #announced: unknown;

  constructor(private readonly deps: NodeReporterOptions) {
    const { client, clock, loops, options, node, changes, signal } = deps;
    this.#queue = new WorkQueue<Task>({
      clock,
      signal,
      concurrency: 3,
      maxRetryMs: MAX_RETRY_MS,
      work: (task) => ({ cloud: this.#askCloud, node: this.#syncNode, lease: this.#renew })[task].call(this),
      onFailure: (task, error) => (task === "cloud" ? this.#cloudFailed(error) : this.#failed(task, error)),
    });
    const reportChanged = (): void => {
      this.#observationIsStale = true;
      this.#queue.add("node");
    };
    changes.listen(reportChanged, signal);
    if (options.cloud) this.#queue.add("cloud");
    else this.#placement = {};

    const follower: ApiFollower<Node> = {
      path: NODES,
      fieldSelector: `metadata.name=${node.name}`,
      signal,
      onList: ([remote]) => {
        this.#see(remote);
        this.#succeeded("list");
        // A list may mark the end of an outage, so the Lease is renewed at once.
        this.#queue.add("lease");
      },
      onEvent: (type, remote) => {
        if (type !== "DELETED") this.#seeUnlessOlder(remote);
        else if (remote.metadata?.uid === this.uid) this.#see(undefined);
      },
      onError: (error) => this.#failed("list", error),
    };
    loops.keep("follows this Node", signal, () => client.follow(follower));
  }

  /** This is the Node's UID, while the Node is known to exist. */
  get uid(): string | undefined {
    return this.#remote?.metadata?.uid;
  }

  get podCIDRs(): string[] {
    return this.#remote?.spec?.podCIDRs ?? [];
  }

  /** These are the Node's names and addresses, with those that others have added. */
  get hosts(): string[] {
    const addresses = withOthersAddresses(ownAddresses(this.deps.node), this.#remote?.status ?? {});
    return [...new Set(addresses.map(({ address }) => address))];
  }

  get labels(): Record<string, string> {
    return this.#remote?.metadata?.labels ?? this.#identity().labels;
  }

  get extendedResources(): Record<string, string> {
    return extendedResourcesOf(this.#remote?.status ?? {});
  }

  /** This says why the API server cannot be used now. */
  get error(): string | undefined {
    const [failure] = this.#failures.values();
    if (failure !== undefined || !this.#listed || this.#remote) return failure;
    if (this.deps.options.register) return this.#cloudError;
    return `node ${this.deps.node.name} does not exist. Create it, or leave out --register-node=false.`;
  }

  #identity(): Identity {
    return identityOf(this.deps.node.name, this.deps.options, this.#placement ?? {}, this.#architecture);
  }

  /** An older copy is ignored, because replies and watch events can arrive out of order. */
  #seeUnlessOlder(copy: Node): void {
    if (!this.#remote || !isNewer(this.#remote, copy)) this.#see(copy);
  }

  #see(remote: Node | undefined): void {
    const { logger, options, node, client } = this.deps;
    const isNews = !this.#listed || remote?.metadata?.uid !== this.uid;
    for (const note of [...(this.#listed ? [] : [STARTING]), ...nodeEventsBetween(this.#remote, remote)])
      this.deps.recordEvent(note);
    this.#listed = true;
    this.#remote = remote;
    if (isNews && remote) {
      logger.info(`Node ${node.name} is registered with ${client.server}`, { reason: "NodeRegistered" });
      this.#written = undefined;
      this.#queue.add("lease");
    } else if (isNews && !options.register) {
      logger.warn(`Waiting for someone to create node ${node.name}: --register-node is false`, { reason: "NoNode" });
    }
    this.#queue.add("node");
    this.#announce();
  }

  async #askCloud(): Promise<undefined> {
    const { options, clock, signal } = this.deps;
    const { readPlacement } = await import("../cloud/metadata");
    this.#placement = options.cloud && (await readPlacement(options.cloud, clock, signal));
    this.#cloudError = undefined;
    this.#queue.add("node");
    this.#announce();
  }

  async #renew(): Promise<number | undefined> {
    const { client, clock, node, signal } = this.deps;
    const { uid } = this;
    if (uid !== undefined) await renewLease(client, { name: node.name, uid }, clock.now(), signal);
    this.#succeeded("lease");
    return uid === undefined ? undefined : RENEW_INTERVAL_MS;
  }

  async #syncNode(): Promise<number | undefined> {
    const { clock, options } = this.deps;
    if (!this.#listed) return undefined;
    const observation = await this.#observe();
    // A new Node waits for its zone: pods could otherwise be placed on it wrongly.
    if (!this.#remote && options.register && this.#placement) await this.#register(observation);
    const delayMs = await this.#writeStatus(observation);
    await this.#applyIdentity();
    this.#succeeded("node");
    return this.#observationIsStale ? Math.min(observation.at + PACE_MS - clock.now(), PACE_MS) : delayMs;
  }

  async #observe(): Promise<Observation> {
    const { clock, node, port, report } = this.deps;
    const last = this.#observation;
    const maxAgeMs = this.#observationIsStale ? PACE_MS : STATUS_INTERVAL_MS;
    if (last && Math.abs(clock.now() - last.at) < maxAgeMs) return last;
    this.#observationIsStale = false;
    const present = await report().catch((error) => {
      this.#observationIsStale = true;
      throw error;
    });
    const at = clock.now();
    for (const note of conditionEvents(node.name, last?.conditions ?? [], present.conditions))
      this.deps.recordEvent(note);
    const conditions = withChangeTimes(present.conditions, last?.conditions ?? [], at);
    this.#observation = { at, conditions, description: describeNode(node, port, present) };
    const architecture = this.#observation.description.nodeInfo?.architecture ?? this.#architecture;
    if (architecture !== this.#architecture) this.#labelledUid = undefined;
    this.#architecture = architecture;
    return this.#observation;
  }

  async #register(observation: Observation): Promise<void> {
    const { client, clock, options, node, signal } = this.deps;
    const body = newNode(node.name, this.#identity(), options, wantedStatus(observation, {}, clock.now()));
    try {
      this.#seeUnlessOlder(await client.request<Node>({ method: "POST", path: NODES, body, signal }));
      this.#written = { observation, at: clock.now() };
    } catch (error) {
      if (!isApiError(error, 409)) throw error;
      this.#seeUnlessOlder(await client.request<Node>({ method: "GET", path: `${NODES}/${node.name}`, signal }));
    }
  }

  async #applyIdentity(): Promise<void> {
    const remote = this.#remote;
    if (!remote || this.#labelledUid === remote.metadata?.uid) return;
    const complete = this.#placement !== undefined;
    const patch = identityPatch(remote, this.#identity());
    if (patch) await this.#patch("", patch);
    if (complete) this.#labelledUid = remote.metadata?.uid;
  }

  /** Writes the status if that is due, and returns the time until the next write. */
  async #writeStatus(observation: Observation): Promise<number> {
    const now = this.deps.clock.now();
    if (!this.#remote) return STATUS_INTERVAL_MS;
    const remote = this.#remote.status ?? {};
    const wanted = wantedStatus(observation, remote, now);
    const written = this.#written;
    if (written) {
      const repairMs = written.observation === observation ? PACE_MS : 0;
      const waitMs = (isUpToDate(remote, wanted) ? STATUS_INTERVAL_MS : repairMs) - Math.abs(now - written.at);
      if (waitMs > 0) return waitMs;
    }
    await this.#patch("/status", { status: nodeStatusPatch(remote, wanted) });
    this.#written = { observation, at: now };
    return STATUS_INTERVAL_MS;
  }

  async #patch(subresource: string, body: object): Promise<void> {
    const { client, node, signal } = this.deps;
    const path = `${NODES}/${node.name}${subresource}`;
    try {
      const reply = await client.request<Node>({ method: "PATCH", path, body, signal });
      if (this.#remote && isNewer(reply, this.#remote)) this.#see(reply);
    } catch (error) {
      if (!isApiError(error, 404)) throw error;
      this.#see(undefined);
    }
  }

  #cloudFailed(error: unknown): void {
    if (this.#cloudError === undefined) this.deps.logger.warn(messageOf(error), { reason: "CloudMetadataFailed" });
    this.#cloudError = messageOf(error);
    this.#announce();
  }

  #failed(task: Task | "list", error: unknown): void {
    const message = `The node cannot report to the cluster; its pods carry on: ${messageOf(error)}`;
    if (this.#failures.size === 0) this.deps.logger.warn(message, { reason: "ClusterAway" });
    this.#failures.set(task, messageOf(error));
    this.#announce();
  }

  #succeeded(task: Task | "list"): void {
    if (!this.#failures.delete(task)) return;
    if (this.#failures.size === 0) this.deps.logger.info("The cluster can be reached", { reason: "ClusterBack" });
    this.#announce();
  }

  #announce(): void {
    const state = [this.uid, this.podCIDRs, this.hosts, this.labels, this.extendedResources, this.error];
    if (Bun.deepEquals(state, this.#announced)) return;
    this.#announced = state;
    this.changes.notify();
  }
}
