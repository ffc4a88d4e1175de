import { join } from "node:path";
import { decode } from "dns-packet";
import { DNS_PORT } from "../../../core/model/dns";
import type { Snapshot } from "../../../core/model/view";
import { run } from "../../../scripts/tool";
import { query, upstreamServer } from "../../support/dns";
import { manifestText, pod, shell } from "../../support/pods";
import { machineResolver } from "../../support/resolvers";
import { service } from "../../support/services";
import { coreDnsPath } from "../contenders/coredns";
import { startPodwright } from "../contenders/podwright";
import { inTurn } from "../contenders/start";
import { type Equipment, Lab, writeFile } from "../lab";
import type { Measure } from "../measures";
import type { ContenderName, Options } from "../options";
import type { Results } from "../results";

const TURN_MS = 1500;
const IN_FLIGHT = 8;
const OWN = { name: "web.default.svc.cluster.local", address: "192.0.2.7" };
const OUTSIDE = { name: "db.example.test", address: "192.0.2.9" };

/** Each case has podwright's row and CoreDNS's, and a way to take one sample from a server's address. */
const CASES: { rows: [Measure, Measure]; sample(server: string): Promise<number> }[] = [
  { rows: ["lookup", "lookupCoreDns"], sample: async (server) => 1e6 / (await queryRate(server, OWN, 1)) },
  { rows: ["ownNames", "ownNamesCoreDns"], sample: (server) => queryRate(server, OWN, IN_FLIGHT) },
  { rows: ["outsideNames", "outsideNamesCoreDns"], sample: (server) => queryRate(server, OUTSIDE, IN_FLIGHT) },
];

/** Measures podwright's name server against CoreDNS. Both are pods behind a Service on one node, with the same upstream. */
export async function measureDns(equipment: Equipment, name: ContenderName, options: Options, results: Results) {
  const rows = CASES.flatMap((one) => one.rows);
  await results.measure(name, rows, async (record) => {
    await using lab = new Lab(equipment, 10);
    const { podwright } = await startPodwright(lab, name);
    const cli = (...args: string[]): Promise<string> => run(...(podwright?.cli(...args) ?? []));
    const [bridge] = JSON.parse(await run("ip", "-json", "-4", "address", "show", "docker0"));
    const gateway: string = bridge.addr_info[0].local;
    using _upstream = await upstreamServer(gateway, DNS_PORT, { [OUTSIDE.name]: OUTSIDE.address });
    await using _resolver = await machineResolver(lab.folder(), gateway);

    // This gives both servers the same A record.
    const objects = [service("web", { type: "ExternalName", externalName: OWN.address }), ...coreDns(lab, gateway)];
    await cli("sync", writeFile(join(lab.folder(), "dns.yaml"), manifestText(objects)));
    const services: Snapshot["services"] = JSON.parse(await cli("status", "--services", "-A", "-o", "json")).items;
    const addressOf = (wanted: string): string => services.find((one) => one.name === wanted)?.clusterIP ?? "";
    for (const {
      rows: [ours, theirs],
      sample,
    } of CASES) {
      const servers = [[ours, addressOf("kube-dns")] as const, [theirs, addressOf("coredns")] as const];
      for (let round = 0; round < options.rounds; round++)
        for (const [row, address] of inTurn(servers, round)) record(row, await sample(address));
    }
  });
}

/** Like podwright's server, this CoreDNS serves a zone file and caches nothing. */
function coreDns(lab: Lab, upstream: string): object[] {
  const folder = lab.folder();
  const zone = `cluster.local. 5 IN SOA ns.dns.cluster.local. hostmaster.cluster.local. 1 7200 1800 86400 5\n${OWN.name}. 5 IN A ${OWN.address}\n`;
  writeFile(join(folder, "zone"), zone);
  writeFile(join(folder, "Corefile"), `cluster.local {\n file /conf/zone\n}\n. {\n forward . ${upstream}\n}\n`);
  const paths = { coredns: coreDnsPath(), conf: folder };
  const container = shell("main", "exec /coredns -conf /conf/Corefile", {
    resources: { requests: { cpu: "100m" } },
    startupProbe: { tcpSocket: { port: DNS_PORT }, periodSeconds: 1, failureThreshold: 30 },
    volumeMounts: Object.keys(paths).map((name) => ({ name, mountPath: `/${name}`, readOnly: true })),
  });
  const volumes = Object.entries(paths).map(([name, path]) => ({ name, hostPath: { path } }));
  return [
    pod("server", { containers: [container], volumes }, { labels: { app: "coredns" } }),
    service("coredns", { ports: [{ port: DNS_PORT, protocol: "UDP" }] }),
  ];
}

/** Returns the answers a second to `clients` sockets, each with one query in flight. A wrong or lost answer is an error. */
async function queryRate(hostname: string, { name, address }: typeof OWN, clients: number): Promise<number> {
  const message = query(name);
  const begun = performance.now();
  let answered = 0;
  const ask = async (): Promise<void> => {
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const socket = await Bun.udpSocket({
      connect: { hostname, port: DNS_PORT },
      socket: {
        data(own, reply) {
          const [first] = decode(reply).answers ?? [];
          if (first?.type !== "A" || first.data !== address)
            return reject(new Error(`${hostname} misanswered ${name}`));
          answered++;
          if (performance.now() - begun < TURN_MS) own.send(message);
          else resolve();
        },
        error: (_, error) => reject(error),
      },
    });
    const timer = setTimeout(() => reject(new Error(`${hostname} lost a query for ${name}`)), 4 * TURN_MS);
    socket.send(message);
    await promise.finally(() => {
      clearTimeout(timer);
      socket.close();
    });
  };
  await Promise.all(Array.from({ length: clients }, ask));
  return answered / ((performance.now() - begun) / 1000);
}
