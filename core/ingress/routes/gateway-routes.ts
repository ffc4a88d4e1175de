import { isObject } from "../../lib/json";
import { printable } from "../../lib/text";
import { quoted } from "../../manifests/diagnostics";
import { objectLabel } from "../../manifests/kinds";
import type {
  GrpcMatch,
  GrpcRoute,
  HttpMatch,
  HttpRoute,
  RouteBackend,
  RouteRule,
  ValueMatch,
} from "../../model/route-objects";
import { serviceFor, stickyCookie, type Target, weighted, withMiddlewares } from "./backends";
import { BOTH_ENTRY_POINTS, checkKnownFields, type Draft, type Handler, matching, type RouteContext } from "./draft";
import { duration } from "./fields";
import { type FilteredRoute, filterMiddlewares } from "./gateway-filters";
import { attach, checkGuardsOutside, isGranted, requestCertificate } from "./gateways";
import { EVERY_PATH, headerName, hostMatch, matcher, type PathMatch, pathMatch, pathRegexpMatch } from "./match";
import { NO_ANSWER } from "./parts";
import { closeRoute, RouteProblem } from "./problem";
import { escapeRegexp, goRegexp, wholeMatch } from "./regexp";

/** A request with a longer body is not mirrored, since Traefik would hold all of it in memory. */
const MAX_MIRRORED_BYTES = 2 ** 20;

function unknownType(type: string): never {
  return closeRoute(`${quoted(type)} is not a type of match. Correct it`);
}

/** A pattern must match all of a value, unless it begins with `^` and so has anchors of its own. */
function patternOf(written: string): string {
  return written.startsWith("^") ? written : wholeMatch(goRegexp(written));
}

function httpPath({ type = "PathPrefix", value = "/" }: NonNullable<HttpMatch["path"]>): PathMatch {
  if (type === "RegularExpression") return pathRegexpMatch(patternOf(value), value);
  if (type === "Exact") return pathMatch("exact", value);
  return type === "PathPrefix" ? pathMatch("prefix", value) : unknownType(type);
}

function grpcPath({ type = "Exact", service, method }: NonNullable<GrpcMatch["method"]>): PathMatch {
  if (!service && !method) return EVERY_PATH;
  if (type === "Exact" && service)
    return method ? pathMatch("exact", `/${service}/${method}`) : pathMatch("prefix", `/${service}`);
  if (type !== "Exact" && type !== "RegularExpression") unknownType(type);
  const part = (text: string | undefined): string => {
    if (!text) return "[^/]+";
    return type === "Exact" ? escapeRegexp(text) : `(?:${goRegexp(text).replace(/^\^|\$$/g, "")})`;
  };
  return pathRegexpMatch(`^/${part(service)}/${part(method)}$`, `/${service || "*"}/${method || "*"}`);
}

function valueMatchers(name: "Header" | "Query", matches: ValueMatch[] = []): string[] {
  return matches.map(({ type = "Exact", name: key, value }) => {
    if (!key || !value) closeRoute("a match of a header or a query has an empty name or value. Fill it in");
    if (name === "Header") headerName(key);
    if (type === "RegularExpression") return matcher(`${name}Regexp`, key, goRegexp(patternOf(value)));
    return type === "Exact" ? matcher(name, key, value) : unknownType(type);
  });
}

/** httpMatchOf gives a match of either kind the shape of an HTTPRoute's, with its path yet to be read. */
function httpMatchOf(match: HttpMatch | GrpcMatch): Omit<HttpMatch, "path"> & { written: string; path(): PathMatch } {
  const { method, headers } = match;
  if (method instanceof Object) return { headers, written: `/${method.service ?? ""}`, path: () => grpcPath(method) };
  const { path = {}, queryParams }: Omit<HttpMatch, "method"> = match;
  return { headers, method, queryParams, written: path.value ?? "/", path: () => httpPath(path) };
}

function sessionCookie(
  { sessionPersistence }: RouteRule<unknown>,
  context: RouteContext,
): { sticky: object } | undefined {
  if (!isObject(sessionPersistence)) return undefined;
  const { type = "Cookie", sessionName } = sessionPersistence;
  if (type === "Cookie") return stickyCookie({ name: sessionName, httpOnly: true }, "sessionPersistence");
  context.note("sessionPersistence is applied only with a cookie");
  return undefined;
}

function backendService({ context, parts }: FilteredRoute, backend: RouteBackend, target: Partial<Target>): string {
  const { kind = "Service", name, port } = backend;
  if (kind !== "Service" || (backend.group ?? "") !== "")
    closeRoute(`its backend ${quoted(name)} is not a Service. Name one`);
  const service = { namespace: backend.namespace || context.owner.namespace, name };
  if (!isGranted(context.objects, context.owner, { kind, ...service })) {
    closeRoute(`it may not use the ${printable(objectLabel(kind, service))}. Add a ReferenceGrant in that namespace`);
  }
  return serviceFor(context, parts, {
    ...target,
    service,
    port,
    defaultScheme: context.owner.kind === "GRPCRoute" ? "h2c" : undefined,
  });
}

/** orNote returns undefined, with a note, for a part that a route can do without. */
function orNote(context: RouteContext, consequence: string, build: () => string): string | undefined {
  try {
    return build();
  } catch (error) {
    if (!(error instanceof RouteProblem)) throw error;
    context.note(`${consequence}: ${error.message}`);
    return undefined;
  }
}

function withMirrors(route: FilteredRoute, service: string, { filters = [] }: Pick<RouteBackend, "filters">): string {
  const mirrors = filters.flatMap(({ type, requestMirror }) => {
    if (type !== "RequestMirror" || !requestMirror) return [];
    const { backendRef, fraction: { numerator = 100, denominator = 100 } = {} } = requestMirror;
    const percent = Math.max(
      0,
      Math.min(100, requestMirror.percent ?? (Math.round((100 * numerator) / denominator) || 0)),
    );
    const name = orNote(route.context, "requests are not mirrored", () => backendService(route, backendRef, {}));
    return name ? { name, percent } : [];
  });
  if (mirrors.length === 0) return service;
  return route.parts.service(["mirrored"], { mirroring: { service, mirrors, maxBodySize: MAX_MIRRORED_BYTES } });
}

function handlerOf(route: FilteredRoute, rule: RouteRule<unknown>): Handler {
  const { context, parts } = route;
  const { filters = [], backendRefs = [], timeouts = {} } = rule;
  const middlewares = filterMiddlewares(route, filters);
  if (backendRefs.length === 0 && filters.some(({ type }) => type === "RequestRedirect" || type === "ExtensionRef")) {
    return { middlewares, service: NO_ANSWER };
  }
  if (rule.retry) context.note("retry is not applied. Use an ExtensionRef to a Middleware with retry");
  const timeout = [timeouts.backendRequest, timeouts.request].find((one) => one && /[1-9]/.test(one));
  const forwardingTimeouts = timeout && { responseHeaderTimeout: duration(timeout, "a timeout") };
  const sticky = sessionCookie(rule, context);
  const target = { options: sticky, transport: forwardingTimeouts ? { fields: { forwardingTimeouts } } : undefined };
  const backends = backendRefs.filter(({ weight = 1 }) => weight > 0);
  if (backends.length === 0) closeRoute("it has no backend with a weight above 0. Add one to backendRefs");
  const shares = backends.map((backend) => {
    const build = (): string => backendService(route, backend, target);
    const service =
      backends.length === 1 ? build() : (orNote(context, "a share of its requests gets 503", build) ?? NO_ANSWER);
    const name = withMiddlewares(
      parts,
      withMirrors(route, service, backend),
      filterMiddlewares(route, backend.filters),
    );
    return { name, weight: backend.weight ?? 1 };
  });
  if (shares.every(({ name }) => name === NO_ANSWER))
    closeRoute("none of its backends can be used. Correct backendRefs");
  const choiceOfService = sticky && stickyCookie({ httpOnly: true }, "sessionPersistence");
  return { middlewares, service: withMirrors(route, weighted(parts, shares, choiceOfService), rule) };
}

/** gatewayRouteDrafts returns a draft for each host and match of an HTTPRoute or a GRPCRoute. */
export function gatewayRouteDrafts(route: HttpRoute | GrpcRoute, context: RouteContext): Draft[] {
  const { attachments, notServed } = attach(route, context);
  for (const one of attachments) if (one.entryPoint === "websecure") requestCertificate(route, one, context);
  const rules: RouteRule<HttpMatch | GrpcMatch>[] = route.spec?.rules?.length ? route.spec.rules : [{}];
  return [...Map.groupBy(attachments, ({ host }) => host)].flatMap(([host, ofHost]) => {
    const entryPoints = BOTH_ENTRY_POINTS.filter((one) => ofHost.some(({ entryPoint }) => entryPoint === one));
    return rules.flatMap((rule, index) =>
      (rule.matches?.length ? rule.matches : [{}])
        .map(httpMatchOf)
        .map(({ written, path, method, headers, queryParams }): Draft => {
          const conditions = (): string[] => [
            ...(method ? [matcher("Method", method)] : []),
            ...valueMatchers("Header", headers),
            ...valueMatchers("Query", queryParams),
          ];
          const matched = matching(
            { host, path: written },
            { host: () => hostMatch(host, "labels"), path, conditions },
          );
          return {
            entryPoints,
            secure: entryPoints.includes("websecure"),
            precedence: [method ? 1 : 0, headers?.length ?? 0, queryParams?.length ?? 0],
            notServed,
            build(parts) {
              checkKnownFields(route, `spec.rules[${index}]`);
              checkGuardsOutside(route, ofHost, context);
              return handlerOf({ context, parts, path: matched.match.path }, rule);
            },
            ...matched,
          };
        }),
    );
  });
}
