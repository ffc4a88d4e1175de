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
  /** Names a NetworkPolicy that keeps the proxy from the server. */
  blockedBy(server: Server): string | undefined;
  certificateOf(host: string | undefined): CertificateView | undefined;
}

export function routeViews(plan: RoutePlan, facts: RouteFacts): RouteView[] {
  return plan.routes.map((route) => {
    const served = route.backends
      .flatMap((key) => plan.backends[key] ?? [])
      .map((backend) => ({ backend, servers: facts.serversOf(backend) }));
    const policy = served.flatMap(({ servers }) => servers.map(facts.blockedBy)).find(Boolean);
    const backends = served.map(({ backend, servers }) => {
      const ready = servers.filter((server) => server.ready).length;
      const { service } = backend;
      const name = service.namespace === route.owner.namespace ? service.name : fullName(service);
      return { service: `${name}:${backend.port}`, ready, notReady: servers.length - ready };
    });
    const verdict = verdictOn({ ...route, problem: route.problem ?? (policy && blockedBy(policy)) }, backends, facts);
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
  backends: RouteView["backends"],
  { whyOff, proxyProblems, dropped }: RouteFacts,
): Pick<RouteView, "state" | "problems"> {
  if (routers.length === 0) return { state: "NotServed", problems: problem ? [problem] : [] };
  if (whyOff) return { state: "NotServed", problems: [whyOff] };
  const refusal = routers.map((router) => dropped[router]).find(Boolean);
  const own = problem ?? (refusal && `the proxy refuses the route: ${refusal}`);
  const problems = [...(own ? [own] : []), ...proxyProblems];
  if (problems.length > 0) return { state: "Failed", problems };
  const idle = backends.filter(({ ready }) => ready === 0).map(({ service }) => `Service ${service} has no ready pod`);
  return { state: idle.length > 0 ? "NoReadyPods" : "Ready", problems: idle };
}
