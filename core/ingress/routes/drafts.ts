import type { ObjectRef } from "../../model/manifest";
import type { FrontDoorSettings } from "../../model/route";
import type { Route } from "../../model/route-objects";
import { keyOf } from "../../sources/entry";
import type { RouteObjects, RoutePlan, TlsRequest } from "../plan";
import type { Draft, RouteContext } from "./draft";
import { gatewayRouteDrafts } from "./gateway-routes";
import { ingressDrafts } from "./ingress";
import { ingressRouteDrafts } from "./ingress-route";
import { EVERY_HOST, EVERY_PATH } from "./match";
import { closeRoute, problemOf } from "./problem";

/** An OwnedDraft is a draft with the object and the app that it belongs to. */
export interface OwnedDraft {
  draft: Draft;
  owner: ObjectRef;
  app: string | undefined;
}

/** Drafts are the routes of all objects. Their `build` methods add further notes. */
export interface Drafts {
  drafts: OwnedDraft[];
  tls: Map<string, TlsRequest>;
  notes: Map<string, RoutePlan["notes"][number]>;
}

const KINDS = ["GRPCRoute", "HTTPRoute", "Ingress", "IngressRoute"] as const;

function draftsOf(route: Route, context: RouteContext): Draft[] {
  try {
    if (route.kind === "Ingress") return ingressDrafts(route, context);
    return route.kind === "IngressRoute" ? ingressRouteDrafts(route, context) : gatewayRouteDrafts(route, context);
  } catch (error) {
    const notServed = problemOf(error);
    const match = { host: EVERY_HOST, path: EVERY_PATH, conditions: [] };
    return [{ match, entryPoints: [], secure: false, notServed, build: () => closeRoute(notServed) }];
  }
}

/** addRequest joins the requests of one owner for the same Secret, such as those of a Gateway for each of its routes. */
function addRequest(requests: Drafts["tls"], request: TlsRequest): void {
  const hosts = request.hosts.map((host) => host.toLowerCase());
  const key = JSON.stringify([request.owner, request.secret ?? hosts]);
  requests.set(key, { ...request, hosts: [...new Set([...(requests.get(key)?.hosts ?? []), ...hosts])] });
}

/** draftAll reads every route. The order is that of the objects' names, so it is the same after a restart. */
export function draftAll(objects: RouteObjects, settings: FrontDoorSettings): Drafts {
  const all: Drafts = { drafts: [], tls: new Map(), notes: new Map() };
  const appOf = (ref: ObjectRef): string | undefined => objects.entries.get(keyOf(ref))?.declaration.app;
  const routes = KINDS.flatMap((kind): Route[] => objects.all(kind)).map((route) => {
    const owner = { kind: route.kind, namespace: route.metadata.namespace, name: route.metadata.name };
    return { route, owner, key: keyOf(owner) };
  });
  for (const { route, owner, key } of routes.sort((a, b) => (a.key < b.key ? -1 : 1))) {
    const app = appOf(owner);
    const context: RouteContext = {
      objects,
      settings,
      owner,
      note: (message) => void all.notes.set(`${key} ${message}`, { owner, message }),
      requestTls: (request) => addRequest(all.tls, { owner, ...request, app: appOf(request.owner ?? owner) }),
      isOwnHost: (host) => all.drafts.some(({ draft }) => !draft.notServed && draft.match.host.name === host),
    };
    for (const draft of draftsOf(route, context)) all.drafts.push({ draft, owner, app });
  }
  return all;
}
