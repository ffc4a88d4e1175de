import { afterAll, beforeAll, expect, setDefaultTimeout, test } from "bun:test";
import { join } from "node:path";
import { TEST_IMAGE } from "../../scripts/lab/busybox";
import { run } from "../../scripts/tool";
import { eventually } from "../support/eventually";
import { expectReach, LAN_CLIENT, PRIVATE, PUBLIC, startMachine } from "../support/machine";
import { testNode } from "../support/node";
import { manifestText, pod, webServer } from "../support/pods";
import { TestProcess } from "../support/process";
import { service } from "../support/services";

// This file tests how the rules of Services live beside others' rules and containers while no agent runs. Each test
// begins with a sync, and undoes what it has done to the machine.

setDefaultTimeout(120_000);

const OPEN = `${PUBLIC}:8100`;
const ports = ["TCP", "UDP"].map((protocol) => ({
  name: protocol.toLowerCase(),
  protocol,
  port: 8100,
  targetPort: 8080,
}));
const readinessProbe = { tcpSocket: { port: 8080 }, initialDelaySeconds: 0, periodSeconds: 1 };
const MANIFESTS = manifestText([
  service("web", { type: "LoadBalancer", ports }),
  pod("app", { containers: [webServer("main", 8080, { readinessProbe })] }, { labels: { app: "web" } }),
]);

const cleanUp = new AsyncDisposableStack();
const node = cleanUp.use(testNode());
let machine: Awaited<ReturnType<typeof startMachine>>;

beforeAll(async () => {
  machine = await startMachine("nf_tables", cleanUp);
});
afterAll(() => cleanUp.disposeAsync());

const networkOf = (pid: number) => ["nsenter", `--net=/proc/${pid}/ns/net`];

/** Syncs the manifests, and returns their pod's address, sandbox and network. */
async function sync() {
  await machine.cli(node, ["sync", "-"], MANIFESTS);
  const { status } = JSON.parse((await machine.cli(node, ["status", "app", "-o", "json"])).stdout);
  const id = status.containerStatuses[0].containerID.replace("docker://", "");
  const { State, HostConfig } = await machine.docker.getContainer(id).inspect();
  const sandbox = machine.docker.getContainer(HostConfig.NetworkMode?.replace("container:", "") ?? "");
  return { ip: status.podIP, sandbox, entry: networkOf(State.Pid) };
}

/** Starts a container that is no pod, with a web server on port 8080. */
async function startStranger(undo: AsyncDisposableStack, publishedPort?: string) {
  const container = await machine.docker.createContainer({
    Image: TEST_IMAGE,
    Cmd: ["httpd", "-f", "-p", "8080", "-h", "/www"],
    ExposedPorts: { "8080/tcp": {} },
    HostConfig: publishedPort ? { PortBindings: { "8080/tcp": [{ HostPort: publishedPort }] } } : {},
  });
  undo.defer(() => container.remove({ force: true }));
  await container.start();
  const { NetworkSettings, State } = await container.inspect();
  await eventually(async () =>
    (await run("cat", `/proc/${State.Pid}/net/tcp`, `/proc/${State.Pid}/net/tcp6`)).includes(":1F90"),
  );
  await machine.sh("ip neighbour flush dev docker0");
  return { ip: NetworkSettings.Networks.bridge?.IPAddress, entry: networkOf(State.Pid) };
}

/** Runs a script of Bun's in another network until the test ends, and waits for it to print "ready". */
async function serve(undo: AsyncDisposableStack, entry: string[], script: string) {
  const server = new TestProcess([...entry, process.execPath, "-e", `${script}; console.log("ready")`], { stdin: "" });
  undo.defer(async () => void (await server.stop("SIGKILL")));
  await server.waitFor(/ready/);
  return server;
}

async function change(undo: AsyncDisposableStack, script: string, undoScript: string) {
  await machine.sh(script);
  undo.defer(async () => void (await machine.sh(undoScript)));
}

const addRule = (undo: AsyncDisposableStack, table: string, rule: string) =>
  change(undo, `iptables -t ${table} -A ${rule}`, `iptables -t ${table} -D ${rule}`);

const PRINT_DATAGRAMS = `await Bun.udpSocket({ port: 8080, socket: { data: (_, data) => console.log("got " + data) } })`;

/** Sends one datagram, always from the same port, so that later ones belong to the same flow. */
const sendDatagram = (entry: string[], text: string, address: string, port: number) =>
  run(
    ...entry,
    process.execPath,
    "-e",
    `const s = await Bun.udpSocket({ port: 5000 }); s.send("${text}", ${port}, "${address}"); s.close()`,
  );

test("an open port never leads to a stranger on a dead pod's address, but a port that the stranger publishes does", async () => {
  await using undo = new AsyncDisposableStack();
  const { lan, internet, entry } = machine;
  const bridgeFilter = "/proc/sys/net/bridge/bridge-nf-call-iptables";
  await change(undo, `echo 0 >${bridgeFilter}`, `echo 1 >${bridgeFilter}`);
  const app = await sync();
  undo.defer(async () => void (await machine.cli(node, ["sync", "--delete", "pod/app"])));
  const inPod = await serve(undo, app.entry, PRINT_DATAGRAMS);
  await sendDatagram(lan.entry, "for the pod", PUBLIC, 8100);
  await inPod.waitFor(/got for the pod/);
  await inPod.stop("SIGKILL");

  await app.sandbox.remove({ force: true });
  const stranger = await startStranger(undo, "8100");
  expect(stranger.ip).toBe(app.ip);
  const inStranger = await serve(undo, stranger.entry, PRINT_DATAGRAMS);
  await sendDatagram(lan.entry, "on an old flow", PUBLIC, 8100);
  await sendDatagram(internet.entry, "on a new flow", PUBLIC, 8100);
  await sendDatagram(entry, "its own", app.ip, 8080);
  await inStranger.waitFor(/got its own/);
  expect(inStranger.log()).not.toContain("flow");

  const { items } = JSON.parse((await machine.cli(node, ["status", "--services", "-o", "json"])).stdout);
  await expectReach("lan", lan.entry, { [OPEN]: true, [`${PUBLIC}:${items[0].portMappings[0].nodePort}`]: false });
});

test("a pod's packets that conntrack calls invalid are dropped, and no other container's", async () => {
  await using undo = new AsyncDisposableStack();
  const [app, stranger] = [await sync(), await startStranger(undo)];
  await expectReach("node", machine.entry, { [`${app.ip}:8080`]: true });
  // The answer to a SYN that conntrack has not seen is invalid.
  await addRule(undo, "raw", "OUTPUT -p tcp --dport 8080 --syn -j NOTRACK");
  await expectReach("node", machine.entry, { [`${app.ip}:8080`]: false, [`${stranger.ip}:8080`]: true });
});

test("someone else's forward of an open port's number is left to the machine's own rules", async () => {
  await using undo = new AsyncDisposableStack();
  const { lan, internet } = machine;
  await sync();
  await serve(undo, lan.entry, `Bun.serve({ port: 80, fetch: () => new Response("a VM") })`);
  const forward = `PREROUTING -d ${PRIVATE} -p tcp --dport 8100 -j DNAT --to-destination ${LAN_CLIENT}:80`;
  await change(undo, `iptables -t nat -I ${forward}`, `iptables -t nat -D ${forward}`);
  await machine.sh("iptables -P FORWARD DROP");
  await expectReach("internet", internet.entry, { [OPEN]: true, [`${PRIVATE}:8100`]: false });
  await addRule(undo, "filter", "FORWARD -i far+ -o far+ -j ACCEPT");
  await expectReach("internet", internet.entry, { [`${PRIVATE}:8100`]: true });
});

test("a restart of the engine opens no closed port, and closes none once DOCKER-USER has the manual's rule", async () => {
  await using undo = new AsyncDisposableStack();
  const { lan, internet, engine, docker } = machine;
  const expectLan = (open: boolean) =>
    Promise.all([
      expectReach("lan", lan.entry, { [OPEN]: open }),
      expectReach("internet", internet.entry, { [OPEN]: false }),
    ]);
  await sync();
  await change(
    undo,
    `iptables -F DOCKER-USER; iptables -A DOCKER-USER -s ${internet.address} -j DROP`,
    "iptables -F DOCKER-USER",
  );
  await engine.stop();
  await engine.start();
  await expectLan(Number.parseInt((await docker.version()).Version, 10) < 28);

  await machine.sh("iptables -A DOCKER-USER -m connmark --mark 0x20000000/0x20000000 -j ACCEPT");
  await expectLan(true);
  await machine.sh("iptables -D DOCKER-USER -m connmark --mark 0x20000000/0x20000000 -j ACCEPT");
  await sync();
  await expectLan(true);
});

test("sync names Docker's nftables mode as what closes open ports", async () => {
  await using undo = new AsyncDisposableStack();
  // The table cannot be removed without nft, so this test has a machine and a node of its own.
  const [own, other] = [undo.use(testNode()), await startMachine("nf_tables", undo)];
  const warnings = async () =>
    (await other.cli(own, ["sync", "-"], manifestText(service("web", { type: "NodePort" })))).stderr;
  expect(await warnings()).not.toContain("firewall-backend");
  await run(...other.entry, process.execPath, join(import.meta.dir, "../support/add-nft-table.ts"), "docker-bridges");
  expect(await warnings()).toContain('Set "firewall-backend": "iptables"');
});
