import { afterAll, beforeAll, expect, setDefaultTimeout } from "bun:test";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import type { ServiceView } from "../../core/model/view";
import { importDebianImage, NGINX } from "../../scripts/lab/debian-image";
import { attempt, run } from "../../scripts/tool";
import { cniNetwork } from "../support/cni-network";
import { dockerHost } from "../support/engine";
import { eventually, eventuallyPasses } from "../support/eventually";
import { inside, readyPod } from "../support/inside";
import { askTimes, startLoad } from "../support/load";
import { hasNginx, nginx, nginxPod, nginxTest } from "../support/nginx";
import { type TestNode, testNode } from "../support/node";
import { type OtherHost, otherHost } from "../support/other-host";
import { manifestText, pod } from "../support/pods";
import type { TestProcess } from "../support/process";
import { service } from "../support/services";

setDefaultTimeout(60_000);

const NODE_PORT = 30080;
const EXTERNAL_IP = "192.0.2.77";
const BRIDGE_FILTER = "/proc/sys/net/bridge/bridge-nf-call-iptables";

// Each test goes on from where the last one left the node.
const node = testNode();
const cleanUp = new AsyncDisposableStack();
let far: OtherHost;
let agent: TestProcess;
let firewallBefore: string;

const web = service("web", {
  type: "NodePort",
  externalIPs: [EXTERNAL_IP],
  ports: [
    { name: "http", port: 80, targetPort: "http", nodePort: NODE_PORT },
    { name: "dns", port: 53, targetPort: "dns", protocol: "UDP" },
  ],
});

async function shown(name: string, on: TestNode = node): Promise<ServiceView> {
  return JSON.parse((await on.cli(["status", "--services", name, "-o", "json"])).stdout).items[0];
}

const sync = (on: TestNode, objects: object[], ...flags: string[]) =>
  on.cli(["sync", "-", ...flags], { stdin: manifestText(objects) });
const answersOf = async (count: number, url: string, from?: OtherHost) =>
  (await askTimes(count, { url }, from)).answers;
const wget = async (from: string, url: string, times = 1, on = node) =>
  (await inside(await on.pod(from), `for i in $(seq ${times}); do timeout 2 wget -qO- ${url}; echo; done`)).split("\n");

/** Rules and routes, and the switch that lets localhost be led to a pod. */
async function firewall() {
  const rules = (await Promise.all(["filter", "mangle", "nat"].map((table) => run("iptables-save", "-t", table))))
    .join("")
    .split("\n")
    .filter((line) => /^(-A|:\S+ - )/.test(line));
  const localnet = readFileSync("/proc/sys/net/ipv4/conf/docker0/route_localnet", "utf8");
  const filters = await Promise.all(
    ["ingress", "egress"].map((side) => run("tc", "filter", "show", "dev", "docker0", side)),
  );
  return [...rules, ...filters, await run("ip", "route", "show", "dev", "lo"), localnet].join("\n");
}

beforeAll(async () => {
  cleanUp.use(node);
  if (!hasNginx) return;
  firewallBefore = await firewall();
  cleanUp.use(await importDebianImage(dockerHost, NGINX));
  far = cleanUp.use(await otherHost());
  node.write("client.yaml", pod("client"));
  node.write("services.yaml", [web, service("sticky", { selector: { app: "web" }, sessionAffinity: "ClientIP" })]);
  agent = await node.startAgent();
});

afterAll(() => cleanUp.disposeAsync());

nginxTest("a Service's name resolves before it has a pod, and a connection is refused at once", async () => {
  const client = await readyPod(node, "client");
  const { clusterIP, problems } = await shown("web");
  expect(problems).toEqual(["its selector app=web matches no pod in namespace default"]);
  expect(await inside(client, "timeout 2 wget -qO- web")).toContain(`(${clusterIP}): Connection refused`);
  for (const [url, from] of [
    [`http://${clusterIP}`],
    [`http://127.0.0.1:${NODE_PORT}`],
    [`http://${far.nodeAddress}:${NODE_PORT}`, far],
    [`http://${EXTERNAL_IP}`, far],
  ] as const) {
    // More than the kernel would send ICMP errors for.
    const { failures } = await askTimes(10, { url }, from);
    expect(failures).toEqual(Array(10).fill(expect.stringContaining("ECONNREFUSED")));
  }
});

nginxTest("connections are spread over the ready pods, from a pod, from a backend and from the node", async () => {
  for (const name of ["a", "b"]) node.write(`${name}.yaml`, nginxPod(name, "web"));
  await Promise.all([readyPod(node, "a"), readyPod(node, "b")]);
  expect((await wget("client", "web", 4)).sort()).toEqual(["a", "a", "b", "b"]);
  expect((await wget("a", "web", 4)).sort()).toEqual(["a", "a", "b", "b"]);
  expect(await answersOf(4, `http://${(await shown("web")).clusterIP}`)).toEqual({ a: 2, b: 2 });
  expect(await wget("client", "web/client")).toEqual([(await node.pod("client")).status.podIP ?? ""]);
  // A port that the Service does not list.
  expect((await wget("client", "web:9090", 2)).sort()).toEqual(["a", "b"]);
  expect(await wget("client", "sticky", 4)).toSatisfy((all) => /^(aaaa|bbbb)$/.test(all.join("")));
});

nginxTest("a node port and an external IP answer another host by its own address, and localhost", async () => {
  for (const url of [`http://${far.nodeAddress}:${NODE_PORT}`, `http://${EXTERNAL_IP}`])
    expect(await answersOf(2, `${url}/client`, far)).toEqual({ [far.address]: 2 });
  expect(await answersOf(2, `http://localhost:${NODE_PORT}`)).toEqual({ a: 1, b: 1 });
  expect((await wget("a", `${far.nodeAddress}:${NODE_PORT}`, 2)).sort()).toEqual(["a", "b"]);
  // The other host routes everything to the node, and a Service's own address still stays closed to it.
  const { clusterIP } = await shown("web");
  expect((await askTimes(1, { url: `http://${clusterIP}`, timeoutMs: 200 }, far)).answers).toEqual({});
});

nginxTest("a UDP flow moves on when its pod is no longer ready, and no pod's files are written", async () => {
  const { clusterIP = "" } = await shown("web");
  const answers: string[] = [];
  const socket = await Bun.udpSocket({ socket: { data: (_, data) => void answers.push(String(data)), error() {} } });
  cleanUp.defer(() => socket.close());
  const answer = async (isWanted: (text: string) => boolean) =>
    eventually(() => {
      socket.send("?", 53, clusterIP);
      return answers.splice(0).find(isWanted);
    });
  const first = await answer(Boolean);
  const hosts = join(node.stateDir, "pods", (await node.pod("client")).metadata.uid, "hosts");
  const written = statSync(hosts).mtimeMs;
  await inside(await node.pod(first), "touch /tmp/down");
  expect(await answer((text) => text !== first)).toBe(first === "a" ? "b" : "a");
  await inside(await node.pod(first), "rm /tmp/down");
  await readyPod(node, first);
  expect(statSync(hosts).mtimeMs).toBe(written);
});

nginxTest(
  "a stopping pod leaves the rules, then answers the connections that it has, then gets its signal",
  async () => {
    const url = `http://${far.nodeAddress}:${NODE_PORT}`;
    // One to each pod.
    const held = [connect(NODE_PORT, "127.0.0.1"), connect(NODE_PORT, "127.0.0.1")];
    await Promise.all(held.map((socket) => new Promise((resolve) => socket.once("connect", resolve))));
    await using load = startLoad({ url }, far);
    await load.answered("a");
    node.write("a.yaml", nginxPod("a", "web", { containers: [nginx("a2")] }));
    await eventually(async () => (await (await node.request("/pods")).text()).includes("deletionTimestamp"));
    const replies = held.map(async (socket) => {
      socket.write("GET / HTTP/1.0\r\n\r\n");
      return (await socket.toArray()).join("").split("\r\n").at(-1);
    });
    expect((await Promise.all(replies)).sort()).toEqual(["a", "b"]);
    await load.answered("a2");

    node.write("b.yaml", nginxPod("b", "web", { containers: [nginx("b2")] }));
    await eventually(async () => (await (await node.request("/pods")).text()).includes("b2"));
    await agent.stop("SIGKILL");
    agent = await node.startAgent();
    await load.answered("b2");
    const { failures, requests } = await load.stop();
    expect(failures).toEqual([]);
    expect(requests).toBeGreaterThan(50);
  },
);

nginxTest("a port that a process, a Service or another node has is refused, and stays theirs", async () => {
  using server = Bun.serve({ port: 0, hostname: "0.0.0.0", fetch: () => new Response("the host's") });
  const { port = 0 } = server;
  const balancer = service("door", {
    type: "LoadBalancer",
    selector: { app: "web" },
    ports: [{ port, targetPort: 8080 }],
  });
  const problem = `port ${port}/TCP is taken by a process on this machine`;
  expect(await sync(node, [balancer])).toMatchObject({ code: 1, stderr: expect.stringContaining(problem) });
  node.write("door.yaml", balancer);
  await eventuallyPasses(async () => expect((await node.cli(["status", "--services"])).stderr).toContain(problem));
  expect(await answersOf(1, `http://${far.nodeAddress}:${port}`, far)).toEqual({ "the host's": 1 });
  node.remove("door.yaml");

  const rival = service("rival", { type: "NodePort", ports: [{ port: 80, nodePort: NODE_PORT }] });
  expect((await sync(node, [rival])).stderr).toContain(`port ${NODE_PORT}/TCP is taken by Service default/web`);
  await using second = testNode();
  expect((await sync(second, [rival])).stderr).toContain("Service default/web of another podwright node");

  // Even with no agent to notice it.
  agent.child.kill("SIGSTOP");
  using late = Bun.serve({ port: NODE_PORT, hostname: "0.0.0.0", fetch: () => new Response("late") });
  const answers = await answersOf(1, `http://${far.nodeAddress}:${late.port}`, far);
  await late.stop(true);
  agent.child.kill("SIGCONT");
  expect(answers).toEqual({ late: 1 });
});

nginxTest("status says why a port has no answer, and logs and port-forward take a Service", async () => {
  await sync(node, [service("wrong", { selector: { app: "web" }, ports: [{ port: 80, targetPort: 81 }] })]);
  expect((await node.cli(["status", "--services", "wrong"])).stderr).toContain("Nothing in the pod listens on port 81");
  expect((await node.cli(["sync", "--delete", "svc/wrong"])).code).toBe(0);
  expect(await node.cli(["logs", "svc/web"])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("using pod/a"),
  });
  const forward = node.spawn(["port-forward", "svc/web", ":80"]);
  const [, port] = await forward.waitFor(/127\.0\.0\.1:(\d+) -> 8080/);
  expect(await answersOf(1, `http://127.0.0.1:${port}`)).toEqual({ a2: 1 });
  await forward.stop();
});

nginxTest("a sync with no agent serves a second node on CNI, on a bridge that the firewall does not see", async () => {
  await using undo = new AsyncDisposableStack();
  undo.defer(async () => void (await attempt("ip", "link", "delete", "podwright-svc")));
  const filter = readFileSync(BRIDGE_FILTER, "utf8");
  undo.defer(() => writeFileSync(BRIDGE_FILTER, filter));
  writeFileSync(BRIDGE_FILTER, "0");
  const second = undo.use(testNode());
  const network = cniNetwork(second.dir, { bridge: "podwright-svc", subnet: "10.232.0.0/24" });
  network.configure();
  const objects = [service("web", { type: "NodePort" }), nginxPod("c", "web"), nginxPod("web", "web")];
  const narrowed = ["--nodeport-addresses", `${far.nodeAddress}/32`];
  expect((await sync(second, objects, ...network.flags, ...narrowed)).code).toBe(0);
  const { clusterIP, portMappings } = await shown("web", second);
  expect(clusterIP).not.toBe((await shown("web")).clusterIP ?? "");
  // Also in the pod whose hostname is the Service's name, and stays its own address.
  for (const from of ["c", "web"]) expect((await wget(from, "web", 2, second)).sort()).toEqual(["c", "web"]);
  const namesake = await second.pod("web");
  expect(await inside(namesake, "hostname -i")).toBe(namesake.status.podIP ?? "");
  const port = portMappings[0]?.nodePort;
  expect(await answersOf(2, `http://${far.nodeAddress}:${port}`, far)).toEqual({ c: 1, web: 1 });
  expect(await answersOf(1, `http://127.0.0.1:${port}`)).toEqual({});
});

nginxTest(
  "the rules go with the last Service and the last pod that uses the name server, and leave the firewall as it was",
  async () => {
    expect(await firewall()).toContain("default/web");
    node.remove("services.yaml");
    await eventuallyPasses(async () => expect(await firewall()).not.toContain("default/web"));
    expect(await firewall()).toContain("kube-system/kube-dns");
    for (const name of ["client", "a", "b"]) node.remove(`${name}.yaml`);
    await eventuallyPasses(async () => expect(await firewall()).toBe(firewallBefore));
  },
);
