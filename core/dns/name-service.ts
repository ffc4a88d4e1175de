import type { ContainerStatus } from "kubernetes-types/core/v1";
import { type Cancel, MINUTE, SECOND, sleep, steadyNow } from "../lib/clock";
import { messageOf } from "../lib/errors";
import { Notifier } from "../lib/notifier";
import { DEFAULT_DOMAIN, KUBE_DNS, usesClusterNames } from "../model/dns";
import { isSystem } from "../model/manifest";
import { mayNeedNameServer } from "../model/network-policy";
import type { NodeFacts } from "../model/node";
import { fullName, isReady } from "../model/pod";
import { isBeforeStop, type PodRecord } from "../model/record";
import { traitsOf } from "../model/source-traits";
import type { NodeServices } from "../services/node-services";
import { routedPod } from "../services/routing";
import type { Catalog } from "../sources/catalog";
import { objectKey } from "../sources/entry";
import { keepsNameServer, NAME_SERVER_PART } from "./part";
import type { NameServerSetup } from "./setup";
import { ZoneKeeper, type ZoneKeeperDeps } from "./zone-keeper";

/** This often, the machine is checked for new addresses and name servers. */
const SURVEY_MS = 5 * SECOND;
/** A server that fails ends the wait at once. This bound is for one that is queued behind other pods, as after a reboot. */
const LONGEST_WAIT_MS = 2 * MINUTE;

export interface NameServiceDeps extends Omit<ZoneKeeperDeps, "nameServer" | "domain"> {
  nameServer?: NameServerSetup;
  node: Pick<NodeFacts, "clusterDomain">;
  catalog: Catalog;
  services: NodeServices;
}

/** NameService is the agent's side of the name server. It feeds the server, and says which pods get it. */
export class NameService {
  /** The server has begun to answer. */
  readonly arrivals = new Notifier();
  /** These are the UIDs of the server's pods, and of the pods that keep it. */
  readonly #servers = new Set<string>();
  readonly #users = new Set<string>();
  /** Each waiting pod is woken when the server's records or its own change. The keys are UIDs. */
  readonly #waiting = new Map<string, AbortController>();
  #keeper: ZoneKeeper | undefined;
  #upstreams: string[] | undefined;
  #cancelSurvey: Cancel | undefined;
  #stopped = false;

  constructor(private readonly deps: NameServiceDeps) {}

  /** Call it once the Services have their addresses, and before any pod starts. */
  start(): void {
    const { nameServer, catalog, records } = this.deps;
    if (!nameServer) return;
    for (const record of records.all()) this.#note(record.pod.metadata.uid, record);
    records.changes.listen(({ before, after }) => {
      this.#recordChanged((after ?? before) as PodRecord, after);
      const isServer = after !== undefined && this.#servers.has(after.pod.metadata.uid);
      if (isServer && isReady(after.status) && !isReady(before?.status)) this.arrivals.notify();
    });
    catalog.changes.listen(() => this.#catalogChanged(nameServer));
    this.#catalogChanged(nameServer);
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelSurvey?.();
    this.#keeper?.stop();
    this.#wakeAll();
  }

  /** This is the address of `kube-system/kube-dns`, while that is podwright's own and the rules lead to it. */
  get address(): string | undefined {
    const { allocations, namesOnly } = this.deps.services.state;
    return this.#isDeclared && !namesOnly ? allocations[fullName(KUBE_DNS)]?.address : undefined;
  }

  /** This is `address`, while the server answers and takes new pods. */
  get servingAddress(): string | undefined {
    return this.#isServing && this.#isWanted ? this.address : undefined;
  }

  /** Tells whether the pod is one of those that use the server when there is one. */
  isFor(record: PodRecord): boolean {
    return !!this.deps.nameServer && usesClusterNames(record.pod) && traitsOf(record).objects === "catalog";
  }

  /**
   * Resolves with the server's address if a new container of the pod is to use it. While the server is starting it waits,
   * so that the container's first look-up works. A pod does without a server that fails, unless it has had it before.
   */
  async addressFor(record: PodRecord): Promise<string | undefined> {
    const { services, logger } = this.deps;
    if (!this.#isDeclared || !this.isFor(record)) return undefined;
    const { uid } = record.pod.metadata;
    if (!this.#isWanted && record.nameServer === undefined) return undefined;
    await this.#whileStarting(uid);
    await services.settledInTime();
    if (this.#isServing || record.nameServer !== undefined) return this.address;
    if (!this.#stopped && this.#isDeclared && !this.deps.records.get(uid)?.deletion) {
      const wayOut = `See why with \`podwright status -n ${KUBE_DNS.namespace}\``;
      const fields = { pod: fullName(record.pod.metadata), reason: "NameServerDown" };
      logger.warn(`the name server is down, so Services' names are only in /etc/hosts. ${wayOut}`, fields);
    }
    return undefined;
  }

  #isSystemService(name: { namespace: string; name: string }): boolean {
    const entry = this.deps.catalog.entries.get(objectKey("Service", name));
    return entry !== undefined && isSystem(entry);
  }

  /** The server may outlast this, for the pods that have it. */
  get #isWanted(): boolean {
    const { catalog } = this.deps;
    const hasServices = catalog.services().some(({ metadata }) => !this.#isSystemService(metadata));
    return hasServices || catalog.all("NetworkPolicy").some(mayNeedNameServer);
  }

  get #isDeclared(): boolean {
    return this.#isSystemService(KUBE_DNS);
  }

  get #serverRecords(): PodRecord[] {
    return [...this.#servers].flatMap((uid) => this.deps.records.get(uid) ?? []);
  }

  get #isServing(): boolean {
    return this.#serverRecords
      .map(routedPod)
      .some((server) => server?.state === "ready" && this.deps.services.isAlive(server.network));
  }

  async #whileStarting(uid: string): Promise<void> {
    const { clock, records } = this.deps;
    const isStarting = (): boolean => this.#isDeclared && !this.#isServing && !this.#serverRecords.some(hasFailed);
    const deadline = steadyNow(clock) + LONGEST_WAIT_MS;
    while (isStarting() && !this.#stopped && !records.get(uid)?.deletion && steadyNow(clock) < deadline) {
      const wake = new AbortController();
      this.#waiting.set(uid, wake);
      await sleep(clock, deadline - steadyNow(clock), wake.signal);
      this.#waiting.delete(uid);
    }
  }

  #wakeAll(): void {
    for (const wake of this.#waiting.values()) wake.abort();
  }

  #note(uid: string, record: PodRecord | undefined): void {
    const keep = (set: Set<string>, isMember: boolean): unknown => (isMember ? set.add(uid) : set.delete(uid));
    keep(this.#servers, record !== undefined && isSystem(record) && record.source.origin === NAME_SERVER_PART);
    keep(this.#users, keepsNameServer(record));
  }

  #recordChanged({ pod: { metadata } }: PodRecord, after: PodRecord | undefined): void {
    const hadUsers = this.#users.size > 0;
    this.#note(metadata.uid, after);
    if (this.#servers.has(metadata.uid)) this.#wakeAll();
    else if (after?.deletion) this.#waiting.get(metadata.uid)?.abort();
    // The catalog must not change while a worker publishes its record.
    if (hadUsers && this.#users.size === 0)
      queueMicrotask(() => this.#stopped || this.deps.catalog.reviewSystemParts());
  }

  #catalogChanged(nameServer: NameServerSetup): void {
    this.#wakeAll();
    if (!this.#isDeclared || this.#stopped) return;
    const { node, clock } = this.deps;
    this.#keeper ??= new ZoneKeeper({ ...this.deps, nameServer, domain: node.clusterDomain ?? DEFAULT_DOMAIN });
    this.#cancelSurvey ??= clock.after(SURVEY_MS, () => {
      this.#cancelSurvey = undefined;
      this.#survey(nameServer);
      this.#catalogChanged(nameServer);
    });
  }

  #survey(nameServer: NameServerSetup): void {
    const { catalog, logger } = this.deps;
    try {
      this.#keeper?.checkNetwork();
      const before = this.#upstreams;
      this.#upstreams = nameServer.upstreams();
      if (!Bun.deepEquals(before, this.#upstreams)) catalog.reviewSystemParts();
    } catch (error) {
      logger.warn(`cannot read the machine's network for the name server: ${messageOf(error)}`, {
        reason: "SystemPodProblem",
      });
    }
  }
}

/** Tells whether one of the server's pods is refused, cannot be started, or waits out a back-off. */
function hasFailed(record: PodRecord): boolean {
  const hasCrashed = ({ state }: ContainerStatus): boolean => state?.waiting?.reason === "CrashLoopBackOff";
  return (
    isBeforeStop(record) &&
    (record.blockedBy !== undefined ||
      record.sandboxFailure !== undefined ||
      Object.values(record.containers).some(({ stepFailure, current }) => stepFailure || current?.unhealthy) ||
      (record.status?.containerStatuses ?? []).some(hasCrashed))
  );
}
