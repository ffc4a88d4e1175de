import { expect, test } from "bun:test";
import { appProblems, healthOf } from "../../../cli/status/app-health";
import { closedPorts } from "../../../core/ingress/closed-ports";
import { routeViews } from "../../../core/ingress/views";
import { DEFAULT_FRONT_DOOR_SETTINGS } from "../../../core/model/route";
import { idle, pod } from "../../support/pods";
import { ingress } from "../../support/route-objects";
import { plan } from "./routes-support";

/** Returns the route to ready pods on port 8080. Each pod is given as the ports that it listens on. */
function routeTo(pods: (number[] | undefined)[], spec = {}) {
  const servers = pods.map((_, uid) => ({ ready: true, port: 8080, pod: pod("web", spec), network: { uid } }));
  const [route] = routeViews(plan([ingress("shop", [["x.test", "/", "a"]])]), {
    settings: DEFAULT_FRONT_DOOR_SETTINGS,
    proxyProblems: [],
    dropped: {},
    serversOf: () => servers,
    isClosed: closedPorts(({ uid }) => pods[uid]),
    blockedBy: () => undefined,
    certificateOf: () => undefined,
  });
  return route;
}

const firewall = { containers: [idle("main", { securityContext: { capabilities: { add: ["NET_ADMIN"] } } })] };

test.each([
  [[[80], []], {}, "NotListening"],
  [[[80], [8080]], {}, "Ready"],
  [[[80], undefined], {}, "Ready"],
  [[[80]], firewall, "Ready"],
  [[[80]], { hostNetwork: true }, "Ready"],
  [[], {}, "NoReadyPods"],
])("a route to pods that listen on %j, with %j, is %s", (pods, spec, state) => {
  expect(routeTo(pods, spec).state).toBe(state);
});

test.each([
  [[], { condition: "Available", replicas: 2 }, "Degraded"],
  [[], { condition: "Available", replicas: 0 }, "Healthy"],
  [[], { condition: "Progressing", replicas: 2 }, "Progressing"],
  [[[80]], { condition: "Available", replicas: 2 }, "Degraded"],
])("an app whose route leads to %j, with the workload %j, is %s", (pods, status, health) => {
  const members = [
    { object: { kind: "Ingress", name: "shop" }, pods: [], routes: [routeTo(pods)] },
    { object: { kind: "Deployment", name: "web" }, pods: [], routes: [], workload: { ...status, pods: [] } },
  ];
  expect(healthOf(appProblems({ name: "shop" }, members, true))).toBe(health);
});
