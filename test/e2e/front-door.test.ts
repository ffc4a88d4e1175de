import { expect } from "bun:test";
import { X509Certificate } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:tls";
import { releasedBinary } from "../../scripts/lab/past-releases";
import { TestAuthority } from "../../scripts/lab/test-authority";
import { attempt } from "../../scripts/tool";
import { cniNetwork } from "../support/cni-network";
import { BUSYBOX, docker } from "../support/engine";
import { eventually } from "../support/eventually";
import { echoApp, frontDoorNode } from "../support/front-door";
import { ingress } from "../support/ingress";
import { startLoad } from "../support/load";
import { dockerTest, rootTest } from "../support/needs";
import { networkPolicy } from "../support/network-policies";
import { otherHost } from "../support/other-host";
import { manifestText, secret } from "../support/pods";

/** `npm run test:deploys` has 20. */
const UPDATES = Number(process.env.PODWRIGHT_UPDATES ?? 2);
const BRIDGE_FILTER = "/proc/sys/net/bridge/bridge-nf-call-iptables";
const ROUTE_CHANGES = Math.ceil(1.5 * UPDATES);

async function proxyOf(node) {
  const running = (await node.containers()).filter(
    ({ Command, State }) => /^traefik/.test(Command) && State === "running",
  );
  return running[0] && (await docker.getContainer(running[0].Id).inspect());
}

/** Starts web servers that are not podwright's, until the engine gives one of them this address. */
async function strangerAt(address: string) {
  await using started = new AsyncDisposableStack();
  for (let count = 0; count < 20; count++) {
    const container = await docker.createContainer({
      Image: BUSYBOX,
      Cmd: ["httpd", "-f", "-p", "8080", "-h", "/www"],
    });
    started.defer(() => container.remove({ force: true }));
    await container.start();
    if ((await container.inspect()).NetworkSettings.Networks.bridge.IPAddress === address) return started.move();
  }
  throw new Error(`no container got ${address}`);
}

const statusOf = (node, url: string) =>
  node.ask(url, { signal: AbortSignal.timeout(10_000) }).then(
    ({ status }) => status,
    () => "closed",
  );

dockerTest(
  "with no agent, sync opens the front door for the first route, which outlasts a crash, and closes it with the last",
  async () => {
    await using far = await otherHost();
    await using node = await frontDoorNode();
    const shop = [...echoApp("shop"), ingress("shop", "shop.test")];

    {
      await using _holder = Bun.serve({ port: 80, fetch: () => new Response("mine") });
      expect(await node.sync(shop)).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(
          new RegExp(`port 80/TCP is taken by .*\\(PID ${process.pid}\\).*--ingress-ports.*--ingress off`),
        ),
      });
      expect(await node.containers()).toEqual([]);
    }

    expect((await node.sync(shop, "--dry-run")).stdout).toContain("ingress/shop would be created");
    const synced = await node.sync(shop);
    expect(synced).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/ingress\/shop serves http:\/\/shop.test\/\n$/),
    });
    expect(synced.stdout).not.toContain("front-door");
    const header = ["--header", "Host: shop.test", "--header", "X-Forwarded-For: 192.0.2.9"];
    const { stdout } = await far.run(["busybox", "wget", "-qO-", ...header, `http://${far.nodeAddress}/a`]);
    expect(JSON.parse(stdout)).toMatchObject({ app: "shop", path: "/a", headers: { "x-forwarded-for": far.address } });
    expect((await node.cli(["status", "--routes"])).stdout).toMatch(
      /^http:\/\/shop.test\/ +Ready +shop:80 1\/1 .* ingress\/shop$/m,
    );

    {
      await using holder = Bun.serve({ port: 0, fetch: () => new Response("mine") });
      const moved = await node.sync(shop, "--ingress-ports", `${holder.port},443`);
      expect(moved).toMatchObject({ code: 1, stderr: expect.stringContaining(`port ${holder.port}/TCP is taken`) });
      expect(await statusOf(node, "http://shop.test/")).toBe(200);
    }

    const proxy = await proxyOf(node);
    expect(proxy).toMatchObject({
      Config: { User: "65534:65534" },
      HostConfig: { CapDrop: ["ALL"], ReadonlyRootfs: true },
    });
    expect(proxy.Mounts.filter(({ Source }) => !Source.startsWith(`${node.stateDir}/`))).toEqual([]);
    // Its API has every route's settings, and is for podwright alone.
    const { podIP } = (await node.pod("front-door-0", "kube-system")).status;
    expect((await fetch(`http://${podIP}:8080/api/rawdata`)).status).toBe(404);

    process.kill(proxy.State.Pid, "SIGKILL");
    await eventually(async () => ((await proxyOf(node))?.State.Pid || proxy.State.Pid) !== proxy.State.Pid);
    await eventually(async () => (await statusOf(node, "http://shop.test/")) === 200, { what: "the proxy to be back" });

    expect((await node.sync([ingress("more", "more.test", { to: "shop" })])).code).toBe(0);
    expect(await statusOf(node, "http://more.test/")).toBe(200);
    expect((await proxyOf(node)).Id).toBe(proxy.Id);

    expect(await node.sync([ingress("lost", "lost.test")])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/error: ingress\/lost: http:\/\/lost.test\/: .*Service/),
    });
    expect([await statusOf(node, "http://lost.test/"), await statusOf(node, "http://shop.test/")]).toEqual([503, 200]);

    const closed = networkPolicy("closed", { policyTypes: ["Ingress"] });
    expect(await node.sync([closed, shop.at(-1)])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(
        "http://shop.test/: NetworkPolicy default/closed keeps the front door from its pods",
      ),
    });
    expect((await node.sync([closed], "--delete")).code).toBe(0);

    // Docker before 28 gives a stranger the pod's MAC address too, and only the bridge's filter can tell them apart.
    const filters = Number.parseInt((await docker.version()).Version, 10) >= 28 ? ["0", "1"] : ["1"];
    const filterBefore = readFileSync(BRIDGE_FILTER);
    using _restore = { [Symbol.dispose]: () => writeFileSync(BRIDGE_FILTER, filterBefore) };
    for (const filter of filters) {
      writeFileSync(BRIDGE_FILTER, filter);
      expect((await node.sync(shop)).code).toBe(0);
      expect(await statusOf(node, "http://shop.test/")).toBe(200);
      const { status, metadata } = await node.pod("shop-0");
      const ofShop = (await node.containers()).filter(({ Labels }) => Object.values(Labels).includes(metadata.uid));
      for (const { Id } of ofShop) await docker.getContainer(Id).remove({ force: true });
      await using _strangers = await strangerAt(status.podIP);
      await eventually(async () => (await fetch(`http://${status.podIP}:8080/`, { keepalive: false })).ok);
      await expect(node.ask("http://shop.test/", { signal: AbortSignal.timeout(1000) })).rejects.toThrow(/timed out/);
    }
    expect((await node.sync(shop)).code).toBe(0);

    expect((await node.cli(["sync", "--delete", "ingress/shop", "ingress/lost"])).code).toBe(0);
    expect([await statusOf(node, "http://shop.test/"), await statusOf(node, "http://more.test/")]).toEqual([404, 200]);
    expect((await node.cli(["sync", "--delete", "ingress/more"])).code).toBe(0);
    expect([await statusOf(node, "http://more.test/"), await proxyOf(node)]).toEqual(["closed", undefined]);
  },
  120_000,
);

dockerTest(
  "an upgrade opens no port for a route that was skipped, until the front door is turned on",
  async () => {
    await using node = await frontDoorNode();
    // On this network, Docker's FORWARD policy keeps one pod from another's address.
    const { configure, flags } = cniNetwork(node.dir, { bridge: "cni-front", subnet: "10.89.80.0/24" });
    configure();
    await using _bridge = { [Symbol.asyncDispose]: () => attempt("ip", "link", "delete", "cni-front") };
    node.write("shop.yaml", [...echoApp("shop"), ingress("shop", "shop.test")]);
    const old = await node.startAgent(flags, { command: [await releasedBinary("0.2.0")] });
    await eventually(async () => (await node.containers()).length === 2);
    await old.stop();

    const upgraded = await node.startAgent(flags);
    const [route] = await eventually(async () => (await node.routes()).length > 0 && node.routes());
    expect(route).toMatchObject({ state: "NotServed", problems: [expect.stringContaining("--ingress on")] });
    expect([await statusOf(node, "http://shop.test/"), await proxyOf(node)]).toEqual(["closed", undefined]);
    await upgraded.stop();

    const turnedOn = await node.startAgent([...flags, "--ingress", "on"]);
    await eventually(async () => (await statusOf(node, "http://shop.test/")) === 200, {
      context: () => turnedOn.log(),
    });
    await turnedOn.stop();
    expect(await statusOf(node, "http://shop.test/")).toBe(200);
    await node.startAgent(flags);
    await eventually(async () => (await node.routes())[0].state === "Ready");
  },
  120_000,
);

rootTest(
  "no kept-alive POST fails across deploys, a crash, a rollback, route changes, a new certificate and a killed agent",
  async () => {
    await using far = await otherHost();
    await using node = await frontDoorNode();
    const agents = [await node.startAgent()];
    const authority = new TestAuthority();
    const issue = () => authority.issue("shop.test", [], { usages: ["server"], hosts: ["shop.test"] });
    let pair = issue();
    let version = 0;
    const shop = (more = {}) => [
      ...echoApp("shop", { version: String(version), replicas: 2, ...more }),
      secret("shop-tls", { "tls.crt": pair.cert, "tls.key": pair.key }, "kubernetes.io/tls"),
      ingress("shop", "shop.test", { tls: [{ hosts: ["shop.test"], secretName: "shop-tls" }] }),
    ];
    const deploy = async (objects: object[], app: string) =>
      expect(await node.sync(objects, "--app", app)).toMatchObject({ code: 0 });
    await Promise.all([deploy(shop(), "shop"), deploy([...echoApp("chat"), ingress("chat", "chat.test")], "chat")]);

    const socket = new WebSocket("ws://127.0.0.1/", { headers: { host: "chat.test" } });
    await new Promise((resolve, reject) => Object.assign(socket, { onopen: resolve, onerror: reject }));
    const echo = (text: string) =>
      new Promise((resolve, reject) => {
        Object.assign(socket, { onmessage: ({ data }) => resolve(data), onclose: reject });
        if (socket.readyState === WebSocket.OPEN) socket.send(text);
        else reject(new Error("the WebSocket was closed"));
      });
    const options = { keptAlive: { host: "shop.test" }, mostRequests: 1_000_000, timeoutMs: 20_000 };
    const tls = { ca: authority.cert, servername: "shop.test" };
    await using plain = startLoad({ ...options, url: `http://${far.nodeAddress}/version` }, far);
    await using slow = startLoad({ ...options, url: `https://${far.nodeAddress}/version?wait=200`, tls }, far);
    const loads = [plain, slow];
    await Promise.all(loads.map((load) => load.answered("shop 0")));

    while (version < UPDATES) {
      version++;
      await deploy(shop(), "shop");
    }

    expect((await node.sync(shop({ command: ["sh", "-c", "exit 1"] }), "--app", "shop")).code).toBe(1);
    expect(await node.cli(["rollback", "shop"])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("https://shop.test/"),
    });

    for (let change = 0; change < ROUTE_CHANGES; change++) {
      await deploy([ingress("extra", `extra-${change}.test`, { to: "chat" })], "chat");
      expect(await statusOf(node, `http://extra-${change}.test/`)).toBe(200);
    }

    pair = issue();
    await deploy(shop(), "shop");
    const served = await new Promise((resolve, reject) => {
      const connection = connect({ host: "127.0.0.1", port: 443, ...tls }, () => {
        resolve(connection.getPeerCertificate().fingerprint256);
        connection.destroy();
      }).on("error", reject);
    });
    expect(served).toBe(new X509Certificate(pair.cert).fingerprint256);

    for (const point of [/shop-\d: Stopping/, /shop-2: Started/].slice(0, Math.ceil(UPDATES / 4))) {
      version++;
      const syncing = node.spawn(["sync", "-", "--app", "shop"], { stdin: manifestText(shop()) });
      await syncing.waitFor(point);
      await agents.at(-1).stop("SIGKILL");
      agents.push(await node.startAgent());
      expect(await syncing.result).toMatchObject({ code: 0 });
    }

    await Promise.all(loads.map((load) => load.answered(`shop ${version}`)));
    expect(await echo("still here")).toBe("still here");
    socket.close();
    const results = await Promise.all(loads.map((load) => load.stop()));
    const failures = results.flatMap((result, index) => result.failures.map((line) => `${line} (load ${index})`));
    console.log(`${results.reduce((sum, { requests }) => sum + requests, 0)} requests, ${failures.length} failed`);
    const timeline = [...agents.flatMap((agent) => agent.log().split("\n")), ...failures].sort();
    expect(failures, timeline.join("\n")).toEqual([]);
  },
  120_000 + UPDATES * 30_000,
);
