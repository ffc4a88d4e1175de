import type { ContainerID } from "../model/container-id";
import type { NodeObject } from "../model/manifest";
import { fullName } from "../model/pod";
import { containerRecord, type PodRecord } from "../model/record";
import { FRONT_DOOR, type FrontDoorSetup, PROXY_CONTAINER, ROUTE_KINDS, type RouteConflict } from "../model/route";
import type { Catalog, DeclaredObjects } from "../sources/catalog";
import type { SystemPart } from "../sources/system-parts";

export function proxyContainerOf(record: PodRecord): ContainerID | undefined {
  return containerRecord(record, PROXY_CONTAINER).current?.id;
}

export function hasRoutes({ entries }: Pick<DeclaredObjects, "entries">): boolean {
  return entries.values().some(({ object }) => ROUTE_KINDS.includes(object.kind));
}

export function frontDoorPart(setup: FrontDoorSetup): SystemPart<DeclaredObjects> {
  return {
    name: FRONT_DOOR,
    serves: (object, declared) => ROUTE_KINDS.includes(object.kind) || suppliesCertificates(object, declared, setup),
    objects(declared) {
      if (!hasRoutes(declared) || setup.whyOff()) return [];
      const { frontDoorObjects }: typeof import("./objects") = require("./objects");
      return frontDoorObjects(declared, setup);
    },
  };
}

/** conflictsOfRoutes returns the routes with which a change would take a host and path from another app or namespace. */
export function conflictsOfRoutes(before: Catalog, after: Catalog, setup: FrontDoorSetup | undefined): RouteConflict[] {
  if (!setup || !hasRoutes(after) || setup.whyOff()) return [];
  const { routeConflicts }: typeof import("./routes/claims") = require("./routes/claims");
  return routeConflicts(before, after, setup.settings);
}

function suppliesCertificates(object: NodeObject, declared: DeclaredObjects, { settings }: FrontDoorSetup): boolean {
  if (object.kind !== "Secret") return ["Certificate", "Issuer", "ClusterIssuer"].includes(object.kind);
  if (object.data?.["tls.crt"] === undefined || !hasRoutes(declared)) return false;
  const { planRoutes }: typeof import("./routes/plan-routes") = require("./routes/plan-routes");
  return planRoutes(declared, settings).tls.some(
    ({ secret }) => secret && fullName(secret) === fullName(object.metadata),
  );
}
