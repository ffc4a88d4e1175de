import { fullName } from "../model/pod";
import type { CertificateView, FrontDoorSettings, RouteView } from "../model/route";
import type { Server } from "./backends";
import type { Backend, PlannedRoute, RoutePlan } from "./plan";

/** RouteFacts is what a view adds to the plan. */
export interface RouteFacts {
  settings: FrontDoorSettings;
  /** This says why the node serves no route. */
  whyOff?: string;
  /** These keep every route from answering as it should. */
  proxyProblems: string[];
  /** Traefik has dropped these routers, for these reasons. */
  dropped: Record<string, string>;
  serversOf(backend: Backend): Server[];
  /** Tells whether it is known that nothing listens on the server's port. */
  isClosed(server: Server): boolean;
  /** Names a NetworkPolicy that keeps the proxy from the server. */
  blockedBy(server: Server): string | undefined;
  certificateOf(host: string | undefined): CertificateView | undefined;
}

/** Served is one backend of a route. Its `service` is written as `NAME:PORT`. */
interface Served {
  service: string;
  servers: Server[];
}

export function routeViews(plan: RoutePlan, facts: RouteFacts): RouteView[] {
  return plan.routes.map((route) => {
    const served = route.backends
      .flatMap((key) => plan.backends[key] ?? [])
      .map((backend): Served => {
        const { service } = backend;
        const name = service.namespace === route.owner.namespace ? service.name : fullName(service);
        return { service: `${name}:${backend.port}`, servers: facts.serversOf(backend) };
      });
    const policy = served.flatMap(({ servers }) => servers.map(facts.blockedBy)).find(Boolean);
    const backends = served.map(({ service, servers }) => {
      const ready = servers.filter((server) => server.ready).length;
      return { service, ready, notReady: servers.length - ready };
    });
    const verdict = verdictOn({ ...route, problem: route.problem ?? (policy && blockedBy(policy)) }, served, facts);
    const certificate = route.secure && verdict.state !== "NotServed" ? facts.certificateOf(route.host) : undefined;
    return { owner: route.owner, app: route.app, url: urlOf(route, facts.settings), backends, certificate, ...verdict };
  });
}

export function urlOf({ secure, host = "*", path }: PlannedRoute, { httpPort, httpsPort }: FrontDoorSettings): string {
  const [scheme, port, usual] = secure ? ["https", httpsPort, 443] : ["http", httpPort, 80];
  return `${scheme}://${host}${port === usual ? "" : `:${port}`}${path}`;
}

function blockedBy(policy: string): string {
  const wayOut = "Allow the pods of kube-system that have the label app.kubernetes.io/name: traefik";
  return `NetworkPolicy ${policy} keeps the front door from its pods. ${wayOut}`;
}

function verdictOn(
  { routers, problem }: PlannedRoute,
  served: Served[],
  { whyOff, proxyProblems, dropped, isClosed }: RouteFacts,
): Pick<RouteView, "state" | "problems"> {
  if (routers.length === 0) return { state: "NotServed", problems: problem ? [problem] : [] };
  if (whyOff) return { state: "NotServed", problems: [whyOff] };
  const refusal = routers.map((router) => dropped[router]).find(Boolean);
  const own = problem ?? (refusal && `the proxy refuses the route: ${refusal}`);
  const problems = [...(own ? [own] : []), ...proxyProblems];
  if (problems.length > 0) return { state: "Failed", problems };
  const ready = served.map(({ service, servers }) => ({ service, servers: servers.filter((one) => one.ready) }));
  const idle = ready.flatMap(({ service, servers }) =>
    servers.length > 0 ? [] : `Service ${service} has no ready pod`,
  );
  if (idle.length > 0) return { state: "NoReadyPods", problems: idle };
  const closed = ready.filter(({ servers }) => servers.every(isClosed)).map(nothingListens);
  return { state: closed.length > 0 ? "NotListening" : "Ready", problems: closed };
}

function nothingListens({ service, servers }: Served): string {
  const wayOut = "Check its targetPort, and that the program listens on more than 127.0.0.1";
  return `Service ${service} leads to port ${servers[0]?.port}, on which no ready pod listens. ${wayOut}`;
}
