import "../../core/control/plan-policies";
import "../../core/network-policy/enforcer";
import { expect, test } from "bun:test";
import { closeSync, futimesSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { parseSubnet } from "../../core/lib/ipv4";
import { EMPTY_IMAGE } from "../../core/model/image-reference";
import { DEFAULT_POLICY } from "../../core/model/policy";
import { FakePolicyFirewall } from "../support/fake-policy-firewall";
import { networkPolicy } from "../support/network-policies";
import "../../core/services/proxier";
import { FakeDataplane } from "../support/fake-dataplane";
import { idle, pod } from "../support/pods";
import { service } from "../support/services";
import { replicated } from "../support/workloads";
import { World } from "../support/world";

/** While `machine.listens` is false, the server's port is closed. */
async function startResolving({ policy = {}, options = {} } = {}) {
  const world = new World({ ...DEFAULT_POLICY, ...policy });
  const kernel = new FakeDataplane(world.runtime);
  const machine = {
    listens: true,
    build: "1",
    executable: process.execPath,
    upstreams: ["192.0.2.53"],
    addresses: ["192.0.2.1"],
  };
  world.runtime.images.add(EMPTY_IMAGE);
  world.runtime.onDial(() => {
    if (machine.listens) return new PassThrough();
    throw Object.assign(new Error("connect ECONNREFUSED"), { code: "ECONNREFUSED" });
  });
  const optionsOf = (whyNamesOnly?: string) => ({
    ...options,
    proxy: kernel.proxy(whyNamesOnly),
    nameServer: {
      isPossible: () => whyNamesOnly === undefined,
      stateDir: world.stateDir,
      program: () => ({
        executable: machine.executable,
        args: [],
        libraryFolders: [],
        sourceFolders: [],
        build: machine.build,
      }),
      upstreams: () => machine.upstreams,
      network: () => ({ addresses: machine.addresses, routes: [parseSubnet("0.0.0.0/0"), parseSubnet("10.0.0.0/8")] }),
    },
  });
  await world.start(optionsOf());
  const server = () => world.find("kube-dns-0", "dns");
  const resolverPath = (name) =>
    world.find(name).config.mounts.find(({ containerPath }) => containerPath === "/etc/resolv.conf")?.hostPath;
  return Object.assign(world, {
    kernel,
    machine,
    server,
    resolverPath,
    startAgain: (whyNamesOnly?: string) => world.restart(optionsOf(whyNamesOnly)),
    /** This is undefined for a container that has the engine's resolv.conf. */
    nameServerOf: (name) =>
      resolverPath(name) && /nameserver (\S+)/.exec(readFileSync(resolverPath(name), "utf8"))?.[1],
    route: () => kernel.table?.services.find(({ name }) => name === "kube-system/kube-dns"),
    zone: () =>
      JSON.parse(
        readFileSync(join(world.stateDir, "pods", server().identity.podUid, "volumes/podwright/zone.json"), "utf8"),
      ),
  });
}

const member = (name) => pod(name, {}, { labels: { app: "peers" } });

test("the first Service brings the server, which new containers get and which restarts no pod", async () => {
  await using world = await startResolving();
  await world.sync(pod("early"));
  expect(await world.names()).toEqual(["early"]);
  const { id } = world.find("early");

  const others = [pod("own", { dnsPolicy: "Default" }), pod("on-host", { hostNetwork: true })];
  const { notes } = await world.sync([service("web"), pod("late"), ...others]);
  await world.advance(2 * MINUTE);
  expect(notes).toEqual([]);
  expect(["late", "early", "own", "on-host"].map(world.nameServerOf)).toEqual([
    world.route().address,
    undefined,
    undefined,
    undefined,
  ]);
  expect(world.find("early").id).toEqual(id);
  expect(await world.agent.view.stale()).toEqual([]);

  await world.exit("early", "main", 1);
  expect(world.nameServerOf("early")).toBe(world.route().address);
});

test("a pod that an earlier version started is left as it is, and sync says so", async () => {
  await using world = await startResolving();
  await world.restart();
  await world.sync(pod("old"));
  await world.startAgain();
  const { notes } = await world.sync(service("web"));
  expect(notes).toEqual([expect.stringMatching(/once you restart them: default\/old$/)]);
});

test("a container waits until the server is in the rules, and a deleted pod waits no longer", async () => {
  await using world = await startResolving();
  world.machine.listens = false;
  await world.sync([service("web"), pod("client"), pod("brief")]);
  await world.advance(5 * SECOND);
  await world.delete(pod("brief"));
  await world.advance(3 * SECOND);
  expect([await world.names(), world.running()]).toEqual([["client", "kube-dns-0"], ["dns"]]);
  world.machine.listens = true;
  await world.advance(SECOND);
  expect(world.route().ports.map(({ backends }) => backends.length)).toEqual([1, 1]);
  expect(world.nameServerOf("client")).toBe(world.route().address);
});

test.each([
  ["never opens its port", { listens: false }, 65 * SECOND],
  ["lacks its executable", { executable: "/nowhere/podwright" }, 0],
])("pods start without a server that %s", async (_case, fault, ms) => {
  await using world = await startResolving();
  Object.assign(world.machine, fault);
  await world.sync([service("web"), pod("client")]);
  await world.advance(ms);
  expect([world.running().includes("main"), world.nameServerOf("client")]).toEqual([true, undefined]);
  expect(world.log).toContainEqual(expect.stringContaining("the name server is down"));
});

test("after a reboot, containers wait for the server again", async () => {
  await using world = await startResolving();
  await world.sync([service("web"), pod("client")]);
  world.crash();
  for (const { id } of world.runtime.running()) world.runtime.exit(id, 255);
  world.machine.listens = false;
  await world.startAgain();
  await world.advance(15 * SECOND);
  expect(world.running()).toEqual(["dns"]);
  world.machine.listens = true;
  await world.advance(SECOND);
  expect(world.running().sort()).toEqual(["dns", "main"]);
});

test("the zone follows Services, pods and the machine's addresses", async () => {
  await using world = await startResolving();
  const addresses = () =>
    world.zone().records.flatMap(({ name, type, data }) => (name.startsWith("peers.") && type === "A" ? data : []));
  await world.sync([service("peers", { clusterIP: "None" }), member("a")]);
  expect(addresses()).toEqual([(await world.status("a")).podIP]);
  await world.sync(member("b"));
  await world.delete(member("a"));
  expect(addresses()).toEqual([(await world.status("b")).podIP]);
  expect(world.zone().ranges).toHaveLength(2);

  world.machine.addresses = ["192.0.2.2"];
  await world.advance(5 * SECOND);
  expect(world.zone().clients).toEqual(["192.0.2.2", world.zone().ranges[1]]);
});

test.each([
  ["a new build", { build: "2" }, true],
  ["new name servers of the machine", { upstreams: ["192.0.2.54"] }, false],
])("%s replaces the server, and one always serves", async (_case, change, restarts) => {
  await using world = await startResolving();
  await world.sync([service("web"), pod("client")]);
  const [server, client] = [world.server().id, world.find("client").id];
  await world.startAgain();
  await world.advance(MINUTE);
  expect(world.server().id).toEqual(server);

  const served = new Set();
  world.kernel.delay = async () => served.add(world.route().ports[0].backends.length);
  Object.assign(world.machine, change);
  if (restarts) await world.startAgain();
  await world.advance(MINUTE);
  expect(world.server().id).not.toEqual(server);
  expect([served, world.find("client").id]).toEqual([new Set([1, 2]), client]);
});

test.each([true, false])("the server outlasts the last Service while pods use it (agent: %p)", async (agentRunning) => {
  await using world = await startResolving({ options: { agentRunning } });
  const client = replicated("Deployment", "client");
  await world.sync([service("web"), client]);
  const { address } = world.route();
  expect((await world.delete(service("web"))).system).toBeUndefined();
  await world.startAgain();
  await world.sync(pod("later"));
  await world.advance(MINUTE);
  expect([world.nameServerOf("client-0"), world.route().address, world.nameServerOf("later")]).toEqual([
    address,
    address,
    undefined,
  ]);

  expect((await world.delete(client)).system).toMatchObject([{ name: "kube-dns-0", action: "delete" }]);
  await world.advance(10 * SECOND);
  expect([await world.names(), world.kernel.table]).toEqual([["later"], undefined]);
});

test("when the server has to go, the file that running containers have stops naming it until it is back", async () => {
  await using world = await startResolving();
  await world.sync([service("web"), pod("client")]);
  const { address } = world.route();
  const mounted = openSync(world.resolverPath("client"), "r");
  // The file must be older than the container, which started by the fake clock.
  futimesSync(mounted, 1000, 1000);
  const seen = () => readFileSync(`/dev/fd/${mounted}`, "utf8");
  await world.startAgain("--proxy-mode is none");
  await world.advance(10 * SECOND);
  const text = seen();
  expect(text).not.toContain(address);
  expect([text, await world.names()]).toEqual([readFileSync(world.resolverPath("client"), "utf8"), ["client"]]);

  await world.startAgain();
  await world.advance(10 * SECOND);
  expect(seen()).toContain(`nameserver ${world.route().address}`);
  closeSync(mounted);
});

test("the server takes no room on a full node", async () => {
  await using world = await startResolving({ policy: { maxPods: 2 } });
  const large = pod("a", { containers: [idle("main", { resources: { requests: { cpu: "4" } } })] });
  await world.sync([large, pod("b")]);
  await world.sync(service("web"));
  await world.delete(pod("b"));
  await world.advance(5 * SECOND);
  expect((await world.sync(pod("c"), { dryRun: true })).warnings).toEqual([]);
  await world.sync(pod("c"));
  expect(world.running().sort()).toEqual(["dns", "main", "main"]);
});

test("pods do not get a kube-dns of the user's own", async () => {
  await using world = await startResolving();
  await world.sync([
    { ...service("kube-dns"), metadata: { namespace: "kube-system", name: "kube-dns" } },
    pod("client"),
  ]);
  expect([await world.names(), world.nameServerOf("client")]).toEqual([["client"], undefined]);
});

test("a policy that allows look-ups only at the server gets one with no Service, and sync names the pods that lack it", async () => {
  const firewall = new FakePolicyFirewall({ running: () => world.runtime.running() });
  await using world = await startResolving({ options: { policyHost: firewall.host() } });
  await world.restart();
  await world.sync(pod("old"));
  await world.startAgain();
  await world.sync(pod("recent"));
  const toServer = { to: [{ namespaceSelector: {}, podSelector: { matchLabels: { "k8s-app": "kube-dns" } } }] };
  const { warnings } = await world.sync([networkPolicy("dns", { egress: [toServer] }), pod("new")]);
  expect(warnings).toContainEqual(expect.stringContaining("started without it: default/old. Restart them"));
  await world.advance(5 * SECOND);
  const address = (await world.agent.view.snapshot()).services[0]?.clusterIP;
  expect([world.nameServerOf("new"), world.nameServerOf("old")]).toEqual([address ?? "an address", undefined]);
});
