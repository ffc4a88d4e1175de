import { expect, test } from "bun:test";
import { hasPassed, parseTarget } from "../../../cli/probe/reach";
import { PolicySet } from "../../../core/network-policy/policy-set";
import { destinationsOf } from "../../../core/view/destinations";
import { namesToTry } from "../../../core/view/look-up";
import { app, networkPolicy } from "../../support/network-policies";

test.each([
  ["db.shop:5432", { host: "db.shop", port: 5432, protocol: "TCP" }],
  ["10.0.0.1:53/udp", { host: "10.0.0.1", port: 53, protocol: "UDP" }],
  ["[fd00::1]:80", { host: "fd00::1", port: 80, protocol: "TCP" }],
])("--to %s", (text, target) => {
  expect(parseTarget(text)).toEqual(target);
});

test.each(["db", "db:0", "db:65536", "http://db:80", "[db]:80", "a..b:80"])("--to %s is refused", (text) => {
  expect(() => parseTarget(text)).toThrow("such as db:5432");
});

test.each([
  ["db", ["db.a", "db.b", "db"]],
  ["db.x.y", ["db.x.y", "db.x.y.a", "db.x.y.b"]],
  ["db.", ["db."]],
])("the name %s is tried in the order of the C library", (name, names) => {
  expect(namesToTry("search a b\noptions ndots:2", name)).toEqual(names);
});

const view = (name, podIP, ports = [], hostNetwork = false) => ({
  source: { kind: "sync" },
  sandbox: {},
  pod: {
    metadata: { namespace: "default", name, uid: name, labels: { app: name } },
    spec: { hostNetwork, containers: [{ ports }] },
    status: { podIP },
  },
});
const NODE = "192.0.2.1";
const [web, host] = [view("web", "10.1.0.2"), view("host", NODE, [], true)];
const db = view("db", "10.1.0.3", [{ name: "sql", containerPort: 5432, hostPort: 15432 }]);
const node = {
  pods: [web, db, host],
  nodeAddresses: [NODE, "127.0.0.1"],
  policies: new PolicySet({ policies: [networkPolicy("db", { podSelector: app("db") })], namespaces: new Map() }),
  services: [
    {
      namespace: "default",
      name: "db",
      clusterIP: "10.96.0.5",
      portMappings: [{ port: 80, protocol: "TCP", targetPort: "sql" }],
      openPorts: [{ port: 30080, protocol: "TCP", servicePort: 80 }],
      ready: [{ ip: "10.1.0.3", pod: "db" }],
    },
  ],
};

test.each([
  ["a Service's address", web, "10.96.0.5", 80, "default/db 5432", false],
  ["a node port", web, NODE, 30080, "default/db 5432", false],
  ["a hostPort", web, NODE, 15432, "default/db 5432", false],
  ["its own localhost", web, "127.0.0.1", 30080, "default/web 30080", true],
  ["its own Service", db, "10.96.0.5", 80, "default/db 5432", true],
  ["a node port, from the host's network", host, "127.0.0.1", 30080, "default/db 5432", true],
  ["another host", web, "198.51.100.1", 30080, "undefined 30080", true],
])("a connection to %s", (_, source, address, port, end, passes) => {
  const report = destinationsOf(node, source, { address, port, protocol: "TCP" });
  expect(report.destinations.map((one) => `${one.pod} ${one.port}`)).toEqual([end]);
  expect(hasPassed(report)).toBe(passes);
});
