import { afterAll, beforeAll, expect } from "bun:test";
import { copyFileSync, renameSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { reverseName } from "../../core/dns/zone-file";
import { isReady } from "../../core/model/pod";
import { isDownloaded, RESOLVERS } from "../../scripts/lab/debian-image";
import { isRoot, run } from "../../scripts/tool";
import { cniNetwork } from "../support/cni-network";
import { ask, query, upstreamServer } from "../support/dns";
import { eventually, eventuallyPasses } from "../support/eventually";
import { engineContainer, inside, readyPod } from "../support/inside";
import { onDocker, testNeeding } from "../support/needs";
import { podwright, type ShownPod, testNode } from "../support/node";
import { otherHost } from "../support/other-host";
import { idle, oneShot, pod, shell, webServer } from "../support/pods";
import { importResolvers, machineResolver, withNode } from "../support/resolvers";
import { endpointSlice, service } from "../support/services";
import { replicated } from "../support/workloads";

const canRun = isRoot() && isDownloaded(RESOLVERS);
const dnsTest = testNeeding("root on Debian or Ubuntu", canRun);
const dockerDnsTest = testNeeding("Docker, and root on Debian or Ubuntu", canRun && onDocker);

/** `npm run test:lookups` asks for more. */
const LOOKUPS = Number(process.env.PODWRIGHT_LOOKUPS ?? 100);
const OUTSIDE = { name: "db.example.test", address: "192.0.2.9" };
const MANY = Array.from({ length: 40 }, (_, index) => `192.0.2.${100 + index}`);
const full = (name: string) => `${name}.default.svc.cluster.local`;
const alias = (name: string, externalName: string) => service(name, { type: "ExternalName", externalName });

const node = testNode();
const cleanUp = new AsyncDisposableStack();
/** The node runs its own copy of the executable, which an upgrade replaces. */
const [original = "", ...ownArgs] = podwright;
const installed = { command: [join(node.dir, "podwright"), ...ownArgs] };
let upgrades = 0;
let upstream: Awaited<ReturnType<typeof upstreamServer>>;
let glibc: ShownPod;
let others: ShownPod;
let addresses: Record<string, string>;

function install() {
  const draft = join(node.dir, "podwright.new");
  copyFileSync(original, draft);
  utimesSync(draft, ++upgrades, upgrades);
  renameSync(draft, join(node.dir, "podwright"));
}

function app(version: number) {
  const readinessProbe = { tcpSocket: { port: 8080 }, initialDelaySeconds: 0, periodSeconds: 1 };
  const containers = [webServer("main", 8080, { readinessProbe, env: [{ name: "VERSION", value: `${version}` }] })];
  const ports = [{ name: "http", port: 80, targetPort: 8080 }];
  // The names of ExternalNames are in no hosts file, so only DNS can answer for them.
  return node.write("../app/app.yaml", [
    replicated("Deployment", "web", {}, { containers }),
    service("web", { ports }),
    service("peers", { clusterIP: "None", selector: { app: "web" }, ports }),
    service("many", { clusterIP: "None", selector: undefined }),
    endpointSlice("many", MANY),
    alias("inner", full("web")),
    alias("pods", full("peers")),
    alias("crowd", full("many")),
    alias("outer", OUTSIDE.name),
    pod("glibc", withNode()),
    pod("others", { containers: [idle("main", { image: RESOLVERS.reference })] }),
  ]);
}

async function deploy(version: number) {
  expect(await node.cli(["sync", app(version)], installed)).toMatchObject({ code: 0 });
}

async function serviceAddresses(of = node) {
  const { stdout } = await of.cli(["status", "--services", "-A", "-o", "json"]);
  return Object.fromEntries(JSON.parse(stdout).items.map(({ name, clusterIP }) => [name, clusterIP]));
}

const server = () => readyPod(node, "kube-dns-0", "kube-system");
const firstWords = (text: string) => [...new Set(text.split("\n").map((line) => line.split(/\s/)[0]))].sort();
const byGlibc = async (name: string) => firstWords(await inside(glibc, `/usr/bin/getent ahosts ${name}`));
const byMusl = async (name: string) => firstWords(await inside(others, `NAME=${name} musl-lookup`));

async function byNode(call: string) {
  const script = `require("dns").promises.${call}.catch((error) => error.code).then((found) => console.log(JSON.stringify(found)))`;
  return JSON.parse(await inside(glibc, `node -e '${script}'`));
}

beforeAll(async () => {
  if (!canRun) return void cleanUp.use(node);
  cleanUp.use(await importResolvers(process.env.DOCKER_HOST ?? ""));
  cleanUp.use(node);
  // As Pi-hole does, this server takes port 53 on all of the machine's addresses. The machine uses it.
  upstream = cleanUp.use(await upstreamServer("0.0.0.0", 53, { [OUTSIDE.name]: OUTSIDE.address }));
  // On containerd the bridge comes only with the first pod.
  const [bridge] = onDocker ? JSON.parse(await run("ip", "-json", "-4", "address", "show", "docker0")) : [];
  cleanUp.use(await machineResolver(node.dir, bridge?.addr_info[0].local ?? "10.85.0.1"));
  install();
  await deploy(0);
  [glibc, others, addresses] = await Promise.all([
    readyPod(node, "glibc"),
    readyPod(node, "others"),
    serviceAddresses(),
  ]);
}, 120_000);

afterAll(() => cleanUp.disposeAsync(), 60_000);

dnsTest("glibc and musl find Services by every spelling, and outside names, with no agent", async () => {
  const kubelets = [
    "search default.svc.cluster.local svc.cluster.local cluster.local",
    `nameserver ${addresses["kube-dns"]}`,
  ];
  expect(await inside(glibc, "cat /etc/resolv.conf")).toBe([...kubelets, "options ndots:5"].join("\n"));
  const cases = [
    ...["inner", "inner.default", "inner.default.svc", full("inner"), `${full("web")}.`].map((name) => [
      name,
      addresses.web,
    ]),
    ["192-0-2-7.default.pod", "192.0.2.7"],
    ["outer", OUTSIDE.address],
    [OUTSIDE.name, OUTSIDE.address],
    [full("nothing"), ""],
  ];
  for (const [name, address] of cases)
    expect([name, ...(await Promise.all([byGlibc(name), byMusl(name)]))]).toEqual([name, [address], [address]]);

  // glibc asks again over TCP. musl before 1.2.4 makes do with what fits in 512 bytes.
  expect(await byGlibc("crowd")).toEqual(MANY);
  const some = await byMusl("many.default.svc.cluster.local.");
  expect([some.length >= 28, MANY]).toEqual([true, expect.arrayContaining(some)]);
  expect(new Set(upstream.asked)).toEqual(new Set([OUTSIDE.name]));
});

dnsTest("Node finds SRV, PTR and TXT records", async () => {
  const { podIP = "" } = (await readyPod(node, "web-0")).status;
  const dashed = full(`${podIP.replaceAll(".", "-")}.peers`);
  const found = await Promise.all(
    [
      `resolveSrv("${full("_http._tcp.web")}")`,
      `resolveSrv("${full("_http._tcp.peers")}")`,
      `resolvePtr("${reverseName(podIP)}")`,
      `resolvePtr("${reverseName(podIP.replace(/\d+\.\d+$/, "255.254"))}")`,
      'resolveTxt("dns-version.cluster.local")',
    ].map(byNode),
  );
  expect(found).toMatchObject([
    [{ name: full("web"), port: 80 }],
    [{ name: dashed, port: 8080 }],
    [dashed],
    "ENOTFOUND",
    [["1.1.0"]],
  ]);
  expect(upstream.asked.filter((name) => name.endsWith(".arpa"))).toEqual([]);
});

dnsTest("Go's resolver and nginx's reach a Service by an ExternalName", async () => {
  expect(await inside(others, "GODEBUG=netdns=go hey -n 5 -c 1 -disable-keepalive http://inner/")).toMatch(
    /\[200\]\s+5 responses/,
  );
  const location = `set $backend ${full("inner")}; proxy_pass http://$backend;`;
  const site = `resolver kube-dns.kube-system.svc.cluster.local; server { listen 81; location / { ${location} } }`;
  const start = `echo 'user root; events {} http { ${site} }' >/tmp/nginx.conf; nginx -c /tmp/nginx.conf >/dev/null 2>&1`;
  expect(await inside(others, `${start}; wget -qO- http://127.0.0.1:81/`)).toBe("hello");
});

dockerDnsTest("a server that crashes comes back with no agent", async () => {
  const container = engineContainer(await server(), "dns");
  const { Pid } = (await container.inspect()).State;
  process.kill(Pid, "SIGKILL");
  await eventually(async () => ![0, Pid].includes((await container.inspect()).State.Pid));
  await eventuallyPasses(async () => expect(await byGlibc("inner")).toEqual([addresses.web]));
});

dnsTest(
  "every look-up is right across a deploy, a killed agent and an upgrade of the server",
  async () => {
    const { podIP = "" } = glibc.status;
    const expected = {
      [full("inner")]: addresses.web,
      [full("pods")]: podIP.replace(/\d+$/, "\\d+"),
      [full("outer")]: OUTSIDE.address,
    };
    const looking = inside(glibc, `node /resolvers/lookups.cjs '${JSON.stringify(expected)}'`);
    const tally = () => eventually(async () => JSON.parse(await inside(glibc, "cat /tmp/tally")));
    await tally();
    let version = 0;
    do {
      const old = await server();
      let agent = await node.startAgent([], installed);
      await deploy(++version);
      expect((await server()).metadata.uid).toBe(old.metadata.uid);
      install();
      await agent.stop("SIGKILL");
      agent = await node.startAgent([], installed);
      await eventually(
        async () => {
          const { stdout } = await node.cli(["status", "-n", "kube-system", "-o", "json"]);
          const [only, ...more] = JSON.parse(stdout).items;
          const { name, uid } = only.metadata;
          return more.length === 0 && name === old.metadata.name && uid !== old.metadata.uid && isReady(only.status);
        },
        { timeoutMs: 40_000 },
      );
      await agent.stop("SIGKILL");
    } while ((await tally()).lookups < LOOKUPS);
    // `inside` fails if the client's container has been replaced.
    await inside(glibc, "touch /tmp/stop");
    expect(await looking).toBe("");
    const { lookups, wrong, slowestMs } = await tally();
    if (process.env.PODWRIGHT_LOOKUPS) console.log(`${lookups} look-ups, ${version} upgrades, slowest ${slowestMs} ms`);
    expect(wrong).toEqual([]);
  },
  120_000 + LOOKUPS * 50,
);

dockerDnsTest(
  "on a CNI network an isolated pod's first look-up works, and so does the node's, but not another host's",
  async () => {
    await using second = testNode();
    await using stranger = await otherHost();
    await using undo = new AsyncDisposableStack();
    const network = cniNetwork(second.dir, { bridge: "cni-dns", subnet: "10.89.53.0/24" });
    network.configure();
    // With these rules, as the manual has them, other hosts reach the pods' addresses.
    for (const side of ["-i", "-o"]) {
      await run("iptables", "-A", "FORWARD", side, "cni-dns", "-j", "ACCEPT");
      undo.defer(() => run("iptables", "-D", "FORWARD", side, "cni-dns", "-j", "ACCEPT"));
    }
    const lookUp = "nslookup -type=a db.default.svc.cluster.local";
    // This is the usual rule that lets isolated pods use DNS.
    const namespaceSelector = { matchLabels: { "kubernetes.io/metadata.name": "kube-system" } };
    const to = [{ namespaceSelector, podSelector: { matchLabels: { "k8s-app": "kube-dns" } } }];
    const spec = { podSelector: {}, policyTypes: ["Egress"], egress: [{ to, ports: [{ port: 53, protocol: "UDP" }] }] };
    const manifest = second.write("app.yaml", [
      { apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata: { name: "only-dns" }, spec },
      alias("db", "192.0.2.7"),
      oneShot("first", lookUp),
      oneShot("on-host", lookUp, { hostNetwork: true, dnsPolicy: "ClusterFirstWithHostNet" }),
    ]);
    expect(await second.cli(["sync", manifest, "--wait", "completed", ...network.flags])).toMatchObject({ code: 0 });

    const { podIP = "" } = (await readyPod(second, "kube-dns-0", "kube-system")).status;
    expect((await ask(podIP, 53, query(full("db")))).answers).toMatchObject([{ data: "192.0.2.7" }]);
    const [ping, ...lookUps] = await Promise.all([
      stranger.run(["busybox", "ping", "-c", "1", podIP]),
      ...[podIP, (await serviceAddresses(second))["kube-dns"]].map((address) =>
        stranger.run(["busybox", "nslookup", "-type=a", "-timeout=1", full("db"), address]),
      ),
    ]);
    expect(ping.code).toBe(0);
    expect(lookUps.map(({ stdout }) => stdout.includes("no servers could be reached"))).toEqual([true, true]);

    expect(await second.cli(["sync", "--delete", manifest])).toMatchObject({ code: 0 });
    expect(await second.containers()).toEqual([]);
    await run("ip", "link", "delete", "cni-dns");
  },
);

dnsTest(
  "a pod that waits with nslookup finds the node's first Service, and one that set its own resolver keeps it",
  async () => {
    await using second = testNode();
    const wait = shell("wait", `until nslookup -type=a -timeout=1 ${full("first")}; do sleep 0.2; done`);
    second.write("pods.yaml", [pod("app", { initContainers: [wait] }), pod("vpn")]);
    const agent = await second.startAgent();
    await inside(await readyPod(second, "vpn"), "echo nameserver 127.0.0.1 >/etc/resolv.conf");
    await second.waitForPod("app", ({ status }) => status.initContainerStatuses?.[0]?.state?.running);

    second.write("service.yaml", service("first"));
    const app = await readyPod(second, "app");
    expect(app.status.initContainerStatuses).toMatchObject([{ restartCount: 0 }]);
    expect(await inside(await readyPod(second, "vpn"), "cat /etc/resolv.conf"), agent.log()).toMatch(
      /^nameserver 127.0.0.1\s*$/,
    );
  },
);
