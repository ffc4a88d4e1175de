import { DELIVERY_MARK } from "../host/delivery-filter";
import { LOCALHOST_REPLY_MARK } from "../host/loopback-filter";
import type { PodCable } from "../host/routes";
import { contains, type Subnet, singleAddress, subnetText } from "../lib/ipv4";
import type { OwnName, PortRoute, RoutingTable, ServiceRoute } from "../model/routing-table";
import { type OpenPort, portText } from "../model/service";
import { chainOf, emptyRuleset, portMatch, type Ruleset, USER_CHAIN } from "./chains";

/** PodLinks says how the machine reaches its pods. */
export interface PodLinks {
  devices: string[];
  /**
   * These are the pods' subnets if the firewall does not see bridged traffic. Connections within them are masqueraded,
   * or their replies would not be translated back.
   */
  unfilteredSubnets: Subnet[];
  /** The keys are the pods' addresses. */
  cables: Map<string, PodCable>;
  /** The firewall sees by which port a packet has entered a bridge. */
  seesPorts: boolean;
  /** The firewall has Docker's chain for the administrator's rules. */
  hasUserChain: boolean;
}

/** This connection mark tells the connections to our open ports from those to a port that Docker has published. */
const OPEN_PORT_MARK = "0x20000000/0x20000000";

/** A Delivery is a pod behind an open port, with the way to it. See `putDeliveryFilter`. */
export interface Delivery {
  ip: string;
  bridge: string;
  veth: string;
}

/** Pods that are not ready count too, so that a change of readiness rewrites one table and not two. */
export function deliveriesOf({ services }: RoutingTable, { cables }: PodLinks): Delivery[] {
  const backends = services.flatMap(({ open, members }) => (open.length > 0 ? members : []));
  return [...new Set(backends.map(({ ip }) => ip))].flatMap((ip) => {
    const { bridge, hostDevice } = cables.get(ip) ?? {};
    return bridge && hostDevice ? [{ ip, bridge, veth: hostDevice }] : [];
  });
}

/** A Target is where a rule sends a connection. Session affinity knows it by its `uid`. */
export interface Target {
  uid: string;
  ip: string;
  hostNetwork?: boolean;
  port?: number;
}

export function targetsOf({ backends, outside = [] }: Pick<PortRoute, "backends" | "outside">): Target[] {
  return [
    ...backends.map(({ pod: { uid, ip, hostNetwork }, port }) => ({ uid, ip, hostNetwork, port })),
    ...outside.map(({ ip, port }) => ({ uid: ip, ip, port })),
  ];
}

/** Returns the Service range, and the addresses that Services have outside it. */
export function serviceSubnets({ range, services }: RoutingTable): Subnet[] {
  return [
    range,
    ...services.filter(({ address }) => !contains(range, address)).map(({ address }) => singleAddress(address)),
  ];
}

export function opensOnLocalhost({ services, nodePortAddresses: ranges }: RoutingTable): boolean {
  const allowed = ranges.length === 0 || ranges.some((range) => contains(range, "127.0.0.1"));
  return services.some(({ open }) => open.some(({ address }) => (address ? address === "127.0.0.1" : allowed)));
}

/** Returns a match for the connections that were made to an open port, and translated. */
function cameTo({ protocol, port, address }: OpenPort): string {
  return `-p ${protocol.toLowerCase()} -m conntrack --ctstate DNAT${address ? ` --ctorigdst ${address}` : ""} --ctorigdstport ${port}`;
}

const cameToAddress = (subnet: string): string => `-m conntrack --ctstate DNAT --ctorigdst ${subnet}`;

/** The Router keeps a ServiceRoute while its pods stay as they are, so its chains are made once for each prefix. */
const knownChains = new WeakMap<ServiceRoute, Map<string, [string, string[]][]>>();

/** Returns the chains of a node's Services. */
export function serviceRules(prefix: string, table: RoutingTable, links: PodLinks): Ruleset {
  const subnets = serviceSubnets(table).map(subnetText);
  const open = table.services.flatMap((service) => service.open);
  const named = (chains: Record<string, string[]>): [string, string[]][] =>
    Object.entries(chains).map(([name, rules]) => [prefix + name, rules]);
  const toAddress = subnets.map(cameToAddress);
  const toOpenPort = open.map(cameTo);
  const localnet = opensOnLocalhost(table) ? links.devices : [];
  const outside = [
    ...new Set(table.services.flatMap(({ ports }) => ports.flatMap((port) => port.outside ?? [])).map(({ ip }) => ip)),
  ];
  const proxies = table.pods.filter(({ isProxy }) => isProxy).map(({ ip }) => ip);
  const untranslated = "-m conntrack ! --ctstate DNAT -j RETURN";
  const opened = (address: boolean): string[] =>
    table.services.flatMap((service) =>
      service.open
        .filter((port) => address === (port.address !== undefined))
        .flatMap((port) => openRules(prefix, service, port)),
    );
  const onNode = (
    table.nodePortAddresses.length === 0 ? [""] : table.nodePortAddresses.map((one) => `-d ${subnetText(one)} `)
  ).map((range) => `${range}-m addrtype --dst-type LOCAL -j ${prefix}NODEPORTS`);
  const toOpenChains = [`-j ${prefix}EXTERNAL`, ...onNode];

  const nat = named({
    ARRIVING: [
      // Translation comes before the kernel's check that a packet for 127.0.0.1 is the machine's own.
      "-d 127.0.0.0/8 -j RETURN",
      // Only pods are led from a Service's address. Another host that routes the range here is refused.
      ...links.devices.flatMap((device) => subnets.map((subnet) => `-i ${device} -d ${subnet} -j ${prefix}ADDRESSES`)),
      // A process of the machine keeps its port, even one that it opens while no agent runs.
      ...(open.length > 0 ? ["-m addrtype --dst-type LOCAL -m socket --nowildcard -j RETURN"] : []),
      ...toOpenChains,
    ],
    // This chain cannot look for sockets. So the node's own connections reach a process that binds an open port, or a
    // port that Docker publishes over one on 127.0.0.1, only after the next survey or `sync`.
    SERVICES: [...subnets.map((subnet) => `-d ${subnet} -j ${prefix}ADDRESSES`), ...toOpenChains],
    ADDRESSES: table.services.map(
      ({ name, address }) => `-d ${address} -m comment --comment ${name} -g ${chainOf(prefix, name)}`,
    ),
    EXTERNAL: opened(true),
    NODEPORTS: [
      // The other loopback addresses have servers of their own, such as systemd-resolved.
      "-m iprange --dst-range 127.0.0.2-127.255.255.255 -j RETURN",
      ...open.flatMap((port) => (port.except ?? []).map((address) => `-d ${address} ${portMatch(port)} -j RETURN`)),
      ...opened(false),
    ],
    SNAT: [untranslated, ...[...toAddress, ...toOpenPort].map((ours) => `${ours} -j ${prefix}MASQUERADE`)],
    // Only connections whose reply would not come back through the machine are masqueraded. Other clients keep their
    // address.
    MASQUERADE: [
      "-s 127.0.0.0/8 ! -o lo",
      ...links.unfilteredSubnets.map(subnetText).map((subnet) => `-s ${subnet} -d ${subnet}`),
      ...table.pods.filter(({ hostNetwork }) => !hostNetwork).map(({ ip }) => `-s ${ip} -d ${ip}`),
      ...outside.map((ip) => `-d ${ip}`),
    ].map((match) => `${match} -j MASQUERADE --random-fully`),
  });

  const mangle = named({
    REPLIES: [
      ...localnet.map(
        (device) =>
          `-i ${device} -m conntrack --ctdir REPLY --ctorigsrc 127.0.0.0/8 -j MARK --or-mark ${LOCALHOST_REPLY_MARK}`,
      ),
      `-p tcp -m conntrack --ctstate INVALID -g ${prefix}INVALID`,
      "-p tcp ! --tcp-flags SYN SYN -j RETURN",
      ...proxies.map((ip) => `-d ${ip} -m conntrack --ctdir REPLY -g ${prefix}SENDER`),
      untranslated,
      ...toAddress.map((ours) => `${ours} --ctdir REPLY -g ${prefix}SENDER`),
      `-m connmark ! --mark ${OPEN_PORT_MARK} -j RETURN`,
      ...toOpenPort.map((ours) => `${ours} --ctdir REPLY -g ${prefix}SENDER`),
    ],
    // A TCP connection cannot open without its SYN, so its other packets take the usual way.
    LEAVING: [
      "-p tcp ! --tcp-flags SYN SYN -j RETURN",
      `-m connmark --mark ${OPEN_PORT_MARK} -m conntrack --ctdir ORIGINAL -g ${prefix}DELIVER`,
    ],
    DELIVER: deliveriesOf(table, links).map(
      ({ ip, bridge }) => `-d ${ip} -o ${bridge} -j MARK --or-mark ${DELIVERY_MARK}`,
    ),
    // A packet that conntrack calls invalid is not translated back, and the client's answer to it resets the connection.
    INVALID: [...links.cables.keys()].map((ip) => `-s ${ip} -j DROP`),
    // While no agent runs, a pod's address may go to another container. That one must not answer for the Service.
    SENDER: [...links.cables].flatMap(([ip, { mac, hostDevice }]) => [
      `-s ${ip} -m mac ! --mac-source ${mac} -j DROP`,
      // Docker before 28 derives the MAC address from the IP address, so only the bridge's port tells the two apart.
      ...(hostDevice && links.seesPorts
        ? [`-s ${ip} -m physdev --physdev-is-in ! --physdev-in ${hostDevice} -j DROP`]
        : []),
    ]),
  });

  const toHostNetwork = table.services
    .filter(({ otherPorts }) => otherPorts.some(({ pod }) => pod.hostNetwork))
    .flatMap((service) => [cameToAddress(service.address), ...service.open.map(cameTo)]);
  const filter = named({
    INPUT: [
      // These devices have route_localnet on, and that must not open the machine's loopback servers to pods.
      ...localnet.flatMap((device) => [
        `-i ${device} -d 127.0.0.0/8 -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP`,
        `-i ${device} -s 127.0.0.0/8 -j DROP`,
      ]),
      ...toHostNetwork.map((ours) => `! -i lo ${ours} --ctdir ORIGINAL -g ${prefix}HOSTNETWORK`),
    ],
    // Connections to a pod on the host's network are not forwarded, yet the same rules decide on them.
    HOSTNETWORK: toHostNetwork.length === 0 ? [] : [...(links.hasUserChain ? [`-j ${USER_CHAIN}`] : []), "-j ACCEPT"],
    FORWARD: [
      `-j ${prefix}REFUSE`,
      // The front door reaches pods wherever a Service would, even if the machine lets no container reach another.
      ...proxies.flatMap((ip) => [
        `-m conntrack --ctstate ESTABLISHED,RELATED --ctorigsrc ${ip} -j ACCEPT`,
        ...links.devices.map((device) => `-i ${device} -s ${ip} -j ${prefix}PROXIED`),
      ]),
      untranslated,
      // The device tells our connections from someone else's forward of the same port, such as one to a VM.
      ...links.devices.flatMap((device) => [
        `-o ${device} -m conntrack --ctdir ORIGINAL -j ${prefix}ACCEPT`,
        `-i ${device} -m conntrack --ctdir REPLY -j ${prefix}ACCEPT`,
      ]),
      ...outside.map((ip) => `-m conntrack --ctreplsrc ${ip} -j ${prefix}ACCEPT`),
    ],
    PROXIED: proxies.length > 0 ? [...links.cables.keys()].map((ip) => `-d ${ip} -j ACCEPT`) : [],
    ACCEPT: [...toAddress, ...toOpenPort].map((ours) => `${ours} -j ACCEPT`),
    // A packet that still has a Service's address here was not translated, so the Service has no pod for it.
    REFUSE: subnets.map((subnet) => `-d ${subnet} -g ${prefix}REJECT`),
    REJECT: ["-p tcp -j REJECT --reject-with tcp-reset", "-j REJECT"],
  });
  return {
    filter: new Map(filter),
    mangle: new Map(mangle),
    nat: new Map([
      ...nat,
      ...table.services.flatMap((service) =>
        knownChains
          .getOrInsertComputed(service, () => new Map())
          .getOrInsertComputed(prefix, () => serviceChains(prefix, service)),
      ),
    ]),
  };
}

function openRules(prefix: string, { name, sourceRanges }: ServiceRoute, open: OpenPort): string[] {
  const chain = chainOf(prefix, `${name} ${portText({ ...open, port: open.servicePort })}`);
  const match = `${open.address ? `-d ${open.address} ` : ""}${portMatch(open)}`;
  return (sourceRanges?.map((range) => `-s ${subnetText(range)} `) ?? [""]).flatMap((source) => [
    `${source}${match} -j CONNMARK --set-xmark ${OPEN_PORT_MARK}`,
    `${source}${match} -m comment --comment ${name} -j ${chain}`,
  ]);
}

function serviceChains(prefix: string, service: ServiceRoute): [string, string[]][] {
  const chainFor = (port: Pick<OpenPort, "protocol" | "port">): string =>
    chainOf(prefix, `${service.name} ${portText(port)}`);
  return [
    [
      chainOf(prefix, service.name),
      [
        ...service.ports.map((port) => `${portMatch(port)} -g ${chainFor(port)}`),
        ...balance(prefix, service, targetsOf({ backends: service.otherPorts }), ""),
      ],
    ],
    ...service.ports.map((port): [string, string[]] => [
      chainFor(port),
      // If there is no backend, a connection to an open port is sent to the Service's address, where it is refused.
      targetsOf(port).length === 0
        ? [`-j DNAT --to-destination ${service.address}`]
        : balance(prefix, service, targetsOf(port), `-p ${port.protocol.toLowerCase()} `),
    ]),
  ];
}

/**
 * Returns rules that take the backends in turn. With session affinity, the kernel keeps each backend's recent clients.
 */
function balance(
  prefix: string,
  { name, affinitySeconds }: ServiceRoute,
  backends: Target[],
  protocol: string,
): string[] {
  const recent = ({ uid }: Target, action: string): string =>
    affinitySeconds ? `-m recent --name ${chainOf(prefix, `${name} ${uid}`)} ${action} ` : "";
  const returning = (affinitySeconds ? backends : []).map(
    (backend) => `${protocol}${recent(backend, `--update --seconds ${affinitySeconds} --reap`)}${sendTo(backend)}`,
  );
  const inTurn = backends.map((backend, index) => {
    const left = backends.length - index;
    const turn = left > 1 ? `-m statistic --mode nth --every ${left} --packet 0 ` : "";
    return `${protocol}${turn}${recent(backend, "--set")}${sendTo(backend)}`;
  });
  return [...returning, ...inTurn];
}

function sendTo({ ip, hostNetwork, port }: Target): string {
  // A node with no IPv4 address of its own is reached on that of the client's interface.
  if (hostNetwork && (ip.startsWith("127.") || ip.includes(":")))
    return `-j REDIRECT${port ? ` --to-ports ${port}` : ""}`;
  return `-j DNAT --to-destination ${ip}${port ? `:${port}` : ""}`;
}

/** Returns the chains for the network of a pod that is named like its Service. */
export function ownNameRules(prefix: string, { pod, address, ports }: OwnName): Ruleset {
  const rules = ports.map((port) => `-d ${pod.ip} ${portMatch(port)} -j DNAT --to-destination ${address}`);
  return { ...emptyRuleset(), nat: new Map(rules.length > 0 ? [[`${prefix}SERVICES`, rules]] : []) };
}

/** Returns the chains for the front door's network. A container that gets a dead pod's address must not answer for it. */
export function senderRules(prefix: string, senders: { ip: string; mac: string }[]): Ruleset {
  const rules = senders.map(({ ip, mac }) => `-s ${ip} -m mac ! --mac-source ${mac} -j DROP`);
  const chains: [string, string[]][] = [
    [`${prefix}REPLIES`, [`-p tcp --tcp-flags SYN,ACK SYN,ACK -j ${prefix}SENDER`]],
    [`${prefix}SENDER`, rules],
  ];
  return { ...emptyRuleset(), mangle: new Map(rules.length > 0 ? chains : []) };
}
