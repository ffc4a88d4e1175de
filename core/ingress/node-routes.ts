import type { SyncPlan } from "../apps/plan";
import { Failure, quietly } from "../lib/errors";
import { Notifier } from "../lib/notifier";
import { fullName } from "../model/pod";
import type { PodRecord } from "../model/record";
import { isProxy, type RouteView } from "../model/route";
import type { NodeServices } from "../services/node-services";
import { describeObject } from "../sources/entry";
import type { LoggedFailure, LogReader } from "./certificates/proxy-log";
import type { FrontDoor, FrontDoorDeps, ProxyAccess } from "./front-door";
import { conflictsOfRoutes, hasRoutes, proxyContainerOf } from "./part";
import type { RoutesReview } from "./review";

type NodeRoutesDeps = Omit<FrontDoorDeps, "frontDoor"> &
  Partial<Pick<FrontDoorDeps, "frontDoor">> & { services: Pick<NodeServices, "attach"> };

/** proxyFailures returns the failed orders and renewals that the proxies among these pods have logged. */
export async function proxyFailures(reader: LogReader, records: PodRecord[]): Promise<LoggedFailure[]> {
  const containers = records.filter(isProxy).flatMap((record) => proxyContainerOf(record) ?? []);
  if (containers.length === 0) return [];
  return (await (await import("./certificates/proxy-log")).readFailures(reader, containers)) ?? [];
}

/** NodeRoutes is what the rest of the agent knows of routes. It loads the front door with the first one. */
export class NodeRoutes {
  readonly changes = new Notifier();
  #door: FrontDoor | undefined;

  constructor(private readonly deps: NodeRoutesDeps) {}

  start(access: ProxyAccess): void {
    const { catalog, services } = this.deps;
    let isStarted = false;
    const startIfNeeded = (): void => {
      const door = isStarted ? undefined : this.#load();
      if (!door) return;
      isStarted = true;
      door.changes.listen(() => this.changes.notify());
      services.attach(door.start(access));
    };
    catalog.changes.listen(() => this.#noteGateways());
    this.#noteGateways();
    catalog.changes.listen(startIfNeeded);
    startIfNeeded();
  }

  stop(): void {
    this.#door?.stop();
  }

  views(): RouteView[] {
    return this.#load()?.views() ?? [];
  }

  /** refuseConflicts throws if a sync would take a host and path from another app or namespace. */
  refuseConflicts({ after }: SyncPlan): void {
    const conflicts = conflictsOfRoutes(this.deps.catalog, after, this.deps.frontDoor);
    const lines = new Set(conflicts.map(({ owner, message }) => `${describeObject(owner)}: ${message}.`));
    if (lines.size > 0) throw new Failure("failed", [...lines, "nothing was changed."].join("\n"));
  }

  learn(failures: LoggedFailure[]): void {
    if (failures.length > 0) this.#load()?.learn(failures);
  }

  review(plan: SyncPlan, dryRun: boolean): RoutesReview {
    const { catalog, frontDoor } = this.deps;
    if (!frontDoor || !hasRoutes(plan.after)) return { notes: [], warnings: [] };
    const { reviewRoutes }: typeof import("./review") = require("./review");
    return reviewRoutes(catalog, plan, frontDoor, dryRun);
  }

  /** Remembers each Gateway for as long as a route names it. */
  #noteGateways(): void {
    const { catalog, store, frontDoor } = this.deps;
    if (!frontDoor) return;
    const { knownGateways: before = [] } = frontDoor.settings;
    const present = catalog.all("Gateway").map(({ metadata }) => fullName(metadata));
    const named = [...catalog.all("HTTPRoute"), ...catalog.all("GRPCRoute")].flatMap(({ metadata, spec }) =>
      (spec?.parentRefs ?? []).map(({ namespace, name }) =>
        fullName({ namespace: namespace || metadata.namespace, name }),
      ),
    );
    const known = [...new Set([...present, ...before.filter((name) => named.includes(name))])].sort();
    if (Bun.deepEquals(known, before)) return;
    frontDoor.settings.knownGateways = known;
    quietly(() => store.putSetting("knownGateways", known));
  }

  #load(): FrontDoor | undefined {
    const { catalog, frontDoor } = this.deps;
    if (this.#door || !frontDoor || !hasRoutes(catalog)) return this.#door;
    const module: typeof import("./front-door") = require("./front-door");
    this.#door = new module.FrontDoor({ ...this.deps, frontDoor });
    return this.#door;
  }
}
