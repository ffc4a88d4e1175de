import { writeFileSync } from "node:fs";
import { chainPrefix, type Ruleset, USER_CHAIN } from "../../firewall/chains";
import { type Listing, otherNodesRules } from "../../firewall/iptables";
import {
  type Delivery,
  deliveriesOf,
  opensOnLocalhost,
  type PodLinks,
  serviceSubnets,
} from "../../firewall/service-rules";
import { RuleWriter } from "../../firewall/writer";
import { filtersAllBridges } from "../../host/bridge-filter";
import { forgetClosedConnections, forgetUdpFlows } from "../../host/conntrack";
import { putDeliveryFilter, removeDeliveryFilter } from "../../host/delivery-filter";
import { readKernelFile } from "../../host/kernel-files";
import { addLoopbackFilter, removeLoopbackFilter } from "../../host/loopback-filter";
import { hasNftTable } from "../../host/nftables";
import { isInContainer, sharesNetworkWithEngine } from "../../host/processes";
import {
  changeLoopbackRoute,
  enableHairpin,
  type PodCable,
  type Route,
  readAddresses,
  readCable,
  readRoutes,
} from "../../host/routes";
import { describeHolder, readListeners } from "../../host/sockets";
import { readConnections, readListeningPorts, type TcpConnection } from "../../host/tcp-connections";
import type { Clock } from "../../lib/clock";
import { digest } from "../../lib/digest";
import { ifPresent } from "../../lib/errors";
import { contains, type Subnet, subnetText } from "../../lib/ipv4";
import type { PodNetwork, RoutingTable } from "../../model/routing-table";
import type { Dataplane, MachineNetwork, TakenPort } from "../dataplane";
import { InPodRules, podPurposes } from "./in-pod-rules";
import { mayLeaveStaleFlows, staleFlowTest, type UdpTargets, udpTargets } from "./udp-flows";

/** The kernel takes any number but 0 for "on". The value 2 shows that podwright turned it on, and may turn it off. */
const ON_BY_US = "2";

const localnetFile = (device: string): string => `/proc/sys/net/ipv4/conf/${device}/route_localnet`;

/** A node's routes are known by their metric. */
function routeMetric(owner: string): number {
  return 2 ** 28 + Number.parseInt(digest(owner).slice(0, 7), 16);
}

/** Removes all that a node's Services have put in the kernel. If there is nothing, it does not run iptables. */
export async function removeServiceRules(owner: string, clock: Clock): Promise<void> {
  // Routes are added before the rules and removed after them, so a node without routes has no rules.
  if (readRoutes().some(({ metric }) => metric === routeMetric(owner))) await new LinuxDataplane(owner, clock).clear();
}

export async function readMachineNetwork(
  owner: string,
): Promise<Pick<MachineNetwork, "routes" | "addresses" | "listeners">> {
  return {
    routes: readRoutes().filter(({ metric }) => metric !== routeMetric(owner)),
    addresses: readAddresses(),
    listeners: (await readListeners()).map((listener) => ({
      ...listener,
      get holder() {
        return describeHolder(listener);
      },
    })),
  };
}

/**
 * LinuxDataplane implements Services as iptables chains. A loopback route lets the node itself reach their addresses,
 * and keeps traffic to them from leaving the machine.
 */
export class LinuxDataplane implements Dataplane {
  readonly #prefix: string;
  readonly #metric: number;
  readonly #inPods: InPodRules;
  readonly #rules: RuleWriter;
  #engineSeen: boolean;
  #udp: UdpTargets = new Map();
  #hairpins = new Set<string>();
  /** The keys are sandbox IDs. */
  #cables = new Map<string, PodCable | undefined>();
  #linked: { pods: PodNetwork[]; links: PodLinks } | undefined;
  #hasUserChain = false;
  /** The next write may put back rules that were lost. */
  #surveyed = true;
  /** These devices have been given the loopback filter since the last survey. */
  readonly #filtered = new Set<string>();
  /** These veths have been given a delivery filter since the last survey. */
  #delivered = new Set<string>();

  constructor(
    private readonly owner: string,
    clock: Clock,
    needsEngine = true,
  ) {
    this.#engineSeen = !needsEngine;
    this.#prefix = chainPrefix(owner);
    this.#rules = new RuleWriter(this.#prefix, clock);
    this.#metric = routeMetric(owner);
    this.#inPods = new InPodRules(this.#prefix, clock, this.isAlive);
  }

  async survey(): Promise<MachineNetwork> {
    this.#engineSeen ||= sharesNetworkWithEngine();
    if (!this.#engineSeen) throw new Error("the engine is rootless, or runs in another network or PID namespace");
    const [found, network] = await Promise.all([this.#rules.read(), readMachineNetwork(this.owner)]);
    this.#hasUserChain = found.filter.has(USER_CHAIN);
    this.#surveyed = true;
    this.#filtered.clear();
    this.#delivered.clear();
    this.#linked = undefined;
    return {
      ...network,
      otherNodesPorts: otherNodesPorts(found, this.#prefix),
      hasRules: found.nat.has(`${this.#prefix}SERVICES`),
      obstacle: obstacleIn(found),
    };
  }

  async apply(table: RoutingTable): Promise<void> {
    const routes = readRoutes();
    const links = this.#linksOf(table.pods, routes);
    const subnets = serviceSubnets(table);
    const present = new Set(routes.filter(({ metric }) => metric === this.#metric).map(subnetText));
    for (const subnet of subnets)
      if (!present.has(subnetText(subnet))) changeLoopbackRoute("add", subnet, this.#metric);
    this.#enableHairpins(table);
    const localnet = opensOnLocalhost(table) ? links.devices : [];
    await this.#releaseDevices(localnet);
    await this.#deliver(deliveriesOf(table, links));
    const changed = await this.#rules.write({ kind: "services", table, links });
    for (const device of localnet) this.#allowLocalhost(device);
    this.#removeRoutes(routes, subnets);
    if (changed) this.#updateFlows(udpTargets(table));
    this.#surveyed = false;
    // This comes last, so that the node's own rules are written even if nsenter is missing.
    await this.#inPods.apply(podPurposes(table, links));
  }

  async clear(): Promise<void> {
    await this.#rules.listing();
    await this.#releaseDevices([]);
    await this.#deliver([]);
    const changed = await this.#rules.write({ kind: "nothing" });
    this.#removeRoutes(readRoutes(), []);
    if (changed) this.#forgetFlows(new Map());
    await this.#inPods.apply([]);
  }

  isAlive({ sandbox }: PodNetwork): boolean {
    return isInContainer(sandbox.pid, sandbox.id);
  }

  connections({ sandbox, hostNetwork }: PodNetwork, ports: number[]): TcpConnection[] {
    // Connections over loopback are ignored, because a pod's containers may keep those to each other for good.
    return readConnections(sandbox).filter(({ port, isLoopback }) =>
      hostNetwork ? ports.includes(port) : !isLoopback,
    );
  }

  listeningPorts({ sandbox }: PodNetwork): number[] | undefined {
    return readListeningPorts(sandbox);
  }

  forgetClosedConnections({ ip, hostNetwork }: PodNetwork): void {
    if (!hostNetwork) forgetClosedConnections(ip);
  }

  /** Turns off route_localnet on the devices that are not in `localnet`, unless another node needs it there. */
  async #releaseDevices(localnet: string[]): Promise<void> {
    const guarded = guardedDevices((await this.#rules.known()).filter.get(`${this.#prefix}INPUT`) ?? []);
    const released = guarded.filter((device) => !localnet.includes(device));
    if (released.length === 0) return;
    const shared = guardedDevices(otherNodesRules((await this.#rules.listing()).filter, this.#prefix, "INPUT"));
    for (const device of released.filter((one) => !shared.includes(one))) {
      if (readKernelFile(localnetFile(device)).trim() === ON_BY_US) setKernelFile(localnetFile(device), "0");
      removeLoopbackFilter(device);
      this.#filtered.delete(device);
    }
  }

  /** Keeps a delivery filter for each of `wanted`. The chain DELIVER tells which filters there were before. */
  async #deliver(wanted: Delivery[]): Promise<void> {
    const places = new Set(wanted.map(({ ip, bridge }) => `${ip} ${bridge}`));
    for (const rule of (await this.#rules.known()).mangle.get(`${this.#prefix}DELIVER`) ?? []) {
      const [, ip, bridge] = /^-d ([\d.]+)\S* -o (\S+)/.exec(rule) ?? [];
      if (ip && bridge && !places.has(`${ip} ${bridge}`)) removeDeliveryFilter(bridge, ip);
    }
    for (const { ip, bridge, veth } of wanted) if (!this.#delivered.has(veth)) putDeliveryFilter(bridge, ip, veth);
    this.#delivered = new Set(wanted.map(({ veth }) => veth));
  }

  /** Turns on route_localnet. A flush of the firewall leaves that on, so it comes with a filter that a flush leaves too. */
  #allowLocalhost(device: string): void {
    const value = readKernelFile(localnetFile(device)).trim();
    if (value !== "0" && (value !== ON_BY_US || this.#filtered.has(device))) return;
    addLoopbackFilter(device);
    this.#filtered.add(device);
    if (value === "0") setKernelFile(localnetFile(device), ON_BY_US);
  }

  /** Looks at all pods only if one has come or gone, or after a survey. */
  #linksOf(pods: PodNetwork[], routes: Route[]): PodLinks {
    if (this.#linked?.pods === pods) return this.#linked.links;
    const links = {
      ...podDevices(pods, routes),
      cables: this.#readCables(pods),
      // The physdev match loads br_netfilter, which would change how all of the machine's bridges are filtered.
      seesPorts: filtersAllBridges(4),
      hasUserChain: this.#hasUserChain,
    };
    this.#linked = { pods, links };
    return links;
  }

  #readCables(pods: PodNetwork[]): PodLinks["cables"] {
    const known = this.#cables;
    const cabled = pods.filter(({ hostNetwork }) => !hostNetwork);
    this.#cables = new Map(cabled.map(({ sandbox: { id, pid } }) => [id, known.get(id) ?? readCable(pid)]));
    return new Map(
      cabled.flatMap(({ ip, sandbox }) => {
        const cable = this.#cables.get(sandbox.id);
        return cable ? [[ip, cable]] : [];
      }),
    );
  }

  /** Without hairpin mode, the bridge drops a pod's connection that a Service sends back to the same pod. */
  #enableHairpins({ services, pods }: RoutingTable): void {
    const backends = new Set(services.flatMap(({ otherPorts }) => otherPorts.map(({ pod }) => pod)));
    for (const { sandbox, hostNetwork } of backends)
      if (!hostNetwork && !this.#hairpins.has(sandbox.id)) enableHairpin(sandbox.pid);
    const done = pods.filter((pod) => backends.has(pod) || this.#hairpins.has(pod.sandbox.id));
    this.#hairpins = new Set(done.map(({ sandbox }) => sandbox.id));
  }

  #removeRoutes(routes: Route[], keep: Subnet[]): void {
    const kept = new Set(keep.map(subnetText));
    for (const route of routes)
      if (route.metric === this.#metric && !kept.has(subnetText(route)))
        changeLoopbackRoute("remove", route, this.#metric);
  }

  /** The search takes about 10 ms, so it is left out where it can find nothing. */
  #updateFlows(targets: UdpTargets): void {
    if (this.#surveyed || mayLeaveStaleFlows(this.#udp, targets)) this.#forgetFlows(targets);
    else this.#udp = targets;
  }

  #forgetFlows(targets: UdpTargets): void {
    forgetUdpFlows(staleFlowTest(this.#udp, targets, readAddresses()));
    this.#udp = targets;
  }
}

function setKernelFile(path: string, value: string): void {
  ifPresent(() => writeFileSync(path, value, { flag: "r+" }));
}

function guardedDevices(rules: string[]): string[] {
  return [...new Set(rules.flatMap((rule) => /^(?:-[sd] \S+ )?-i (\S+)/.exec(rule)?.[1] ?? []))];
}

function otherNodesPorts({ nat }: Ruleset, prefix: string): TakenPort[] {
  return ["NODEPORTS", "EXTERNAL"]
    .flatMap((name) => otherNodesRules(nat, prefix, name))
    .flatMap((rule) => {
      const [, address, protocol, port, name] =
        /(?:-d ([\d.]+)\/32 )?-p (\w+) .*--dport (\d+) .*--comment "?([\w/.-]+)/.exec(rule) ?? [];
      const holder = `Service ${name} of another podwright node on this machine`;
      return protocol ? [{ address, protocol: protocol.toUpperCase(), port: Number(port), holder }] : [];
    });
}

function obstacleIn({ unlisted: [table] = [] }: Listing): string | undefined {
  if (table) {
    const cause = `the firewall's table "ip ${table}" has an nft rule that iptables cannot list`;
    return `${cause}, so Services may not answer. Move that rule to a table of its own`;
  }
  if (!hasNftTable("docker-bridges")) return undefined;
  const cause = "Docker runs with firewall-backend nftables, and drops what other hosts send to Services' open ports";
  return `${cause}. Set "firewall-backend": "iptables" in its daemon.json`;
}

function podDevices(pods: PodNetwork[], routes: Route[]): Pick<PodLinks, "devices" | "unfilteredSubnets"> {
  const narrowestFirst = routes.filter(({ prefix }) => prefix > 0).sort((a, b) => b.prefix - a.prefix);
  const used = new Set(
    pods.flatMap(({ ip, hostNetwork }) =>
      hostNetwork ? [] : (narrowestFirst.find((route) => contains(route, ip)) ?? []),
    ),
  );
  return {
    devices: [...new Set([...used].map(({ device }) => device))].sort(),
    unfilteredSubnets: filtersAllBridges(4) ? [] : [...used].filter(({ prefix }) => prefix < 32),
  };
}
