import { type Clock, SECOND, sleep } from "../lib/clock";
import { quietly } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { Notifier } from "../lib/notifier";
import type { DerivedState } from "../model/derived-state";
import type { NodeFacts } from "../model/node";
import { fullName, isReady, type Pod } from "../model/pod";
import type { PodRecord } from "../model/record";
import { FRONT_DOOR, type FrontDoorSetup, isProxy, type RouteView } from "../model/route";
import type { Store } from "../model/store";
import { maskSecrets } from "../podspec/secret-mask";
import type { NodeServices } from "../services/node-services";
import { problemsOf } from "../services/review";
import type { Catalog } from "../sources/catalog";
import type { PodRecords } from "../store/pod-records";
import { NOBODY, SYSTEM_NAMESPACE } from "../system/objects";
import { PodFileWriter, type PodFileWriterDeps } from "../system/pod-file-writer";
import { StatePaths } from "../volumes/state-paths";
import type { WorkloadManager } from "../workloads/manager";
import { Backends } from "./backends";
import { policyBlocks } from "./blocked";
import { Certificates } from "./certificates/certificates";
import type { LoggedFailure, LogReader } from "./certificates/proxy-log";
import { closedPorts } from "./closed-ports";
import type { Backend, DynamicConfig, RoutePlan } from "./plan";
import { awaitVersion, type ProxyApiDeps } from "./proxy-api";
import { type ProxyFile, proxyFile, ROUTES_FOLDER } from "./proxy-file";
import { PROXY, PROXY_KEY, ProxyPods } from "./proxy-pods";
import { planRoutes } from "./routes/plan-routes";
import { routeViews } from "./views";

export interface FrontDoorDeps {
  frontDoor: FrontDoorSetup;
  catalog: Catalog;
  records: PodRecords;
  workloads: Pick<WorkloadManager, "declared" | "recordsOf" | "view" | "restart">;
  services: Pick<NodeServices, "state" | "changes" | "isAlive" | "listeningPorts" | "rulesSettled">;
  store: Pick<Store, "setting" | "putSetting" | "seal" | "unseal">;
  stateDir: string;
  agentRunning?: boolean;
  clock: Clock;
  logger: Logger;
}

/** A process that only reads the node has none of these. */
export type ProxyAccess = PodFileWriterDeps & ProxyApiDeps & LogReader & { node: Pick<NodeFacts, "remappedRoot"> };

type Content = ProxyFile & { certificates: DynamicConfig };

/** FrontDoor keeps the proxy's file in line with the routes and their pods, and tells what each URL does. */
export class FrontDoor {
  /** Something that `views` shows has changed, apart from objects and records. */
  readonly changes = new Notifier();
  #planned: { plan: RoutePlan; backends: Backends } | undefined;
  #dropped: Record<string, string>;
  #writer: PodFileWriter<Content> | undefined;
  #notice: Promise<void> | undefined;
  readonly #proxies: ProxyPods;
  readonly #certificates: Certificates;
  /** This is the work that certificates have asked for. One step of it may add another. */
  #followUps: Promise<unknown> = Promise.resolve();

  constructor(private readonly deps: FrontDoorDeps) {
    this.#dropped = deps.store.setting("droppedRouters") ?? {};
    const { catalog, services, frontDoor } = deps;
    const arePortsOpen = () =>
      services.rulesSettled().then(() => problemsOf(services.state, [fullName(PROXY)]).length === 0);
    this.#proxies = new ProxyPods({ ...deps, arePortsOpen });
    this.#certificates = new Certificates({
      ...deps,
      objects: catalog,
      settings: () => frontDoor.settings,
      plan: () => this.#current().plan,
      proxies: () => this.#proxies.list(),
      replaceProxy: () => this.#proxies.replace(),
      dataFolder: new StatePaths(deps.stateDir).claim(PROXY),
      isAgent: deps.agentRunning === true,
    });
  }

  /** Begins to write the file, and returns what pods and commands must wait for. */
  start(access: ProxyAccess): DerivedState {
    const { catalog, records, services } = this.deps;
    const writer = new PodFileWriter(access, {
      part: FRONT_DOOR,
      path: `${ROUTES_FOLDER}/routes.yml`,
      contentFor: () => this.#file(),
      confirm: (record, file, signal) => this.#confirm(access, record, file, signal),
    });
    this.#writer = writer;
    writer.changes.listen(() => this.changes.notify());
    const followUp = (work: Promise<unknown>): void => {
      this.#followUps = Promise.allSettled([this.#followUps, work]).then(() => {});
    };
    const checkProxies = () => followUp(this.#proxies.check().then((isNew) => (isNew ? writer.refresh() : undefined)));
    this.#certificates.changes.listen(() => followUp(writer.refresh().then(() => this.changes.notify())));
    catalog.changes.listen(() => {
      this.#planned = undefined;
      checkProxies();
      void writer.refresh();
    });
    records.changes.listen((change) => {
      if (this.#planned?.backends.recordChanged(change)) void writer.refresh();
      if ([change.before, change.after].some((record) => record && isProxy(record))) checkProxies();
    });
    services.changes.listen(checkProxies);
    followUp(
      Promise.all([this.#certificates.start(access.runtime), this.#proxies.check()]).then(() => writer.refresh()),
    );
    void writer.refresh();
    return {
      settled: async () => {
        await writer.settled();
        for (let awaited: unknown; awaited !== this.#followUps; await awaited) awaited = this.#followUps;
      },
      beforeNewAddress: () => (this.#planned?.backends.dropDead() ? writer.refresh() : writer.settled()),
      beforeStart: (record) => {
        const { uid = 0, gid = 0 } = access.node.remappedRoot ?? {};
        if (isProxy(record))
          this.#certificates.beforeStart(record.pod.metadata.uid, { uid: uid + NOBODY, gid: gid + NOBODY });
        return writer.beforeStart(record);
      },
      servedPorts: (pod: Pod) => this.#current().backends.portsOf(pod),
    };
  }

  stop(): void {
    this.#writer?.stop();
    this.#certificates.stop();
  }

  /** A process that only reads the node passes in what the proxy has logged. */
  learn(failures: LoggedFailure[]): void {
    this.#certificates.learn(failures);
  }

  views(): RouteView[] {
    const { plan, backends } = this.#current();
    const { frontDoor } = this.deps;
    const certificateOf = this.#certificates.views();
    const views = routeViews(plan, {
      settings: frontDoor.settings,
      whyOff: frontDoor.whyOff(),
      proxyProblems: this.#proxyProblems(),
      dropped: this.#dropped,
      serversOf: (backend) => backends.serversOf(backend),
      isClosed: closedPorts((pod) => this.deps.services.listeningPorts(pod)),
      blockedBy: policyBlocks(this.deps.catalog, this.#proxyRecords().at(0)),
      certificateOf: (host) => (host === undefined ? undefined : certificateOf(host)),
    });
    if (views.some(({ state }) => state === "NotListening")) this.#notifySoon();
    return views;
  }

  /** No event tells that a program has begun to listen, so those who watch are asked to look again. */
  #notifySoon(): void {
    this.#notice ??= sleep(this.deps.clock, SECOND).then(() => {
      this.#notice = undefined;
      this.changes.notify();
    });
  }

  #current(): { plan: RoutePlan; backends: Backends } {
    if (this.#planned) return this.#planned;
    const { catalog, records, services, frontDoor } = this.deps;
    const plan = planRoutes(catalog, frontDoor.settings);
    const backends = new Backends(Object.values(plan.backends), catalog, records.all(), ({ network }) =>
      services.isAlive(network),
    );
    this.#planned = { plan, backends };
    return this.#planned;
  }

  #file(): Content {
    const { plan, backends } = this.#current();
    const readyServers = (backend: Backend): string[] =>
      backends.serversOf(backend).flatMap(({ address, ready }) => (ready ? address : []));
    const certificates = this.#certificates.config();
    return { ...proxyFile(plan, readyServers, certificates), certificates };
  }

  async #confirm(access: ProxyAccess, { sandbox }: PodRecord, { version, certificates }: Content, signal: AbortSignal) {
    const dropped = sandbox && (await awaitVersion(access, sandbox.id, version, signal));
    if (!dropped) return false;
    this.#certificates.noteLoaded(certificates);
    // Traefik quotes what it cannot use, such as a line of a basicAuth Secret.
    const secrets = this.deps.catalog.all("Secret").flatMap(({ data = {} }) => Object.values(data));
    const masked = Object.entries(dropped).map(([router, reason]) => [router, maskSecrets(reason, secrets)]);
    this.#noteDropped(Object.fromEntries(masked));
    return true;
  }

  #noteDropped(dropped: Record<string, string>): void {
    if (Bun.deepEquals(dropped, this.#dropped)) return;
    this.#dropped = dropped;
    this.changes.notify();
    // Only a `status` with no agent reads it, and a full disk must not count as a file that was refused.
    quietly(() => this.deps.store.putSetting("droppedRouters", dropped));
  }

  #proxyRecords(): PodRecord[] {
    const declared = this.deps.workloads.declared(PROXY_KEY);
    return declared ? this.deps.workloads.recordsOf(declared) : [];
  }

  #proxyProblems(): string[] {
    const { services } = this.deps;
    const isUp = this.#proxyRecords().some(({ status }) => isReady(status));
    const seeWhy = `See why with \`podwright status -n ${SYSTEM_NAMESPACE} deployment/${FRONT_DOOR}\``;
    return [
      ...problemsOf(services.state, [fullName(PROXY)]),
      ...(isUp ? [] : [`the proxy is not ready. ${seeWhy}`]),
      ...(this.#writer?.problem ? [this.#writer.problem] : []),
    ];
  }
}
