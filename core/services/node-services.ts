import { checkServicePorts } from "../admission/service-ports";
import { type Clock, SECOND, withDeadline } from "../lib/clock";
import { messageOf, quietly } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { Notifier } from "../lib/notifier";
import type { DerivedState } from "../model/derived-state";
import { fullName, type Pod } from "../model/pod";
import type { WaitingReason } from "../model/pod-setup";
import { anyRunning, type PodRecord } from "../model/record";
import type { PodNetwork } from "../model/routing-table";
import {
  definesServices,
  NO_SERVICES,
  namesOnlyNote,
  type ProxySettings,
  type ServicesState,
  wantsAddress,
} from "../model/service";
import type { Store } from "../model/store";
import type { SyncRequest } from "../model/sync";
import type { Catalog } from "../sources/catalog";
import type { PodRecords } from "../store/pod-records";
import type { Dataplane } from "./dataplane";
import type { Proxier } from "./proxier";
import { needsSystemParts, notesOf, problemsOf, reviewOf, type ServicesReview, servicesNamedIn } from "./review";

/** ServiceProxy is how a node gives its Services addresses. It is not used while the node has no Service. */
export interface ServiceProxy {
  owner: string;
  settings: ProxySettings;
  whyNamesOnly(): string | undefined;
  openDataplane(): Promise<Dataplane>;
  /** removeRules cleans up a node whose Services had addresses, and are only names now. */
  removeRules(): Promise<void>;
}

interface NodeServicesDeps {
  proxy?: ServiceProxy;
  catalog: Catalog;
  records: PodRecords;
  store: Pick<Store, "setting" | "putSetting">;
  clock: Clock;
  logger: Logger;
}

/** NodeServices is what the rest of the agent knows of Services' addresses. It loads the proxier when first needed. */
export class NodeServices {
  /** The state has changed, and the rules with it. */
  readonly changes = new Notifier();
  /** `drained` gives the UID of each pod whose drain is over. */
  readonly drained = new Notifier<string>();
  #state: ServicesState;
  #stored: ServicesState;
  #proxier: Proxier | undefined;
  #loading: Promise<void> | undefined;
  #stopped = false;
  readonly #derived: DerivedState[] = [];
  readonly #drains = new Map<string, { containersRun: boolean; isOver: boolean }>();

  constructor(private readonly deps: NodeServicesDeps) {
    this.#stored = deps.store.setting("services") ?? NO_SERVICES;
    this.#state = this.#stored;
  }

  get state(): ServicesState {
    return this.#state;
  }

  /** Resolves when the rules follow the stored Services and pods. */
  async start(): Promise<void> {
    const { catalog, records, proxy, logger } = this.deps;
    catalog.changes.listen((objects) => {
      if (objects.some(definesServices)) this.#servicesChanged();
    });
    records.changes.listen((change) => {
      if (change.before && !change.after) this.#drains.delete(change.before.pod.metadata.uid);
      this.#proxier?.recordChanged(change);
    });
    if (this.#state.range && this.#whyNamesOnly()) {
      await proxy?.removeRules().catch((error) => {
        logger.warn(`cannot remove the rules of Services: ${messageOf(error)}`, { reason: "ServiceRules" });
      });
    }
    this.#servicesChanged();
    await this.settled();
  }

  stop(): void {
    this.#stopped = true;
    this.#proxier?.stop();
  }

  /** Reads the firewall now, and mends it. An engine that restarts puts its own rules ahead of the node's. */
  checkRules(): void {
    this.#proxier?.servicesChanged();
  }

  /** From now on, whatever waits for the rules also waits for `derived`. */
  attach(derived: DerivedState): void {
    this.#derived.push(derived);
  }

  /** Returns false once the pod's sandbox is known to have ended, whatever its record says. */
  isAlive(pod: PodNetwork): boolean {
    return this.#proxier?.isAlive(pod) ?? true;
  }

  /** Returns the TCP ports that the pod listens on. They are known only where Services have addresses. */
  listeningPorts(pod: PodNetwork): number[] | undefined {
    return quietly(() => this.#proxier?.listeningPorts(pod));
  }

  /** Resolves when the rules and the attached states follow all that has happened so far, or have failed to. */
  async settled(): Promise<void> {
    // The proxier comes first, because a derived state may follow from the addresses that it gives.
    await this.rulesSettled();
    await Promise.all(this.#derived.map((one) => one.settled()));
  }

  /** A derived state may wait for this. With `settled` it would wait for itself. */
  async rulesSettled(): Promise<void> {
    await this.#loading;
    await this.#proxier?.settled();
  }

  /** Waits like `settled`, but gives up after a second, so that a locked firewall does not hold up a reader. */
  async settledInTime(): Promise<boolean> {
    if (!this.#proxier && !this.#loading && this.#derived.length === 0) return true;
    const deadline = { what: "writing the rules", timeoutMs: SECOND };
    return withDeadline(this.deps.clock, deadline, () => this.settled()).then(
      () => true,
      () => false,
    );
  }

  /**
   * Call this before a sandbox starts. It takes ended sandboxes out of the rules, since the new one may get their
   * address.
   */
  async beforeNewAddress(): Promise<void> {
    await this.#loading;
    // With no range there are no rules yet. The first Services are awaited all the same, for the pod's variables.
    await (this.#state.range ? this.#proxier?.dropEndedPods() : this.#proxier?.settled());
    await Promise.all(this.#derived.map((one) => one.beforeNewAddress()));
  }

  /** Call this before each start of a container. */
  async beforeStart(record: PodRecord): Promise<void> {
    for (const derived of this.#derived) await derived.beforeStart(record);
  }

  /**
   * Tells whether a stopping pod must still wait for the rules or for its clients. The first call begins the drain, and so
   * does the first call after its containers have ended.
   */
  isDraining(record: PodRecord): boolean {
    const { stage, sandbox, pod } = record;
    const { uid } = pod.metadata;
    const isRouted = this.#proxier !== undefined || this.#derived.length > 0;
    if (!isRouted || stage === "waiting" || stage === "active" || sandbox?.state !== "running") return false;
    const containersRun = anyRunning(record);
    const last = this.#drains.get(uid);
    if (last?.containersRun === containersRun) return !last.isOver;
    const drain = { containersRun, isOver: false };
    this.#drains.set(uid, drain);
    // A kernel that refuses to tell of connections must not keep the pod from stopping.
    const warn = (error: unknown): void =>
      this.deps.logger.warn(`cannot drain ${fullName(pod.metadata)}: ${messageOf(error)}`, { reason: "DrainFailed" });
    const settled = this.settled();
    const ports = this.#derived.flatMap((one) => one.servedPorts?.(pod) ?? []);
    void (this.#proxier?.drain(record, settled, ports) ?? settled).catch(warn).finally(() => {
      drain.isOver = true;
      this.drained.notify(uid);
    });
    return true;
  }

  /** Returns why a new pod cannot have its hostPorts, if a Service has one of them. */
  checkHostPorts(pod: Pod): WaitingReason | undefined {
    return checkServicePorts(pod, this.#state);
  }

  async prepareReview(request: SyncRequest): Promise<ServicesReview> {
    const namesServices = servicesNamedIn(request).length > 0;
    if (!namesServices && !needsSystemParts(request, this.deps.catalog)) return () => [];
    const reason = this.#whyNamesOnly();
    if (reason) return () => (namesServices ? [namesOnlyNote(reason)] : []);
    await this.#load();
    await this.#proxier?.look();
    return reviewOf(request, this.#state, (services, pods) => this.#proxier?.preview(services, pods) ?? this.#state);
  }

  #whyNamesOnly(): string | undefined {
    const { proxy } = this.deps;
    return proxy ? proxy.whyNamesOnly() : "this node has no proxy";
  }

  #servicesChanged(): void {
    if (this.#proxier) this.#proxier.servicesChanged();
    else if (this.deps.catalog.services().some(wantsAddress) || !Bun.deepEquals(this.#state, NO_SERVICES)) {
      const namesOnly = this.#whyNamesOnly();
      if (!namesOnly) this.#loading = this.#load().then(() => this.#proxier?.servicesChanged());
      else this.#keepNamesOnly(namesOnly);
    }
  }

  /** Makes Services only names. Their allocations are kept, for when the node can give addresses again. */
  #keepNamesOnly(namesOnly: string): void {
    const { range, allocations } = this.#state;
    const state = this.deps.catalog.services().some(wantsAddress) ? { range, allocations, namesOnly } : NO_SERVICES;
    this.#store(state);
    this.#publish(state);
  }

  async #load(): Promise<void> {
    const { proxy, clock, records, catalog } = this.deps;
    if (!proxy || this.#proxier) return;
    const [{ Proxier }, dataplane] = await Promise.all([import("./proxier"), proxy.openDataplane()]);
    if (this.#stopped) return;
    this.#proxier ??= new Proxier({
      owner: proxy.owner,
      settings: proxy.settings,
      dataplane,
      clock,
      records,
      catalog,
      state: this.#state,
      store: (state) => this.#store(state),
      publish: (state) => this.#publish(state),
    });
  }

  #store(state: ServicesState): void {
    if (Bun.deepEquals(state, this.#stored)) return;
    try {
      this.deps.store.putSetting("services", state);
      this.#stored = state;
    } catch (error) {
      const message = `cannot store the addresses of Services, and carries on from memory: ${messageOf(error)}`;
      if (!Bun.deepEquals(state, this.#state)) this.deps.logger.warn(message, { reason: "StoreFailed" });
    }
  }

  #publish(state: ServicesState): void {
    const before = this.#state;
    // An equal state is taken too, so that the passes until the next survey need not compare it again.
    this.#state = state;
    if (state === before || Bun.deepEquals(state, before)) return;
    for (const message of complaintsOf(state).difference(complaintsOf(before)))
      this.deps.logger.warn(message, { reason: "ServiceProblem" });
    this.changes.notify();
  }
}

function complaintsOf(state: ServicesState): Set<string> {
  if (state.namesOnly) return new Set([namesOnlyNote(state.namesOnly)]);
  return new Set([...(state.error ? [state.error] : []), ...problemsOf(state), ...notesOf(state)]);
}
