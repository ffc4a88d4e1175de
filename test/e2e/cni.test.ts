import { afterAll, expect, setDefaultTimeout } from "bun:test";
import { freePort } from "../../scripts/lab/control-plane";
import { attempt, isRoot, run } from "../../scripts/tool";
import { cniNetwork } from "../support/cni-network";
import { docker } from "../support/engine";
import { eventually, eventuallyPasses } from "../support/eventually";
import { engineContainer, inside, readyPod } from "../support/inside";
import { rootTest } from "../support/needs";
import { type ShownPod, testNode } from "../support/node";
import { pod, webServer } from "../support/pods";
import type { TestProcess } from "../support/process";

setDefaultTimeout(60_000);

const BRIDGE = "podwright-test";
const GATEWAY = "10.231.0.1";
const IN_SUBNET = /^10\.231\.0\.\d+$/;
// Docker has the machine drop what it would forward, even within a bridge.
const FORWARDING = ["FORWARD", "-i", BRIDGE, "-o", BRIDGE, "-j", "ACCEPT"];

// Each test goes on from where the last one left the node.
const node = testNode();
const network = cniNetwork(node.dir, { bridge: BRIDGE, subnet: "10.231.0.0/24" });
const hostPort = freePort();
let agent: TestProcess;

const readinessProbe = { httpGet: { port: 8080 }, initialDelaySeconds: 0, periodSeconds: 1 };
const web = pod("web", {
  containers: [webServer("main", 8080, { readinessProbe, ports: [{ containerPort: 8080, hostPort }] })],
});

const addressOf = ({ status }: ShownPod) => status.podIP ?? "";
const fetchText = async (host: string, port: number | string) =>
  (await fetch(`http://${host}:${port}/`, { signal: AbortSignal.timeout(2000) })).text();
const portRules = async () =>
  (await run("iptables", "--wait", "-t", "nat", "-S")).split("\n").filter((rule) => rule.includes(` ${hostPort} `));

afterAll(async () => {
  await node.dispose();
  if (!isRoot()) return;
  await attempt("iptables", "--wait", "--delete", ...FORWARDING);
  await attempt("ip", "link", "delete", BRIDGE);
});

rootTest("with no configuration the node is not ready, and only pods on the host's network start", async () => {
  await run("iptables", "--wait", "--insert", ...FORWARDING);
  expect((await node.cli(["sync", node.write("old.yaml", pod("old"))])).code).toBe(0);
  node.write("host.yaml", pod("host", { hostNetwork: true }));
  node.write("web.yaml", web);
  node.write("client.yaml", pod("client"));
  agent = await node.startAgent(network.flags);

  await readyPod(node, "host");
  await node.waitForPod("web", ({ status }) => JSON.stringify(status).includes("has no CNI configuration yet"));
  const { conditions } = JSON.parse((await node.cli(["status", "--node", "-o", "json"])).stdout);
  expect(conditions).toContainEqual(
    expect.objectContaining({ type: "Ready", status: "False", message: expect.stringContaining("CNI configuration") }),
  );
});

rootTest("pods get addresses and name files, and are reached by each other, a probe and a hostPort", async () => {
  network.configure();
  const [server, client] = await Promise.all([readyPod(node, "web"), readyPod(node, "client")]);
  expect(addressOf(server)).toMatch(IN_SUBNET);
  expect(network.leased()).toEqual([addressOf(server), addressOf(client)].sort());
  expect(await inside(client, `wget -qO- http://${addressOf(server)}:8080/`)).toBe("hello");
  expect(await inside(server, "wget -qO- http://127.0.0.1:8080/")).toBe("hello");
  expect(await fetchText(GATEWAY, hostPort)).toBe("hello\n");
  expect(await inside(client, "grep -w $(hostname) /etc/hosts")).toBe(`${addressOf(client)}\tclient`);
  const { Mounts } = await engineContainer(client).inspect();
  const resolver = Mounts.find(({ Destination }) => Destination === "/etc/resolv.conf")?.Source ?? "";
  expect(await inside(client, "cat /etc/resolv.conf")).toBe((await Bun.file(resolver).text()).trimEnd());

  const old = await node.pod("old");
  expect(addressOf(old)).not.toMatch(IN_SUBNET);
  expect(old.status.containerStatuses).toMatchObject([{ ready: true, restartCount: 0 }]);
});

rootTest("usage is reported, though the engine has none", async () => {
  const { pods } = (await (await node.request("/stats/summary")).json()) as { pods: { podRef: { name: string } }[] };
  const positive = expect.toSatisfy((amount: number) => amount > 0);
  expect(pods.find(({ podRef }) => podRef.name === "web")).toMatchObject({
    containers: [{ memory: { workingSetBytes: positive }, cpu: { usageCoreNanoSeconds: positive } }],
    network: { name: "eth0", rxBytes: positive },
  });
});

rootTest("with no agent, status, probe, port-forward and sync use the same network", async () => {
  const before = await node.pod("web");
  await agent.stop("SIGKILL");
  expect((await node.pod("web")).status).toMatchObject({ phase: "Running", podIP: addressOf(before) });
  expect(await node.cli(["probe", "web"])).toMatchObject({ code: 0 });
  const forward = node.spawn(["port-forward", "web", ":8080"]);
  const [, port = ""] = await forward.waitFor(/127\.0\.0\.1:(\d+)/);
  expect(await fetchText("127.0.0.1", port)).toBe("hello\n");
  await forward.stop();

  expect(await node.cli(["sync", node.write("late.yaml", pod("late"))])).toMatchObject({ code: 0 });
  expect(network.leased()).toContain(addressOf(await node.pod("late")));
});

rootTest("an address and its port rules are released after a crash and a docker rm", async () => {
  const kept = await Promise.all([node.pod("client"), node.pod("late")]);
  expect(await portRules()).not.toEqual([]);
  const doomed = (await node.containers()).filter(({ Labels }) => Labels["io.podwright.pod.name"] === "web");
  await Promise.all(doomed.map(({ Id }) => docker.getContainer(Id).remove({ force: true })));
  node.remove("web.yaml");

  agent = await node.startAgent(network.flags);
  await eventuallyPasses(() => expect(network.leased()).toEqual(kept.map(addressOf).sort()));
  expect(await portRules()).toEqual([]);
});

rootTest("a pod whose sandbox is killed gets a new address, and its hostPort follows", async () => {
  node.write("web.yaml", web);
  const before = addressOf(await readyPod(node, "web"));
  const sandbox = (await node.containers()).find(({ Names }) => Names[0]?.includes("_web_POD_"));
  await docker.getContainer(sandbox?.Id ?? "").kill();
  await node.waitForPod("web", (after) => addressOf(after) !== before);
  await eventually(async () => (await fetchText(GATEWAY, hostPort)) === "hello\n");
  expect(network.leased()).not.toContain(before);
});

rootTest("back on the bridge, the plugins' pods keep running and are released when deleted", async () => {
  const before = await node.pod("client");
  await agent.stop();
  node.write("new.yaml", pod("new"));
  agent = await node.startAgent();
  expect(addressOf(await readyPod(node, "new"))).not.toMatch(IN_SUBNET);
  expect((await node.pod("client")).status).toEqual(before.status);

  for (const name of ["web", "client", "late"]) node.remove(`${name}.yaml`);
  await eventuallyPasses(() => expect(network.leased()).toEqual([]), { context: () => agent.log() });
  expect(await portRules()).toEqual([]);
});
