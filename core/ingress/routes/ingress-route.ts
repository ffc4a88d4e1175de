import type { IngressRoute, TraefikRoute } from "../../model/route-objects";
import { weighted, withMiddlewares } from "./backends";
import { entryPointsFor, whyClassIsPrivate } from "./classes";
import { checkKnownFields, type Draft, type Handler, type Matching, type RouteContext } from "./draft";
import { pathsAround } from "./match";
import { middlewaresFor } from "./middlewares";
import type { Parts } from "./parts";
import { closeRoute, problemOf } from "./problem";
import { checkTlsOptions } from "./tls-options";
import { traefikService } from "./traefik-backends";
import { hostsMentioned, matchesOf } from "./traefik-rule";

function handlerOf(
  object: IngressRoute,
  index: number,
  route: TraefikRoute,
  context: RouteContext,
  parts: Parts,
): Handler {
  checkKnownFields(object, `spec.routes[${index}]`);
  if (object.spec?.parentRefs?.length) {
    closeRoute(
      "it has parentRefs, whose Middlewares would not be applied. Write the whole match and all Middlewares here",
    );
  }
  checkTlsOptions(context, object.spec?.tls?.options);
  const middlewares = middlewaresFor(context, parts, route.middlewares);
  const shares = (route.services ?? []).map((backend) => {
    const service = traefikService(context, parts, backend, context.owner.namespace);
    return {
      name: withMiddlewares(parts, service, middlewaresFor(context, parts, backend.middlewares)),
      weight: backend.weight ?? 1,
    };
  });
  if (shares.length + middlewares.length === 0) closeRoute("it has no services. Add one");
  return { middlewares, service: weighted(parts, shares) };
}

/** matchingOf reads a route's `match`. One that cannot be read closes each host that it mentions, or else every host. */
function matchingOf({ match: rule }: TraefikRoute): Matching[] {
  try {
    return matchesOf(rule).map((match) => ({ match }));
  } catch (error) {
    const problem = problemOf(error);
    const everything = { path: pathsAround("/"), conditions: [] };
    return hostsMentioned(rule).map((host) => {
      if (typeof host === "string") return { match: { ...everything, host: { name: host } }, notServed: problem };
      return { match: { ...everything, host }, build: () => closeRoute(problem) };
    });
  }
}

function waysIn(
  { metadata, spec }: IngressRoute,
  { settings }: RouteContext,
): Pick<Draft, "entryPoints" | "notServed"> {
  const className = spec?.ingressClassName || metadata.annotations?.["kubernetes.io/ingress.class"];
  const named = entryPointsFor(spec?.entryPoints ?? [], settings);
  return {
    // In Traefik, a router with `tls` ignores plain requests.
    entryPoints: spec?.tls ? ["websecure"] : named.entryPoints,
    notServed: whyClassIsPrivate(className, settings) ?? named.notServed,
  };
}

/** ingressRouteDrafts returns a draft for each host and path in the matches of an IngressRoute. */
export function ingressRouteDrafts(object: IngressRoute, context: RouteContext): Draft[] {
  const {
    metadata: { namespace, annotations = {} },
    spec: { routes = [], tls = {} } = {},
  } = object;
  const ways = waysIn(object, context);
  const secure = !ways.entryPoints.includes("web");
  const drafts = routes.flatMap((route, index) =>
    matchingOf(route).map(
      (matched): Draft => ({
        build: (parts) => handlerOf(object, index, route, context, parts),
        ...ways,
        secure,
        priority: route.priority || route.match.length,
        insistsOnPriority: true,
        ...matched,
      }),
    ),
  );
  if (secure && !ways.notServed) {
    const { secretName, certResolver, domains = [] } = tls;
    const named = domains.map(({ main, sans = [] }) => (main ? [main, ...sans] : sans));
    const matched = drafts.flatMap(
      ({ match: { host }, notServed }) => (!notServed && host.name?.match(/^[^*]+$/)?.[0]) || [],
    );
    const secret = secretName ? { namespace, name: secretName } : undefined;
    for (const hosts of named.length > 0 ? named : [matched])
      context.requestTls({ hosts, secret, annotations, certResolver });
  }
  return drafts;
}
