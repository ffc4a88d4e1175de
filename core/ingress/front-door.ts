import { Notifier } from "../lib/notifier";
import type { DerivedState } from "../model/derived-state";
import { fullName, isReady, type Pod } from "../model/pod";
import type { PodRecord } from "../model/record";
import { FRONT_DOOR, type FrontDoorSetup, type RouteView } from "../model/route";
import type { Store } from "../model/store";
import { maskSecrets } from "../podspec/secret-mask";
import type { NodeServices } from "../services/node-services";
import { problemsOf } from "../services/review";
import type { Catalog } from "../sources/catalog";
import { objectKey } from "../sources/entry";
import type { PodRecords } from "../store/pod-records";
import { SYSTEM_NAMESPACE } from "../system/objects";
import { PodFileWriter, type PodFileWriterDeps } from "../system/pod-file-writer";
import type { WorkloadManager } from "../workloads/manager";
import { Backends } from "./backends";
import type { Backend, RoutePlan } from "./plan";
import { awaitVersion, type ProxyApiDeps } from "./proxy-api";
import { type ProxyFile, proxyFile, ROUTES_FOLDER } from "./proxy-file";
import { planRoutes } from "./routes/plan-routes";
import { routeViews } from "./views";

const PROXY = { namespace: SYSTEM_NAMESPACE, name: FRONT_DOOR };

export interface FrontDoorDeps {
  frontDoor: FrontDoorSetup;
  catalog: Catalog;
  records: PodRecords;
  workloads: Pick<WorkloadManager, "declared" | "recordsOf">;
  services: Pick<NodeServices, "state" | "isAlive">;
  store: Pick<Store, "setting" | "putSetting">;
}

/** A process that only reads the node has none of these. */
export type ProxyAccess = PodFileWriterDeps & ProxyApiDeps;

/** FrontDoor keeps the proxy's file in line with the routes and their pods, and tells what each URL does. */
export class FrontDoor {
  /** Something that `views` shows has changed, apart from objects and records. */
  readonly changes = new Notifier();
  #planned: { plan: RoutePlan; backends: Backends } | undefined;
  #dropped: Record<string, string>;
  #writer: PodFileWriter<ProxyFile> | undefined;

  constructor(private readonly deps: FrontDoorDeps) {
    this.#dropped = deps.store.setting("droppedRouters") ?? {};
  }

  /** Begins to write the file, and returns what pods and commands must wait for. */
  start(access: ProxyAccess): DerivedState {
    const { catalog, records } = this.deps;
    const writer = new PodFileWriter(access, {
      part: FRONT_DOOR,
      path: `${ROUTES_FOLDER}/routes.yml`,
      contentFor: () => this.#file(),
      confirm: (record, file, signal) => this.#confirm(access, record, file, signal),
    });
    this.#writer = writer;
    writer.changes.listen(() => this.changes.notify());
    catalog.changes.listen(() => {
      this.#planned = undefined;
      void writer.refresh();
    });
    records.changes.listen((change) => {
      if (this.#planned?.backends.recordChanged(change)) void writer.refresh();
    });
    void writer.refresh();
    return {
      settled: () => writer.settled(),
      beforeNewAddress: () => (this.#planned?.backends.dropDead() ? writer.refresh() : writer.settled()),
      beforeStart: (record) => writer.beforeStart(record),
      servedPorts: (pod: Pod) => this.#current().backends.portsOf(pod),
    };
  }

  stop(): void {
    this.#writer?.stop();
  }

  views(): RouteView[] {
    const { plan, backends } = this.#current();
    const { frontDoor } = this.deps;
    return routeViews(plan, {
      settings: frontDoor.settings,
      whyOff: frontDoor.whyOff(),
      proxyProblems: this.#proxyProblems(),
      dropped: this.#dropped,
      serversOf: (backend) => backends.serversOf(backend),
      certificateOf: () => undefined,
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

  #file(): ProxyFile {
    const { plan, backends } = this.#current();
    const readyServers = (backend: Backend): string[] =>
      backends.serversOf(backend).flatMap(({ address, ready }) => (ready ? address : []));
    return proxyFile(plan, readyServers, {});
  }

  async #confirm(access: ProxyAccess, { sandbox }: PodRecord, { version }: ProxyFile, signal: AbortSignal) {
    const dropped = sandbox && (await awaitVersion(access, sandbox.id, version, signal));
    if (!dropped) return;
    // Traefik quotes what it cannot use, such as a line of a basicAuth Secret.
    const secrets = this.deps.catalog.all("Secret").flatMap(({ data = {} }) => Object.values(data));
    const masked = Object.entries(dropped).map(([router, reason]) => [router, maskSecrets(reason, secrets)]);
    this.#noteDropped(Object.fromEntries(masked));
  }

  #noteDropped(dropped: Record<string, string>): void {
    if (Bun.deepEquals(dropped, this.#dropped)) return;
    this.#dropped = dropped;
    this.changes.notify();
    try {
      this.deps.store.putSetting("droppedRouters", dropped);
    } catch {
      // Only a `status` with no agent reads it, and a full disk must not count as a file that was refused.
    }
  }

  #proxyProblems(): string[] {
    const { services, workloads } = this.deps;
    const declared = workloads.declared(objectKey("Deployment", PROXY));
    const isUp = declared && workloads.recordsOf(declared).some(({ status }) => isReady(status));
    const seeWhy = `See why with \`podwright status -n ${SYSTEM_NAMESPACE} deployment/${FRONT_DOOR}\``;
    return [
      ...problemsOf(services.state, [fullName(PROXY)]),
      ...(isUp ? [] : [`the proxy is not ready. ${seeWhy}`]),
      ...(this.#writer?.problem ? [this.#writer.problem] : []),
    ];
  }
}
