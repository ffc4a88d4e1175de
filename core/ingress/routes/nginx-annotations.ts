import { quoted } from "../../manifests/diagnostics";
import type { ObjectName } from "../../model/pod";
import type { Annotations } from "./annotations";
import { outsideUrl, stickyCookie, type Target } from "./backends";
import { corsHeaders } from "./cors";
import { usersIn } from "./credentials";
import type { Handler, RouteContext } from "./draft";
import { addressRange, commaSeparated, header, headerValue, integer, isEmpty } from "./fields";
import { need } from "./lookup";
import { anyOf, hostName, type Match, matcher } from "./match";
import { HEADERS } from "./middleware-fields";
import type { Parts } from "./parts";
import { closeRoute } from "./problem";
import { group, ORIGIN, redirect, redirectToHttps } from "./redirects";
import { escapeReplacement, goRegexp, greaterThan } from "./regexp";

/** NginxRoute is one host and path of an Ingress, with the annotations of ingress-nginx. */
export interface NginxRoute {
  context: RouteContext;
  parts: Parts;
  nginx: Annotations;
  match: Match;
  /** The Ingress lists the host under `tls`. */
  hasTls: boolean;
}

type Step = (route: NginxRoute) => string | undefined;

const BACKEND_PROTOCOLS = new Map<string, Target["scheme"]>([
  ["HTTP", "http"],
  ["AUTO_HTTP", "http"],
  ["HTTPS", "https"],
  ["GRPC", "h2c"],
  ["GRPCS", "https"],
]);
const SIZE_UNITS: Record<string, number> = { "": 1, k: 2 ** 10, m: 2 ** 20, g: 2 ** 30 };
const CORS_HEADERS =
  "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization";
/** No client has this address, so an allow-list of it refuses them all. */
const NOBODY = "255.255.255.255/32";

function ranges(nginx: Annotations, name: string): string[] {
  const list = commaSeparated(nginx.get(name));
  if (list.length === 0 && nginx.get(name)) closeRoute(`${nginx.label(name)} lists no address. Add one, or remove it`);
  return list.map((range) => addressRange(range, nginx.label(name)));
}

/** objectNamed reads `NAME` or `NAMESPACE/NAME`. */
function objectNamed(text: string, { owner }: RouteContext): ObjectName {
  const [name = "", namespace = owner.namespace] = text.split("/").reverse();
  return { namespace, name };
}

const allowList: Step = ({ nginx, parts }) => {
  const [current, former] = [ranges(nginx, "allowlist-source-range"), ranges(nginx, "whitelist-source-range")];
  const sourceRange = current.length > 0 ? current : former;
  return sourceRange.length > 0 ? parts.middleware("ipAllowList", { sourceRange }) : undefined;
};

function rateLimit(name: string, period: string): Step {
  return ({ nginx, parts }) => {
    const average = nginx.read(name, integer);
    const burst = (average ?? 0) * (nginx.read("limit-burst-multiplier", integer) ?? 5);
    return average && average > 0 ? parts.middleware("rateLimit", { average, period, burst }) : undefined;
  };
}

const connectionLimit: Step = ({ nginx, parts }) => {
  const amount = nginx.read("limit-connections", integer) ?? 0;
  const byClient = { ipStrategy: { depth: 0 } };
  return amount > 0 ? parts.middleware("inFlightReq", { amount, sourceCriterion: byClient }) : undefined;
};

const cors: Step = ({ nginx, parts }) => {
  if (!nginx.isTrue("enable-cors")) return undefined;
  return corsHeaders(parts, {
    allowOrigins: commaSeparated(nginx.get("cors-allow-origin") ?? "*"),
    allowMethods: commaSeparated(nginx.get("cors-allow-methods") ?? "GET,PUT,POST,DELETE,PATCH,OPTIONS"),
    allowHeaders: commaSeparated(nginx.get("cors-allow-headers") ?? CORS_HEADERS),
    exposeHeaders: commaSeparated(nginx.get("cors-expose-headers")),
    allowCredentials: nginx.get("cors-allow-credentials") !== "false",
    maxAge: nginx.read("cors-max-age", integer) ?? 1_728_000,
  });
};

const passwords: Step = ({ context, nginx, parts }) => {
  const [written, secret] = [nginx.get("auth-type"), nginx.get("auth-secret")];
  if (!written && !secret) return undefined;
  if (written !== "basic" && written !== "digest")
    return closeRoute(`${nginx.label("auth-type")} must be basic or digest`);
  if (!secret) return closeRoute(`${nginx.label("auth-secret")} is missing. Name the Secret that has the users`);
  const type = written === "basic" ? "basicAuth" : "digestAuth";
  const users = usersIn(
    context.objects,
    objectNamed(secret, context),
    type,
    nginx.get("auth-secret-type") === "auth-map",
  );
  const realm = nginx.read("auth-realm", headerValue);
  return parts.middleware(type, { users, ...(realm && { realm }) }, context.owner);
};

/** withoutVariables fills in those of nginx's variables that are the same for every request of a route. */
function withoutVariables(text: string, { match, hasTls }: NginxRoute): string {
  const { name = "*" } = match.host;
  const withScheme = text.replace(/\$(scheme|pass_access_scheme)\b/g, hasTls ? "https" : "http");
  return name.startsWith("*") ? withScheme : withScheme.replace(/\$(host|http_host|best_http_host)\b/g, name);
}

function constantUrl(text: string, label: string): string {
  const [variable] = /\$\w*/.exec(text) ?? [];
  if (variable)
    closeRoute(`${label} has nginx's variable ${quoted(variable)}, which the front door lacks. Write it out`);
  return headerValue(text, label);
}

const externalAuth: Step = (route) => {
  const { context, nginx, parts } = route;
  const [url, signIn] = [nginx.get("auth-url"), nginx.get("auth-signin")];
  if (!url) return signIn && closeRoute(`${nginx.label("auth-url")} is missing, though auth-signin is there. Add it`);
  const address = constantUrl(withoutVariables(url, route), nginx.label("auth-url"));
  outsideUrl(address, nginx.label("auth-url"));
  const authResponseHeaders = commaSeparated(nginx.get("auth-response-headers")).map((name) => header(name, ""));
  const toRoot = signIn?.replace(/\$escaped_request_uri\b/g, "%2F").replace(/\$request_uri\b/g, "/");
  if (toRoot !== signIn)
    context.note("after signing in, a user comes back to / and not to the page that they asked for");
  return parts.middleware("forwardAuth", {
    address,
    ...(authResponseHeaders.length > 0 && { authResponseHeaders }),
    ...(toRoot && { authSigninURL: constantUrl(withoutVariables(toRoot, route), nginx.label("auth-signin")) }),
  });
};

function redirectAll(name: string, permanent: boolean): Step {
  return (route) => {
    const url = route.nginx.get(name);
    if (!url) return undefined;
    const pieces = withoutVariables(url, route).split("$request_uri");
    const replacement = pieces.map((piece) => constantUrl(piece, route.nginx.label(name))).join(group(4));
    return redirect(route.parts, `${ORIGIN}(.*)$`, replacement, permanent);
  };
}

const appRoot: Step = ({ nginx, parts }) => {
  const root = nginx.read("app-root", headerValue);
  if (!root || root === "/") return undefined;
  if (!root.startsWith("/")) closeRoute(`${nginx.label("app-root")} must begin with a slash`);
  return redirect(
    parts,
    `${ORIGIN}/(\\?.*)?$`,
    `${group(1)}://${group(2)}${group(3)}${escapeReplacement(root)}`,
    false,
  );
};

const customHeaders: Step = ({ context, nginx, parts }) => {
  const [host, prefix, configMap] = [
    nginx.get("upstream-vhost"),
    nginx.get("x-forwarded-prefix"),
    nginx.get("custom-headers"),
  ];
  if (!host && !prefix && !configMap) return undefined;
  if (host) hostName(host.replace(/:\d+$/, ""));
  const written = {
    customRequestHeaders: {
      ...(host && { Host: host }),
      ...(prefix && { "X-Forwarded-Prefix": constantUrl(prefix, nginx.label("x-forwarded-prefix")) }),
    },
    customResponseHeaders: configMap && need(context.objects, "ConfigMap", objectNamed(configMap, context)).data,
  };
  const headers = HEADERS(written, nginx.label("custom-headers"));
  return isEmpty(headers) ? undefined : parts.middleware("headers", headers);
};

/** rewriteTarget returns the annotation, unless it equals the path. ingress-nginx then rewrites nothing. */
export function rewriteTarget(nginx: Annotations, path: string): string | undefined {
  const target = nginx.get("rewrite-target");
  return target === path ? undefined : target;
}

const rewrite: Step = ({ nginx, match: { path }, parts }) => {
  const target = rewriteTarget(nginx, path.written);
  if (!target) return undefined;
  constantUrl(target.replace(/\$\d/g, ""), nginx.label("rewrite-target"));
  const pattern = `(?:${path.written.replace(/^\^/, "")}).*`;
  if (/^https?:\/\//.test(target)) {
    const replacement = target.replace(/\$(\d)/g, (_, number: string) => group(number));
    return redirect(parts, goRegexp(`(?i)^https?://[^/]+${pattern}`), replacement, false);
  }
  if (target.includes("?"))
    closeRoute(`${nginx.label("rewrite-target")} has a query, but only a path can be rewritten. Remove it`);
  const replacement = target.replace(/\$(\d)/g, (_, number: string) => group(number));
  return parts.middleware("replacePathRegex", { regex: goRegexp(`(?i)^${pattern}`), replacement });
};

/** STEPS are in the order in which a request passes them. CORS comes before passwords, as a preflight has none. */
const STEPS: Step[] = [
  allowList,
  rateLimit("limit-rps", "1s"),
  rateLimit("limit-rpm", "1m"),
  connectionLimit,
  cors,
  redirectAll("permanent-redirect", true),
  redirectAll("temporal-redirect", false),
  appRoot,
  passwords,
  externalAuth,
  customHeaders,
  rewrite,
];

function denyList({ nginx, parts }: NginxRoute): Handler["exceptions"] {
  const denied = ranges(nginx, "denylist-source-range").map((range) => matcher("ClientIP", range));
  if (denied.length === 0) return [];
  const middleware = parts.middleware("ipAllowList", { sourceRange: [NOBODY] });
  // A denied client must not get to try passwords, or be answered by a redirect.
  return [{ condition: anyOf(denied), middleware, position: "first" }];
}

/**
 * bodyLimit applies `proxy-body-size`. Traefik's `buffering` holds back the response as well, which would stall a
 * stream. So only the uploads that are too long, or do not say how long they are, pass through it.
 */
function bodyLimit({ nginx, parts }: NginxRoute): Handler["exceptions"] {
  const size = nginx.get("proxy-body-size");
  const [, amount, unit = ""] = /^(\d{1,12})([kmg]?)$/i.exec(size ?? "0") ?? [];
  const limit = Number(amount) * (SIZE_UNITS[unit.toLowerCase()] ?? 1);
  if (!Number.isSafeInteger(limit))
    closeRoute(`${nginx.label("proxy-body-size")} must be a size such as 8m, or 0 for no limit`);
  if (limit === 0) return [];
  const isUpload = anyOf(["POST", "PUT", "PATCH"].map((method) => matcher("Method", method)));
  const isGrpc = matcher("HeaderRegexp", "Content-Type", "^application/grpc");
  const hasLength = matcher("HeaderRegexp", "Content-Length", ".");
  const unsized = nginx.get("backend-protocol")?.toUpperCase().startsWith("GRPC")
    ? `!${hasLength} && !${isGrpc}`
    : `!${hasLength}`;
  const condition = anyOf([matcher("HeaderRegexp", "Content-Length", greaterThan(limit)), `${isUpload} && ${unsized}`]);
  return [{ condition, middleware: parts.middleware("buffering", { maxRequestBodyBytes: limit }), position: "last" }];
}

/** nginxHandling translates what the annotations do to a request before it is passed on. */
export function nginxHandling(route: NginxRoute): Omit<Handler, "service"> {
  const { context, nginx, parts, hasTls } = route;
  const wantsHttps = nginx.isTrue("force-ssl-redirect") || (nginx.isTrue("ssl-redirect") && hasTls);
  return {
    middlewares: STEPS.flatMap((step) => step(route) || []),
    redirectToHttps: wantsHttps ? redirectToHttps(context.settings, parts) : undefined,
    exceptions: [...(denyList(route) ?? []), ...(bodyLimit(route) ?? [])],
  };
}

/** nginxTarget translates what the annotations say of the way to the pods. */
export function nginxTarget(nginx: Annotations): Pick<Target, "scheme" | "options" | "transport"> {
  const protocol = nginx.get("backend-protocol")?.toUpperCase();
  const scheme = BACKEND_PROTOCOLS.get(protocol ?? "");
  if (protocol && !scheme) closeRoute(`${nginx.label("backend-protocol")} must be HTTP, HTTPS, GRPC or GRPCS`);
  const cookie = {
    name: nginx.get("session-cookie-name") ?? "INGRESSCOOKIE",
    httpOnly: true,
    secure: nginx.get("session-cookie-secure"),
    sameSite: nginx.get("session-cookie-samesite"),
    maxAge: nginx.get("session-cookie-max-age") ?? nginx.get("session-cookie-expires"),
    path: nginx.get("session-cookie-path"),
    domain: nginx.get("session-cookie-domain"),
  };
  return {
    scheme,
    options: nginx.get("affinity") === "cookie" ? stickyCookie(cookie, "the session cookie") : undefined,
    transport: scheme === "https" ? { fields: { insecureSkipVerify: true } } : undefined,
  };
}
