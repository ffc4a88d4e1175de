import { expect, spyOn, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { SECOND, sleep } from "../../core/lib/clock";
import { SANDBOX_NAME } from "../../core/model/container-config";
import "../../core/services/proxier";
import { FakeDataplane } from "../support/fake-dataplane";
import { idle, pod } from "../support/pods";
import { endpointSlice, service } from "../support/services";
import { World } from "../support/world";

async function startServing() {
  const world = new World();
  const kernel = new FakeDataplane(world.runtime);
  await world.start({ proxy: kernel.proxy() });
  const shown = async (name = "web") => (await world.agent.view.snapshot()).services.find((one) => one.name === name);
  const hosts = async (name) =>
    readFileSync(join(world.stateDir, "pods", (await world.view(name)).pod.metadata.uid, "hosts"), "utf8");
  const ipOf = async (name) => (await world.status(name)).podIP ?? "";
  return Object.assign(world, { kernel, shown, hosts, ipOf });
}

const backend = (name, spec = {}) => pod(name, spec, { labels: { app: "web" } });
const withHook = { containers: [idle("main", { lifecycle: { preStop: { exec: { command: ["true"] } } } })] };
const balancer = service("web", { type: "LoadBalancer" });
const publishing = (name) =>
  backend(name, { containers: [idle("main", { ports: [{ containerPort: 8080, hostPort: 80 }] })] });

test("a node asks nothing of the kernel before its first Service with an address, or after its last", async () => {
  await using world = await startServing();
  await world.sync([backend("a"), service("peers", { clusterIP: "None" })]);
  await world.advance(60 * SECOND);
  expect(world.kernel.calls).toBe(0);
  await world.sync(service("web"));
  expect(world.kernel.backends("web")).toEqual([await world.ipOf("a")]);
  await world.delete(service("web"));
  expect(world.kernel.table).toBeUndefined();
  const { calls } = world.kernel;
  await world.sync(backend("b"));
  await world.delete(backend("a"));
  await world.advance(60 * SECOND);
  expect(world.kernel.calls).toBe(calls);
});

test("an address and a node port outlive edits and restarts, and a time as a name only", async () => {
  await using world = await startServing();
  await world.sync([service("web", { type: "NodePort" }), backend("a"), pod("client")]);
  const { clusterIP, portMappings } = (await world.shown()) ?? {};
  await world.sync(service("web", { type: "LoadBalancer", ports: [{ port: 81 }] }));
  await world.restart({ proxy: world.kernel.proxy("--proxy-mode is none") });
  expect(world.kernel.table).toBeUndefined();
  expect(await world.hosts("client")).toContain(`${await world.ipOf("a")}\tweb.default`);
  expect((await world.sync(service("other"))).notes).toEqual([expect.stringContaining("--proxy-mode is none, so")]);

  await world.restart({ proxy: world.kernel.proxy() });
  expect(await world.shown()).toMatchObject({ clusterIP, portMappings: [{ nodePort: portMappings?.[0]?.nodePort }] });
  expect(await world.hosts("client")).toContain(`${clusterIP}\tweb.default`);
  expect(await world.hosts("client")).not.toContain(await world.ipOf("a"));
});

test("names keep leading to the pods while the first rules cannot be written", async () => {
  await using world = await startServing();
  world.kernel.failure = "no such match";
  await world.sync([service("web"), backend("a"), pod("client")]);
  expect((await world.shown())?.namesOnly).toBe("no such match");
  expect(await world.hosts("client")).toContain(`${await world.ipOf("a")}\tweb.default`);
  world.kernel.failure = undefined;
  await world.advance(5 * SECOND);
  const address = (await world.shown())?.clusterIP;

  // Later failures leave the addresses, whose rules are there.
  world.kernel.failure = "the table is locked";
  await world.sync(backend("b"));
  expect((await world.shown())?.problems).toEqual(["the table is locked"]);
  expect(await world.hosts("client")).toContain(`${address}\tweb.default`);
  world.kernel.failure = undefined;
  await world.advance(5 * SECOND);
  expect(world.kernel.backends("web")).toHaveLength(2);
  expect((await world.shown())?.problems).toEqual([]);
});

test("a stopping pod's hook waits for the rules, and then for its last connection", async () => {
  await using world = await startServing();
  await world.sync([service("web"), backend("a", withHook)]);
  const ip = await world.ipOf("a");
  world.kernel.connected.set(ip, {});
  world.kernel.delay = () => sleep(world.clock, 300);
  const deleted = world.delete(backend("a"));
  await world.advance(299);
  expect(world.kernel.backends("web")).toEqual([ip]);
  await world.advance(700);
  await deleted;
  expect(world.kernel.backends("web")).toEqual([]);
  expect([world.count("runCommand"), world.count("signal")]).toEqual([0, 0]);
  world.kernel.connected.clear();
  await world.advance(50);
  expect([world.count("runCommand"), world.count("signal")]).toEqual([1, 1]);
});

const UNANSWERED = { sentMsAgo: Number.POSITIVE_INFINITY, receivedMsAgo: 100 };

test.each([
  ["an idle connection", 30, 2000, {}],
  ["an idle connection", 1, 500, {}],
  ["a request in flight", 30, 15_000, UNANSWERED],
])("%s, with a grace period of %d s, gets %d ms, also from the next agent", async (_, grace, ms, connection) => {
  await using world = await startServing();
  await world.sync([service("web"), backend("a")]);
  world.kernel.connected.set(await world.ipOf("a"), connection);
  await world.delete(backend("a"), grace);
  await world.restart({ proxy: world.kernel.proxy() });
  await world.advance(ms - 1);
  expect(world.count("signal")).toBe(0);
  await world.advance(1);
  expect(world.count("signal")).toBe(1);
});

test("a second deletion shortens the wait for a request", async () => {
  await using world = await startServing();
  await world.sync([service("web"), backend("a")]);
  world.kernel.connected.set(await world.ipOf("a"), UNANSWERED);
  await world.delete(backend("a"));
  await world.advance(5 * SECOND);
  expect(world.count("signal")).toBe(0);
  await world.delete(backend("a"), 1);
  await world.advance(50);
  expect(world.count("signal")).toBe(1);
});

test.each([
  ["until its reply has arrived", 10 * SECOND, true],
  ["no longer than its grace period", 30 * SECOND, false],
])("a pod whose containers have ended keeps its network and its name %s", async (_, ms, arrives) => {
  await using world = await startServing();
  await world.sync([service("web"), backend("a")]);
  world.kernel.connected.set(await world.ipOf("a"), { isServed: false, isSending: true });
  await world.sync(backend("a", { containers: [idle("v2")] }));
  await world.advance(ms - 100);
  expect(world.runtime.running().map(({ identity }) => identity.container)).toEqual([SANDBOX_NAME]);
  if (arrives) world.kernel.connected.clear();
  await world.advance(200);
  expect(world.running()).toContain("v2");
});

test("the rules are checked as soon as the engine is back", async () => {
  await using world = await startServing();
  await world.sync([service("web"), backend("a")]);
  world.runtime.setAway(true);
  await world.advance(6 * SECOND);
  const survey = spyOn(world.kernel, "survey");
  // The next regular check is 5 s after this one.
  while (survey.mock.calls.length === 0) await world.advance(100);
  world.runtime.setAway(false);
  await world.advance(4 * SECOND);
  expect(survey).toHaveBeenCalledTimes(2);
});

test("a finished pod keeps its address until it is out of the rules", async () => {
  await using world = await startServing();
  await world.sync([service("web"), backend("a", { restartPolicy: "Never" })]);
  world.kernel.delay = () => sleep(world.clock, 300);
  await world.exit("a", "main", 0);
  expect(world.runtime.running()).toHaveLength(1);
  await world.advance(SECOND);
  expect([world.kernel.backends("web"), world.runtime.running()]).toEqual([[], []]);
});

test("a sync with no agent takes out a pod that died unseen, whose record still says ready", async () => {
  await using world = await startServing();
  await world.sync([service("web"), backend("a")]);
  world.crash();
  for (const name of ["main", SANDBOX_NAME]) world.runtime.exit(world.find("a", name).id, 137);
  await world.start({ agentRunning: false, proxy: world.kernel.proxy() });
  expect(world.kernel.backends("web")).toEqual([]);
});

test("a hostPort and a Service never take each other's port, and an edit can hand it over", async () => {
  await using world = await startServing();
  await world.sync(publishing("a"));
  await expect(world.sync(balancer)).rejects.toThrow("port 80/TCP is taken by the hostPort of pod default/a");
  await world.sync([balancer, backend("a")]);
  await world.advance(SECOND);
  expect((await world.shown())?.openPorts).toContainEqual({ port: 80, protocol: "TCP", servicePort: 80 });
  await world.sync(publishing("b"));
  expect((await world.status("b")).message).toBe("the host port 80/TCP is taken by Service default/web");
});

test("an edit that asks for a Service's port leaves the old version running, until the Service goes", async () => {
  await using world = await startServing();
  await world.sync([balancer, backend("a")]);
  const { id } = world.find("a");
  await world.sync(publishing("a"));
  await world.advance(60 * SECOND);
  expect(world.runtime.running().map((one) => one.id)).toContainEqual(id);
  expect((await world.view("a")).successor?.pod.status.reason).toBe("NodePorts");
  await world.delete(balancer);
  await world.advance(3 * SECOND);
  expect((await world.view("a")).pod.spec.containers[0].ports).toHaveLength(1);
});

test("an edit takes a port at once from a Service that gives it up in the same sync", async () => {
  await using world = await startServing();
  await world.sync([balancer, backend("a")]);
  await world.sync([service("web"), publishing("a")]);
  await world.advance(3 * SECOND);
  expect((await world.view("a")).pod).toMatchObject({
    spec: { containers: [{ ports: [{ hostPort: 80 }] }] },
    status: { phase: "Running" },
  });
});

test("a workload's hostPort counts before it has a pod", async () => {
  await using world = await startServing();
  const {
    metadata: { labels },
    spec,
  } = publishing("a");
  const template = { metadata: { labels }, spec };
  const deployment = {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "a" },
    spec: { selector: { matchLabels: labels }, template },
  };
  await expect(world.sync([balancer, deployment])).rejects.toThrow(
    "80/TCP is taken by the hostPort of pod default/a-0",
  );
  await world.write("both.yaml", [balancer, deployment]);
  expect((await world.status("a-0")).phase).toBe("Running");
  expect((await world.shown())?.problems).toEqual([expect.stringContaining("80/TCP is taken by the hostPort")]);
});

test("a port goes to a process that opens it, and comes back when that ends", async () => {
  await using world = await startServing();
  await world.sync(balancer);
  const isOpen = () => world.kernel.table?.services[0]?.open.some(({ port }) => port === 80);
  world.kernel.machine.listeners = [{ port: 80, protocol: "TCP", holder: "a process" }];
  await world.advance(5 * SECOND);
  expect(isOpen()).toBe(false);
  // A problem that it had already does not refuse the sync.
  expect((await world.sync(balancer)).notes).toEqual([expect.stringContaining("80/TCP is taken by a process")]);
  world.kernel.machine.listeners = [];
  await world.advance(5 * SECOND);
  expect(isOpen()).toBe(true);
});

test("a Service with no selector follows its EndpointSlices and Endpoints", async () => {
  await using world = await startServing();
  const ports = [
    { name: "sql", port: 5432 },
    { name: "stats", port: 53, protocol: "UDP" },
  ];
  const slice = endpointSlice("db", ["192.0.2.7"], { ports: [{ name: "sql", port: 6000 }] });
  const subsets = [{ addresses: [{ ip: "192.0.2.8" }], notReadyAddresses: [{ ip: "192.0.2.9" }], ports }];
  const endpoints = { apiVersion: "v1", kind: "Endpoints", metadata: { name: "db" }, subsets };
  const targets = () =>
    world.kernel.table?.services[0]?.ports.map(({ outside }) => outside?.map(({ ip, port }) => `${ip}:${port}`));
  await world.sync([service("db", { selector: undefined, ports }), slice, pod("client")]);
  expect(targets()).toEqual([["192.0.2.7:6000"], []]);
  await world.sync(endpoints);
  expect(targets()).toEqual([["192.0.2.7:6000", "192.0.2.8:5432"], ["192.0.2.8:53"]]);
  await world.delete(slice);
  expect(targets()).toEqual([["192.0.2.8:5432"], ["192.0.2.8:53"]]);
  expect(await world.shown("db")).toMatchObject({
    ready: [{ ip: "192.0.2.8" }],
    notReady: [{ ip: "192.0.2.9" }],
    problems: [],
  });

  await world.restart({ proxy: world.kernel.proxy("--proxy-mode is none") });
  expect(await world.hosts("client")).toContain("192.0.2.8\tdb.default");
  await world.delete(endpoints);
  expect(await world.hosts("client")).not.toContain("db.default");
});

test("a new container gets variables for its namespace's Services, and a running one is left alone", async () => {
  await using world = await startServing();
  const variables = (name) => Object.fromEntries(world.find(name).config.env);
  await world.sync(pod("early"));
  const { id } = world.find("early");
  const url = {
    containers: [idle("main", { env: [{ name: "URL", value: "$(WEB_SERVICE_HOST):$(WEB_SERVICE_PORT)" }] })],
  };
  const others = [pod("plain", { enableServiceLinks: false }), pod("far", {}, { namespace: "other" })];
  world.kernel.delay = () => sleep(world.clock, SECOND);
  const syncing = world.sync([pod("client", url), ...others, service("web"), service("peers", { clusterIP: "None" })]);
  await world.advance(70 * SECOND);
  await syncing;
  expect(variables("client").URL).toBe(`${(await world.shown())?.clusterIP}:80`);
  expect(Object.keys(variables("client")).filter((name) => !name.startsWith("WEB_"))).toEqual(["URL"]);
  expect(["early", "plain", "far"].map(variables)).toEqual([{}, {}, {}]);
  expect(world.find("early").id).toEqual(id);
  expect(await world.agent.view.stale()).toEqual([]);
});
