import { quoted } from "../../manifests/diagnostics";
import type { HeaderModifier, PathModifier, RouteFilter } from "../../model/route-objects";
import { corsHeaders } from "./cors";
import type { RouteContext } from "./draft";
import { choice, headerValue } from "./fields";
import { hostName, type PathMatch } from "./match";
import { HEADERS } from "./middleware-fields";
import { middlewaresFor } from "./middlewares";
import type { Parts } from "./parts";
import { closeRoute } from "./problem";
import { group, ORIGIN, publicPort, redirect, wellKnownPort } from "./redirects";
import { escapeReplacement } from "./regexp";

/** FilteredRoute is what the filters of one match are translated with. */
export interface FilteredRoute {
  context: RouteContext;
  parts: Parts;
  path: PathMatch;
}

/** A PathChange replaces `pattern`, which matches a whole path. Its replacement names the pattern's first group as `rest`. */
interface PathChange {
  pattern: string;
  replacement(rest: string): string;
}

function settingsOf<T>(settings: T | undefined, type: string): T {
  return settings ?? closeRoute(`its filter ${type} has no settings. Add them`);
}

function headers(parts: Parts, field: string, { set = [], add = [], remove = [] }: HeaderModifier): string[] {
  // Traefik removes a header that is set to the empty text.
  const values = [...[...add, ...set].map(({ name, value }) => [name, value]), ...remove.map((name) => [name, ""])];
  return values.length > 0
    ? [parts.middleware("headers", HEADERS({ [field]: Object.fromEntries(values) }, "a header filter"))]
    : [];
}

function writtenPath(path: string): string {
  if (/^(\/[^\s?#]*)?$/.test(path)) return escapeReplacement(path);
  return closeRoute(
    `its filter has ${quoted(path)}, which is not a path. Begin it with a slash, and leave out any query`,
  );
}

function pathChange(modifier: PathModifier | undefined, matched: PathMatch): PathChange {
  if (!modifier) return { pattern: "([^?]*)", replacement: (rest) => rest };
  if (modifier.type === "ReplaceFullPath") {
    const path = writtenPath(settingsOf(modifier.replaceFullPath, modifier.type)) || "/";
    return { pattern: "([^?]*)", replacement: () => path };
  }
  if (modifier.type !== "ReplacePrefixMatch" || matched.type !== "prefix") {
    closeRoute("its filter's path must be ReplaceFullPath, or ReplacePrefixMatch after a PathPrefix match");
  }
  const prefix = writtenPath(settingsOf(modifier.replacePrefixMatch, modifier.type)).replace(/\/+$/, "");
  // The prefix is counted in segments, since a client may spell it with escapes.
  const segments = `(?:/[^/?]*){${matched.literal.split("/").length - 1}}`;
  if (prefix === "") return { pattern: `${segments}/*([^?]*)`, replacement: (rest) => `/${rest}` };
  return { pattern: `${segments}([^?]*)`, replacement: (rest) => prefix + rest };
}

function requestRedirect(
  { context, parts, path }: FilteredRoute,
  settings: NonNullable<RouteFilter["requestRedirect"]>,
): string {
  const { statusCode = 302 } = settings;
  if (statusCode !== 301 && statusCode !== 302)
    context.note(`its redirect answers GET with ${statusCode === 308 ? 301 : 302}, not ${statusCode}`);
  const scheme = settings.scheme && choice("http", "https")(settings.scheme, "a redirect's scheme");
  const host = settings.hostname && hostName(settings.hostname);
  let port = settings.port === undefined ? group(3) : `:${settings.port}`;
  if (scheme) {
    const isOwn = !host || context.isOwnHost(host);
    const number = isOwn
      ? publicPort(context.settings, scheme, settings.port)
      : (settings.port ?? wellKnownPort(scheme));
    port = number === wellKnownPort(scheme) ? "" : `:${number}`;
  }
  const { pattern, replacement } = pathChange(settings.path, path);
  const url = `${scheme || group(1)}://${host || group(2)}${port}${replacement(group(4))}${group(5)}`;
  return redirect(parts, `${ORIGIN}${pattern}(.*)$`, url, statusCode === 301 || statusCode === 308);
}

function urlRewrite({ parts, path }: FilteredRoute, settings: NonNullable<RouteFilter["urlRewrite"]>): string[] {
  const { pattern, replacement } = pathChange(settings.path, path);
  const host = settings.hostname && hostName(headerValue(settings.hostname, "a rewrite's hostname"));
  return [
    ...(host ? [parts.middleware("headers", { customRequestHeaders: { Host: host } })] : []),
    ...(settings.path
      ? [parts.middleware("replacePathRegex", { regex: `^${pattern}$`, replacement: replacement(group(1)) })]
      : []),
  ];
}

function middlewaresOf(route: FilteredRoute, filter: RouteFilter): string[] {
  const { context, parts } = route;
  const { type } = filter;
  switch (type) {
    case "RequestHeaderModifier":
      return headers(parts, "customRequestHeaders", settingsOf(filter.requestHeaderModifier, type));
    case "ResponseHeaderModifier":
      return headers(parts, "customResponseHeaders", settingsOf(filter.responseHeaderModifier, type));
    case "RequestRedirect":
      return [requestRedirect(route, settingsOf(filter.requestRedirect, type))];
    case "URLRewrite":
      return urlRewrite(route, settingsOf(filter.urlRewrite, type));
    case "CORS":
      return [corsHeaders(parts, settingsOf(filter.cors, type))];
    case "RequestMirror":
      return [];
    case "ExtensionRef": {
      const { kind = "", name } = settingsOf(filter.extensionRef, type);
      if (kind === "Middleware") return middlewaresFor(context, parts, [{ name }]);
      return closeRoute(
        `its filter of the kind ${quoted(kind)} is not supported, and may be a guard. Use a Middleware`,
      );
    }
    default:
      return closeRoute(
        `its filter ${quoted(type)} is not supported, and may be a guard. Use an ExtensionRef to a Middleware`,
      );
  }
}

/** filterMiddlewares translates every filter but RequestMirror. A redirect ends a request, so it comes last. */
export function filterMiddlewares(route: FilteredRoute, filters: RouteFilter[] = []): string[] {
  return filters
    .toSorted((a, b) => Number(a.type === "RequestRedirect") - Number(b.type === "RequestRedirect"))
    .flatMap((filter) => middlewaresOf(route, filter));
}
