import { expect, test } from "bun:test";
import { TEST_IMAGE } from "../../scripts/lab/busybox";
import { LATEST_RELEASE, releasedBinary } from "../../scripts/lab/past-releases";
import { run } from "../../scripts/tool";
import { cniNetwork } from "../support/cni-network";
import { eventually } from "../support/eventually";
import { startLoad } from "../support/load";
import {
  expectReach,
  LAN_CLIENT,
  MISROUTE_LOCALHOST,
  NAMED,
  PRIVATE,
  PUBLIC,
  startMachine,
  VPN,
} from "../support/machine";
import { testNode } from "../support/node";
import { manifestText, pod, webServer } from "../support/pods";
import { service } from "../support/services";

// This file tests the table "Who can reach what" of docs/services.md, on a machine of its own for each iptables back end.

const ALL = "pod node lan internet";

/** Each row has a Service's name, its spec, its annotations, and who gets an answer at which of the node's addresses. */
const SERVICES: [string, object, object, Record<string, string>][] = [
  ["plain", {}, {}, { [PUBLIC]: ALL, [PRIVATE]: ALL, "127.0.0.1": "node" }],
  ["on-host", { selector: { app: "host" } }, {}, { [PUBLIC]: ALL }],
  ["named", { loadBalancerIP: NAMED }, {}, { [NAMED]: ALL, [PUBLIC]: "", "127.0.0.1": "" }],
  [
    "internal",
    {},
    { "networking.gke.io/load-balancer-type": "Internal" },
    { [PRIVATE]: "pod node lan", [PUBLIC]: "", "127.0.0.1": "node" },
  ],
  ["mapped", { loadBalancerClass: "vpn" }, {}, { [VPN]: ALL, [PUBLIC]: "" }],
  ["unmapped", { loadBalancerClass: "tailscale" }, {}, { [VPN]: "", [PUBLIC]: "" }],
  ["ranged", {}, { "service.beta.kubernetes.io/load-balancer-source-ranges": `${LAN_CLIENT}/32` }, { [PUBLIC]: "lan" }],
];

/** Returns the Services and pods of a node whose ports begin at `base`. Each Service's node port is 22000 higher. */
function objectsFrom(base: number) {
  const labelled = (app: string) => ({ labels: { app } });
  const readinessProbe = (port: number) => ({ tcpSocket: { port }, initialDelaySeconds: 0, periodSeconds: 1 });
  const server = (port: number) => [webServer("web", port, { readinessProbe: readinessProbe(port) })];
  return [
    ...SERVICES.map(([name, spec, annotations], index) => {
      const targetPort = name === "on-host" ? base + 99 : 8080;
      const ports = [{ port: base + index, nodePort: base + index + 22_000, targetPort }];
      const declared = service(name, { type: "LoadBalancer", selector: { app: "web" }, ports, ...spec });
      return { ...declared, metadata: { name, annotations } };
    }),
    // Its port has the number of an open one.
    service("inner", { selector: { app: "web" }, ports: [{ port: base, targetPort: 8080 }] }),
    pod("web", { containers: server(8080) }, labelled("web")),
    pod("host", { hostNetwork: true, containers: server(base + 99) }, labelled("host")),
  ];
}

test.concurrent.each(["nf_tables", "legacy"])(
  "ports answer only those whom the manual names, with iptables on %s",
  async (backEnd) => {
    await using cleanUp = new AsyncDisposableStack();
    const [bridged, cni] = [cleanUp.use(testNode()), cleanUp.use(testNode())];
    const { entry, sh, cli, lan, internet, docker } = await startMachine(backEnd, cleanUp);
    const network = cniNetwork(cni.dir, { subnet: "10.232.0.0/24" });
    network.configure();
    const nodes = [
      { node: bridged, base: 8100, flags: [] },
      { node: cni, base: 8200, flags: network.flags },
    ];
    const sync = ({ node, base, flags }: (typeof nodes)[number]) =>
      cli(node, ["sync", "-", "--load-balancer-class=vpn=100.64.0.0/10", ...flags], manifestText(objectsFrom(base)));

    // The last release opens the ports on Docker's bridge, and no request fails while its rules are replaced.
    await cli(bridged, ["sync", "-"], manifestText(objectsFrom(8100)), [await releasedBinary(LATEST_RELEASE)]);
    await using load = startLoad({ url: `http://${PUBLIC}:8100`, clients: 1, pauseMs: 20 }, internet);
    await eventually(() => load.answersSoFar().length > 0);
    for (const one of nodes) await sync(one);
    expect((await load.stop()).failures).toEqual([]);
    expect(await sh("iptables -S DOCKER-USER")).not.toContain("PODW");

    // ufw drops by default in INPUT, and a router accepts by default in FORWARD.
    await sh("iptables -A INPUT -i lo -j ACCEPT; iptables -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT");
    await sh("iptables -P INPUT DROP; iptables -P FORWARD ACCEPT");
    const pods = await Promise.all(
      nodes.map(async ({ node, base }) => {
        const web = JSON.parse((await cli(node, ["status", "web", "-o", "json"])).stdout);
        const container = docker.getContainer(web.status.containerStatuses[0].containerID.replace("docker://", ""));
        const { State, HostConfig } = await container.inspect();
        const inPod = ["nsenter", `--net=/proc/${State.Pid}/ns/net`];
        const [inner] = JSON.parse((await cli(node, ["status", "--services", "inner", "-o", "json"])).stdout).items;
        const cells = SERVICES.flatMap(([, , , reach], index) =>
          Object.entries(reach).flatMap(([address, who]) =>
            [0, 22_000].map((more) => [`${address}:${base + index + more}`, who] as const),
          ),
        ).concat([[`${inner.clusterIP}:${base}`, "pod node"]]);
        const clients = { pod: inPod, node: entry, lan: lan.entry, internet: internet.entry };
        await Promise.all(
          Object.entries(clients).map(([who, from]) =>
            expectReach(who, from, Object.fromEntries(cells.map(([place, all]) => [place, all.includes(who)]))),
          ),
        );
        return { inPod, ip: web.status.podIP, sandbox: HostConfig.NetworkMode?.replace("container:", "") ?? "" };
      }),
    );

    // An appended DROP and an inserted RETURN both count, with no pass in between.
    await sh("iptables -P FORWARD DROP; iptables -F DOCKER-USER; iptables -A DOCKER-USER -i far+ -j DROP");
    await sh(`iptables -I DOCKER-USER -s ${LAN_CLIENT} -j RETURN`);
    const opened = (open: boolean) =>
      Object.fromEntries([8100, 8101, 8200, 8201].map((port) => [`${PUBLIC}:${port}`, open]));
    await Promise.all([
      expectReach("lan", lan.entry, opened(true)),
      expectReach("internet", internet.entry, opened(false)),
    ]);

    // A pod dies while no agent runs, and a stranger gets its address.
    const serve = ["httpd", "-f", "-p", "8080", "-h", "/www"];
    await docker.getContainer(pods[0]?.sandbox ?? "").remove({ force: true });
    const stranger = await docker.createContainer({ Image: TEST_IMAGE, Cmd: serve });
    await stranger.start();
    const { NetworkSettings, State } = await stranger.inspect();
    expect(NetworkSettings.Networks.bridge?.IPAddress).toBe(pods[0]?.ip);
    await eventually(async () =>
      (await run("cat", `/proc/${State.Pid}/net/tcp`, `/proc/${State.Pid}/net/tcp6`)).includes(":1F90"),
    );
    await sh("ip neighbour flush dev docker0");
    await Promise.all([
      expectReach("node", entry, { [`${pods[0]?.ip}:8080`]: true, "127.0.0.1:8100": false }),
      expectReach("lan", lan.entry, { [`${PUBLIC}:8100`]: false }),
    ]);

    // A flush leaves route_localnet on. The pod on the host's network listens on 127.0.0.1 too.
    await sh("iptables -P INPUT ACCEPT; for table in filter mangle nat; do iptables -t $table -F; done");
    await Promise.all(
      [["nsenter", `--net=/proc/${State.Pid}/ns/net`], pods[1]?.inPod ?? []].map(async (from) => {
        await run(...from, "sh", "-ec", MISROUTE_LOCALHOST);
        await expectReach("container", from, { [`${PUBLIC}:8199`]: true, "127.0.0.1:8199": false });
      }),
    );
  },
  180_000,
);
