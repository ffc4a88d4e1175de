import type { DynamicConfig } from "./plan";
import { NO_ANSWER } from "./routes/parts";

// Go's HTTP/1 server closes a request's body when the response begins. Its client reads that body once more after the last
// byte, to see the end. If a pod answers between the two, the read fails and Traefik cuts the response off. On a busy
// machine that hits a few in a hundred POSTs whose response is long or streamed (golang/go#40747).
//
// Traefik's `mirroring` service wraps a body that is past its size limit in a reader that remembers the end. So a request
// with a Content-Length goes through such a service with a limit of 0, which mirrors nothing. No other request may, since
// that service answers 500 to an empty body of unknown length.

const HAS_BODY = "HeaderRegexp(`Content-Length`, `^[1-9]`)";
/** Each router has its own instance of a middleware, so a second router would count these apart. */
const STATEFUL = ["rateLimit", "inFlightReq", "circuitBreaker", "digestAuth"];

interface Router {
  rule: string;
  service: string;
  priority: number;
  middlewares?: string[];
}

/** withBodyRouters puts a router for requests with a body just above each router that leads to a pod. */
export function withBodyRouters(config: DynamicConfig): DynamicConfig {
  const { routers = {}, middlewares = {}, services = {} } = config.http ?? {};
  const keepsState = (key: string): boolean => STATEFUL.some((type) => type in (middlewares[key] ?? {}));
  const http = { ...config.http, routers: {} as Record<string, Router>, services: { ...services } };
  for (const [key, router] of Object.entries(routers as Record<string, Router>)) {
    const priority = router.priority * 2;
    http.routers[key] = { ...router, priority };
    if (router.service === NO_ANSWER || router.middlewares?.some(keepsState)) continue;
    const service = `${router.service}-with-body`;
    const mirrors = [{ name: "noop@internal", percent: 100 }];
    http.services[service] = { mirroring: { service: router.service, maxBodySize: 0, mirrors } };
    http.routers[`${key}-with-body`] = {
      ...router,
      rule: `(${router.rule}) && ${HAS_BODY}`,
      service,
      priority: priority + 1,
    };
  }
  return { ...config, http };
}
