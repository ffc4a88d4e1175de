import { type Cancel, type Clock, MINUTE, SECOND, steadyNow } from "../../lib/clock";
import { messageOf, quietly } from "../../lib/errors";
import type { Logger } from "../../lib/logger";
import { Notifier } from "../../lib/notifier";
import type { KeyPair } from "../../lib/pem";
import { truncate } from "../../lib/text";
import type { CertificatesState } from "../../model/certificates";
import type { ContainerID } from "../../model/container-id";
import { isSystem } from "../../model/manifest";
import type { CertificateView, FrontDoorSettings } from "../../model/route";
import type { ContainerLogs } from "../../model/runtime";
import type { Store } from "../../model/store";
import { maskSecrets } from "../../podspec/secret-mask";
import { isDiskFull } from "../../volumes/files";
import type { DynamicConfig, RouteObjects, RoutePlan } from "../plan";
import { AcmeStorage, type FileOwner, type StoredCertificate } from "./acme-storage";
import { type Assignment, assign } from "./assignment";
import { needsNewProxy, seedOf } from "./holdings";
import { covers, isWildcard, wildcardOf } from "./host-names";
import { type Issuers, readIssuers } from "./issuers";
import type { Leaf } from "./key-pairs";
import { keyOfNeed, type Need, OrderBook } from "./order-book";
import { configOf, type Order } from "./orders";
import { type LoggedFailure, readFailures } from "./proxy-log";
import { Signer } from "./signer";
import { standInsFor } from "./stand-ins";
import { certificateView, type ServedCertificate } from "./views";

const POLL_MS = SECOND;
const SURVEY_MS = 10 * MINUTE;
/** The engine may stamp a line a little before it can be read. */
const LOG_OVERLAP_MS = 3 * SECOND;
const LONGEST_REASON = 600;

export interface ProxyPod {
  uid: string;
  /** This is its latest container, if it has had one. */
  container?: ContainerID;
  /** The pod is the only proxy, is up to date, and gets the requests for port 80. Only then can it pass a challenge. */
  isSettled: boolean;
}

export interface CertificatesDeps {
  objects: RouteObjects;
  settings(): FrontDoorSettings;
  /** It must return the same object until the routes change. */
  plan(): Pick<RoutePlan, "routes" | "tls">;
  proxies(): ProxyPod[];
  /** It starts a rollout of the proxy. */
  replaceProxy(): void;
  /** This is the path on the host of the proxy's claim. */
  dataFolder: string;
  /** An agent is there to see an order's result. A `sync` with no agent is not. */
  isAgent: boolean;
  store: Pick<Store, "setting" | "putSetting" | "seal" | "unseal">;
  clock: Clock;
  logger: Pick<Logger, "warn">;
}

/**
 * Certificates gives the proxy the certificates of Secrets and issuers, and tells it which to order. `learn` and
 * `views` write nothing, so `status` can use them with no agent.
 */
export class Certificates {
  /** `config` or `views` may return something else now. */
  readonly changes = new Notifier();
  readonly #storage: AcmeStorage;
  readonly #state: CertificatesState;
  readonly #book: OrderBook;
  readonly #signer: Signer;
  readonly #ordersIn = new WeakMap<DynamicConfig, Order[]>();
  #isStopped = false;
  #stored: CertificatesState | undefined;
  #signed: Record<string, KeyPair> | undefined;
  #assigned: { inputs: unknown[]; issuers: Issuers; assignment: Assignment } | undefined;
  #lastConfig: DynamicConfig | undefined;
  #renewals: LoggedFailure[] = [];
  #runtime: Pick<ContainerLogs, "logs"> | undefined;
  #logReadAt: number | undefined;
  #replaced: string | undefined;
  #nextSurvey: { at: number; cancel: Cancel } | undefined;

  constructor(private readonly deps: CertificatesDeps) {
    this.#storage = new AcmeStorage(deps.dataFolder);
    this.#stored = deps.store.setting("certificates");
    this.#state = structuredClone(this.#stored) ?? { holders: {}, orders: {} };
    this.#book = new OrderBook(this.#state.orders);
    this.#signed = deps.store.unseal(this.#state.signed ?? "") as Record<string, KeyPair> | undefined;
    this.#signer = new Signer(this.#signed);
  }

  /** config returns the certificates and orders for the proxy's file. Orders wait until `start` has resolved. */
  config(): DynamicConfig {
    const now = this.deps.clock.now();
    const signed = this.#issued((name, authority) => quietly(() => this.#signer.sign(name, authority, now)));
    const fallback = this.#signer.sign(undefined, undefined, now);
    const orders = this.#placeOrders(now);
    const leaves = [...this.#secrets(), ...signed, ...this.#standIns(now)].map(({ leaf }) => leaf);
    const loaded = [...leaves, ...this.#held()].flatMap(({ names }) => names);
    const { supplies } = this.#assign().assignment;
    const isCovered = (name: string): boolean =>
      covers(loaded, name) || (!isWildcard(name) && supplies.has(wildcardOf(name)));
    const { routers, stores, written } = configOf(orders, isCovered);
    const files = ({ cert, key }: Leaf) => ({ certFile: cert, keyFile: key });
    this.#save([fallback, ...signed.map(({ leaf }) => leaf)], now);
    this.#scheduleSurvey(now);
    this.#lastConfig = {
      http: { routers },
      tls: { certificates: leaves.map(files), stores: { ...stores, default: { defaultCertificate: files(fallback) } } },
    };
    this.#ordersIn.set(this.#lastConfig, written);
    return this.#lastConfig;
  }

  /** noteLoaded is told of each `config` that the proxy has loaded. Its orders are under way, and must leave the file. */
  noteLoaded(config: DynamicConfig): void {
    const orders = this.#ordersIn.get(config) ?? [];
    for (const order of orders) this.#book.noteBegun(order);
    if (orders.length > 0) this.changes.notify();
  }

  /** beforeStart writes the storage file that a proxy's container is about to read. */
  beforeStart(podUid: string, owner: FileOwner): void {
    const { issuers, assignment } = this.#assign();
    if (issuers.resolvers.size === 0) return;
    const now = this.deps.clock.now();
    this.#book.noteNewProcess(podUid);
    const { accounts, certificates } = this.#storage.all(now);
    const seed = seedOf(assignment, certificates, now).filter(({ resolver }) => issuers.resolvers.has(resolver));
    const current = new Map([...accounts].filter(([resolver]) => issuers.resolvers.has(resolver)));
    try {
      this.#collect(now);
      this.#storage.write(podUid, { accounts: current, certificates: seed }, owner);
    } catch (error) {
      // After a reboot with a full disk, the proxy starts on the file that it had.
      if (!isDiskFull(error) || this.#storage.read(podUid).accounts.size === 0) throw error;
    }
  }

  /** start learns what has come of earlier orders, and from then on follows the proxy. It never rejects. */
  async start(runtime: Pick<ContainerLogs, "logs">): Promise<void> {
    if (this.#assign().issuers.resolvers.size > 0) await this.#readLog(runtime);
    this.#runtime = runtime;
  }

  /** learn takes in the failures from the proxies' logs. It may be told of one twice. */
  learn(failures: LoggedFailure[]): void {
    if (failures.length === 0) return;
    // The proxy's own Secret has copies of these, beside settings that a reason should show.
    const secrets = [...this.deps.objects.entries.values()].flatMap((entry) =>
      entry.object.kind === "Secret" && !isSystem(entry) ? Object.values(entry.object.data ?? {}) : [],
    );
    for (const logged of failures) {
      const reason = truncate(maskSecrets(logged.reason, secrets), LONGEST_REASON);
      const failure = { ...logged, reason };
      if (failure.isRenewal)
        this.#renewals = [...this.#renewals.filter(({ names }) => names[0] !== failure.names[0]), failure];
      for (const name of failure.isRenewal ? [] : this.#book.noteFailure(failure))
        this.deps.logger.warn(`The order of a certificate for ${name} failed: ${reason}`, {
          reason: "CertificateFailed",
        });
    }
  }

  /** views returns a function that tells of any host's certificate, as things are now. */
  views(): (host: string) => CertificateView {
    const now = this.deps.clock.now();
    const { supplies, problems, hints } = this.#assign().assignment;
    const served = [
      ...this.#secrets(),
      ...this.#issued((name, authority) => this.#signer.find(name, authority)),
      ...this.#held().map((leaf): ServedCertificate => ({ source: "acme", leaf })),
      ...this.#standIns(now),
    ];
    const seeded = new Set(this.#seed(now).flatMap(({ names }) => names));
    const ordered = new Map(this.#missing().flatMap((need) => (seeded.has(need.name) ? [] : [[need.name, need]])));
    return (host) => {
      const need = ordered.get(supplies.has(host) ? host : wildcardOf(host));
      const order = need && { state: this.#book.stateOf(need) };
      const hint = hints.get(wildcardOf(host)) ?? hints.get(host);
      return certificateView(host, { served, order, problem: problems.get(host), hint, renewals: this.#renewals }, now);
    };
  }

  stop(): void {
    this.#isStopped = true;
    this.#nextSurvey?.cancel();
  }

  #assign(): { issuers: Issuers; assignment: Assignment } {
    const { objects } = this.deps;
    const [plan, settings] = [this.deps.plan(), this.deps.settings()];
    const inputs = [plan, objects.entries, settings.acmeEmail, settings.acmeServer];
    if (this.#assigned?.inputs.every((input, index) => input === inputs[index])) return this.#assigned;
    const issuers = readIssuers(objects, settings);
    const assignment = assign({ objects, issuers }, plan, this.#state.holders);
    this.#state.holders = assignment.holders;
    this.#assigned = { inputs, issuers, assignment };
    return this.#assigned;
  }

  #secrets(): ServedCertificate[] {
    return this.#assign().assignment.secrets.map(({ leaf }) => ({ source: "secret", leaf }));
  }

  #issued(leafFor: (name: string, authority?: Leaf) => Leaf | undefined): ServedCertificate[] {
    return [...this.#assign().assignment.supplies].flatMap(([name, supply]) => {
      const leaf = supply.kind === "issuer" && leafFor(name, supply.authority);
      return leaf ? { source: "issuer", leaf } : [];
    });
  }

  /** #held returns the ACME certificates that the proxy has in its storage. In a rollout, both must have the names. */
  #held(): StoredCertificate[] {
    const started = this.deps.proxies().filter(({ container }) => container);
    const [first = [], ...others] = started.map(({ uid }) => this.#storage.read(uid).certificates);
    return first.filter(({ names }) => others.every((held) => held.some((one) => one.names.includes(names[0] ?? ""))));
  }

  #seed(now: number): StoredCertificate[] {
    return seedOf(this.#assign().assignment, this.#storage.all(now).certificates, now);
  }

  /** #missing lists the names that should have an ACME certificate in the proxy's storage, and have none. */
  #missing(): Need[] {
    const held = new Set(needsMetBy(this.#held()).map(keyOfNeed));
    return [...this.#assign().assignment.supplies]
      .flatMap(([name, supply]) => (supply.kind === "acme" ? { name, resolver: supply.resolver } : []))
      .filter((need) => !held.has(keyOfNeed(need)));
  }

  /** With no agent, a stand-in beside an order would be served by turns with the new certificate. */
  #standIns(now: number): ServedCertificate[] {
    const mayStandIn = (need: Need): boolean => this.deps.isAgent || this.#book.stateOf(need)?.placedAt === undefined;
    const archived = this.#storage.all(now).certificates;
    return standInsFor(this.#assign().assignment, { held: this.#held(), archived, mayStandIn }, now);
  }

  /** #placeOrders returns the orders that the proxy should have now. If its storage is not right, it replaces it instead. */
  #placeOrders(now: number): Order[] {
    const { assignment, issuers } = this.#assign();
    const proxy = this.deps.proxies().find(({ isSettled }) => isSettled)?.uid;
    if (proxy === undefined || issuers.resolvers.size === 0) return [];
    // The seed is read first, so that a certificate which arrives just now does not look as if the proxy lacked it.
    const seed = this.#seed(now);
    if (!needsNewProxy(assignment, this.#held(), seed, now))
      return this.#runtime ? this.#book.place(this.#missing(), proxy, now) : [];
    if (this.#replaced !== proxy) this.deps.replaceProxy();
    this.#replaced = proxy;
    return [];
  }

  async #readLog(runtime: Pick<ContainerLogs, "logs">): Promise<void> {
    const { clock } = this.deps;
    const now = clock.now();
    const containers = this.deps.proxies().flatMap(({ container }) => container ?? []);
    const sinceMs = this.#logReadAt && Math.min(this.#logReadAt, now) - LOG_OVERLAP_MS;
    const failures = await readFailures({ runtime, clock }, containers, sinceMs);
    if (!failures) return;
    this.#logReadAt = now;
    this.learn(failures);
  }

  /** #save forgets what is done with, and stores the state if it has changed. */
  #save(signedLeaves: Leaf[], now: number): void {
    const { store, logger } = this.deps;
    this.#book.keepOnly(this.#missing(), needsMetBy(this.#held()), now);
    const signed = this.#signer.keepOnly(signedLeaves);
    try {
      if (!Bun.deepEquals(signed, this.#signed)) this.#state.signed = store.seal(signed);
      this.#signed = signed;
      if (Bun.deepEquals(this.#state, this.#stored)) return;
      store.putSetting("certificates", this.#state);
      this.#stored = structuredClone(this.#state);
      this.#collect(now);
    } catch (error) {
      // A full disk must not keep the proxy from getting its routes. The next call tries again.
      logger.warn(`The state of certificates is not stored: ${messageOf(error)}`, { reason: "CertificatesNotStored" });
    }
  }

  #collect(now: number): void {
    this.#storage.collect(
      this.deps.proxies().map(({ uid }) => uid),
      now,
    );
  }

  #scheduleSurvey(now: number): void {
    if (this.#isStopped || this.deps.proxies().length === 0) return;
    const retries = this.#book.retryTimes.filter((time) => time > now).map((time) => time - now);
    const delay = this.#book.isWaiting ? POLL_MS : Math.min(SURVEY_MS, ...retries);
    // Frequent writes of the file must not put the survey off.
    const at = steadyNow(this.deps.clock) + delay;
    if (this.#nextSurvey && this.#nextSurvey.at <= at) return;
    this.#nextSurvey?.cancel();
    this.#nextSurvey = { at, cancel: this.deps.clock.after(delay, () => void this.#survey()) };
  }

  /** #survey looks for what time and the proxy have changed: results, renewals and the ends of back-offs. */
  async #survey(): Promise<void> {
    this.#nextSurvey = undefined;
    const before = [this.#lastConfig, structuredClone(this.#state.orders), this.#renewals];
    const usesAcme = this.#assign().issuers.resolvers.size > 0;
    if (this.#runtime && usesAcme) await this.#readLog(this.#runtime);
    if (this.#isStopped) return;
    try {
      const news = [this.config(), structuredClone(this.#state.orders), this.#renewals];
      if (!Bun.deepEquals(before, news)) this.changes.notify();
      this.#collect(this.deps.clock.now());
    } catch (error) {
      this.deps.logger.warn(`The proxy's certificates cannot be checked: ${messageOf(error)}`, {
        reason: "CertificatesUnreadable",
      });
      this.#scheduleSurvey(this.deps.clock.now());
    }
  }
}

function needsMetBy(certificates: StoredCertificate[]): Need[] {
  return certificates.flatMap(({ resolver, names }) => names.map((name) => ({ resolver, name })));
}
