import { planRoutes } from "../../../core/ingress/routes/plan-routes";
import { formatDiagnostic } from "../../../core/model/manifest";
import { DEFAULT_FRONT_DOOR_SETTINGS } from "../../../core/model/route";
import { Catalog } from "../../../core/sources/catalog";
import { resource } from "../../support/route-objects";
import { read } from "../manifests/support";

export function service(name, ports: object[] = [{ name: "http", port: 80 }], annotations = undefined) {
  return resource("Service", name, { selector: { app: "any" }, ports }, annotations);
}

/** Takes the objects of one app, or those of several by name. The Services `a`, `b` and `c` are always there. */
export function catalogOf(objects) {
  const apps = {
    services: ["a", "b", "c"].map((name) => service(name)),
    ...(Array.isArray(objects) ? { shop: objects } : objects),
  };
  const manifests = Object.entries(apps).map(([app, items]) => {
    const { declarations, errors } = read(JSON.stringify({ apiVersion: "v1", kind: "List", items }));
    if (errors.length > 0) throw new Error(errors.map(formatDiagnostic).join("\n"));
    return {
      source: { kind: "sync", origin: app },
      declarations: declarations.map((one) => ({ ...one, app })),
      owns: [],
    };
  });
  return new Catalog({ manifests: () => manifests, apps: () => [], updateManifests() {} }, () => false);
}

export function plan(objects, settings = {}) {
  return planRoutes(catalogOf(objects), { ...DEFAULT_FRONT_DOOR_SETTINGS, ...settings });
}

function matches(rule, url, { method = "GET", headers = {} }) {
  const test = (pattern, text) =>
    text !== undefined &&
    text !== null &&
    new RegExp(pattern.replace("(?i)", ""), pattern.includes("(?i)") ? "i" : "").test(text);
  const matchers = {
    Host: (host) => url.hostname === host,
    HostRegexp: (pattern) => test(pattern, url.hostname),
    Path: (path) => url.pathname === path,
    PathPrefix: (path) => url.pathname.startsWith(path),
    PathRegexp: (pattern) => test(pattern, url.pathname),
    Method: (name) => method === name,
    Header: (name, value) => headers[name] === value,
    HeaderRegexp: (name, pattern) => test(pattern, headers[name]),
    Query: (name, value = "") => url.searchParams.get(name) === value,
    QueryRegexp: (name, pattern) => test(pattern, url.searchParams.get(name)),
    ClientIP: () => false,
  };
  const code = rule.replace(/"(?:\\.|[^"\\])*"|`([^`]*)`/g, (text, raw) =>
    raw === undefined ? text : JSON.stringify(raw),
  );
  return new Function(...Object.keys(matchers), `return ${code}`)(...Object.values(matchers));
}

/** Picks the router as Traefik does. test/e2e/routes.test.ts asks Traefik itself. */
export function routerFor({ config }, address, request = {}) {
  const url = new URL(address.includes("://") ? address : `http://${address}`);
  const entryPoint = url.protocol === "https:" ? "websecure" : "web";
  return Object.values(config.http?.routers ?? {})
    .sort((a, b) => b.priority - a.priority)
    .find(({ entryPoints, rule }) => entryPoints.includes(entryPoint) && matches(rule, url, request));
}

/** Returns the name of the Service that gets a request, or 404 or 503. */
export function answerOf(planned, address, request = {}) {
  const router = routerFor(planned, address, request);
  if (!router) return 404;
  return router.service === "no-answer" ? 503 : (planned.backends[router.service]?.service.name ?? router.service);
}

export function middlewaresOf(planned, address, request = {}) {
  return (routerFor(planned, address, request).middlewares ?? []).map((key) => planned.config.http.middlewares[key]);
}

/** Returns the backend of a request, with its transport in place of that one's key. */
export function backendOf(planned, address) {
  const { options, ...backend } = planned.backends[routerFor(planned, address).service];
  return {
    ...backend,
    ...options,
    serversTransport: planned.config.http.serversTransports?.[options.serversTransport],
  };
}

export const problemsOf = ({ routes }) => routes.flatMap(({ problem }) => problem ?? []);
export const notesOf = ({ notes }) => notes.map(({ message }) => message);
