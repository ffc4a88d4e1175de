import { quoted } from "../../manifests/diagnostics";
import type { TraefikBackend } from "../../model/route-objects";
import { schemeNamed, serviceFor, stickyCookie, transportNamed } from "./backends";
import type { RouteContext } from "./draft";
import { choice, duration, struct } from "./fields";
import { NO_ANSWER, type Parts } from "./parts";
import { closeRoute } from "./problem";

const STRATEGY = choice("wrr", "roundrobin", "p2c", "hrw", "leasttime");
const RESPONSE_FORWARDING = struct({
  flushInterval: (value, path) => (String(value).startsWith("-") ? "-1ms" : duration(value, path)),
});

export function stickyOf({ sticky }: TraefikBackend): { sticky: object } | undefined {
  if (sticky === undefined) return undefined;
  // `struct` would leave out `cookie: {}`, which asks for a cookie with the default settings.
  return struct({ cookie: stickyCookie })(sticky, "sticky").cookie;
}

/** traefikService returns the key of the service for an item of an IngressRoute's `services`, or for an error page. */
export function traefikService(
  context: RouteContext,
  parts: Parts,
  backend: TraefikBackend,
  namespace: string,
): string {
  const { name, kind = "Service", scheme, serversTransport, passHostHeader } = backend;
  // Routes that only redirect name this service, since Traefik wants one.
  if (name === "noop@internal") return NO_ANSWER;
  if (kind !== "Service" || name.includes("@")) {
    closeRoute(`${quoted(name)} is one of Traefik's own services, which no route may reach. Name a Service`);
  }
  if (backend.healthCheck || backend.passiveHealthCheck) {
    context.note("health checks of a route are not applied: it leads to the pods that their readiness probes pass");
  }
  const strategy = STRATEGY(backend.strategy ?? "wrr", "strategy");
  const responseForwarding = RESPONSE_FORWARDING(backend.responseForwarding ?? {}, "responseForwarding");
  return serviceFor(context, parts, {
    service: { namespace: backend.namespace || namespace, name },
    port: backend.port,
    scheme: scheme ? schemeNamed(scheme, "scheme") : undefined,
    transport: serversTransport ? transportNamed(context, { name: serversTransport }, namespace) : undefined,
    options: {
      ...stickyOf(backend),
      ...(passHostHeader === false && { passHostHeader }),
      ...(strategy !== "wrr" && strategy !== "roundrobin" && { strategy }),
      ...(responseForwarding.flushInterval && { responseForwarding }),
    },
  });
}
