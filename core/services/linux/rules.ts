import { digest } from "../../lib/digest";
import { contains, type Subnet, singleAddress, subnetText } from "../../lib/ipv4";
import { type OpenPort, portText } from "../../model/service";
import type { Backend, RoutingTable, ServiceRoute } from "../dataplane";

export type TableName = "filter" | "nat";
/** Chains maps a chain's name to its rules. */
export type Chains = Map<string, string[]>;
export type Ruleset = Record<TableName, Chains>;

/** PodLinks says how the machine reaches its pods. */
export interface PodLinks {
  devices: string[];
  /**
   * These are the pods' subnets if the firewall does not see bridged traffic. Connections within them are masqueraded,
   * or their replies would not be translated back.
   */
  unfilteredSubnets: Subnet[];
}

/** Returns the prefix of a node's chain names. It is short because a chain's name has at most 28 characters. */
export function chainPrefix(owner: string): string {
  return `PODW-${digest(owner).slice(0, 8)}-`;
}

/** HOOKS lists the jumps from the machine's chains to ours. */
export const HOOKS = [
  { table: "nat", from: "PREROUTING", to: "ARRIVING", place: "last" },
  { table: "nat", from: "OUTPUT", to: "SERVICES", place: "last" },
  { table: "nat", from: "POSTROUTING", to: "SNAT", place: "first" },
  { table: "filter", from: "INPUT", to: "INPUT", place: "first" },
  { table: "filter", from: "OUTPUT", to: "REFUSE", place: "first" },
  // Docker keeps DOCKER-USER ahead of its own rules, which would drop what it did not publish.
  { table: "filter", from: "DOCKER-USER", to: "FORWARD", place: "last" },
  { table: "filter", from: "FORWARD", to: "FORWARD", place: "last" },
] as const;

/** Returns the Service range, and the addresses that Services have outside it. */
export function serviceSubnets({ range, services }: RoutingTable): Subnet[] {
  return [
    range,
    ...services.filter(({ address }) => !contains(range, address)).map(({ address }) => singleAddress(address)),
  ];
}

export function opensOnLocalhost({ services, nodePortAddresses: ranges }: RoutingTable): boolean {
  const allowed = ranges.length === 0 || ranges.some((range) => contains(range, "127.0.0.1"));
  return allowed && services.some(({ open }) => open.some(({ address }) => !address));
}

/** Returns all of a node's chains. They use no packet marks, which are left to other users of the firewall. */
export function rulesFor(prefix: string, table: RoutingTable, links: PodLinks): Ruleset {
  const subnets = serviceSubnets(table).map(subnetText);
  const open = table.services.flatMap((service) => service.open);
  const named = (chains: Record<string, string[]>): [string, string[]][] =>
    Object.entries(chains).map(([name, rules]) => [prefix + name, rules]);
  const toAddress = subnets.map((subnet) => `-m conntrack --ctstate DNAT --ctorigdst ${subnet}`);
  const toOpenPort = open.map(
    ({ protocol, port, address }) =>
      `-p ${protocol.toLowerCase()} -m conntrack --ctstate DNAT${address ? ` --ctorigdst ${address}` : ""} --ctorigdstport ${port}`,
  );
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

  const nat = named({
    ARRIVING: [
      // A process of the machine keeps its port, even one that it opens while no agent runs.
      ...(open.length > 0 ? ["-m addrtype --dst-type LOCAL -m socket --nowildcard -j RETURN"] : []),
      `-j ${prefix}SERVICES`,
    ],
    SERVICES: [...subnets.map((subnet) => `-d ${subnet} -j ${prefix}ADDRESSES`), `-j ${prefix}EXTERNAL`, ...onNode],
    ADDRESSES: table.services.map(
      ({ name, address }) => `-d ${address} -m comment --comment ${name} -g ${chainOf(prefix, name)}`,
    ),
    EXTERNAL: opened(true),
    // The other loopback addresses have servers of their own, such as systemd-resolved.
    NODEPORTS: ["-m iprange --dst-range 127.0.0.2-127.255.255.255 -j RETURN", ...opened(false)],
    SNAT: [untranslated, ...[...toAddress, ...toOpenPort].map((ours) => `${ours} -j ${prefix}MASQUERADE`)],
    // Only connections whose reply would not come back through the machine are masqueraded. Other clients keep their
    // address.
    MASQUERADE: [
      "-s 127.0.0.0/8 ! -o lo",
      ...links.unfilteredSubnets.map(subnetText).map((subnet) => `-s ${subnet} -d ${subnet}`),
      ...table.pods.filter(({ hostNetwork }) => !hostNetwork).map(({ ip }) => `-s ${ip} -d ${ip}`),
    ].map((match) => `${match} -j MASQUERADE --random-fully`),
  });

  const filter = named({
    // These devices have route_localnet on, and that must not open the machine's loopback servers to pods.
    INPUT: (opensOnLocalhost(table) ? links.devices : []).flatMap((device) => [
      `-i ${device} -d 127.0.0.0/8 -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP`,
      `-i ${device} -s 127.0.0.0/8 -j DROP`,
    ]),
    FORWARD: [
      `-j ${prefix}REFUSE`,
      untranslated,
      // Only pods are forwarded to a Service's address. Another host that routes the range here is not let in.
      ...links.devices.flatMap((device) => toAddress.map((ours) => `-i ${device} ${ours} -j ACCEPT`)),
      ...toOpenPort.map((ours) => `${ours} -j ACCEPT`),
    ],
    // A packet that still has a Service's address here was not translated, so the Service has no pod for it.
    REFUSE: subnets.map((subnet) => `-d ${subnet} -g ${prefix}REJECT`),
    REJECT: ["-p tcp -j REJECT --reject-with tcp-reset", "-j REJECT"],
  });
  return {
    filter: new Map(filter),
    nat: new Map([...nat, ...table.services.flatMap((service) => serviceChains(prefix, service))]),
  };
}

const digests = new Map<string, string>();
const MOST_DIGESTS = 20_000;

function chainOf(prefix: string, subject: string): string {
  if (digests.size > MOST_DIGESTS) digests.clear();
  return prefix + digests.getOrInsertComputed(subject, () => digest(subject).slice(0, 14));
}

export function portMatch({ protocol, port }: Pick<OpenPort, "protocol" | "port">): string {
  return `-p ${protocol.toLowerCase()} --dport ${port}`;
}

function openRules(prefix: string, { name, sourceRanges }: ServiceRoute, open: OpenPort): string[] {
  const chain = chainOf(prefix, `${name} ${portText({ ...open, port: open.servicePort })}`);
  const rule = `${open.address ? `-d ${open.address} ` : ""}${portMatch(open)} -m comment --comment ${name} -j ${chain}`;
  return sourceRanges?.map((range) => `-s ${subnetText(range)} ${rule}`) ?? [rule];
}

function serviceChains(prefix: string, service: ServiceRoute): [string, string[]][] {
  const chainFor = (port: Pick<OpenPort, "protocol" | "port">): string =>
    chainOf(prefix, `${service.name} ${portText(port)}`);
  return [
    [
      chainOf(prefix, service.name),
      [
        ...service.ports.map((port) => `${portMatch(port)} -g ${chainFor(port)}`),
        ...balance(prefix, service, service.otherPorts, ""),
      ],
    ],
    ...service.ports.map((port): [string, string[]] => [
      chainFor(port),
      // If there is no backend, a connection to an open port is sent to the Service's address, where it is refused.
      port.backends.length === 0
        ? [`-j DNAT --to-destination ${service.address}`]
        : balance(prefix, service, port.backends, `-p ${port.protocol.toLowerCase()} `),
    ]),
  ];
}

/**
 * Returns rules that take the backends in turn. With session affinity, the kernel keeps each backend's recent clients.
 */
function balance(
  prefix: string,
  { name, affinitySeconds }: ServiceRoute,
  backends: Backend[],
  protocol: string,
): string[] {
  const recent = ({ pod }: Backend, action: string): string =>
    affinitySeconds ? `-m recent --name ${chainOf(prefix, `${name} ${pod.uid}`)} ${action} ` : "";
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

function sendTo({ pod: { ip, hostNetwork }, port }: Backend): string {
  // A node with no IPv4 address of its own is reached on that of the client's interface.
  if (hostNetwork && (ip.startsWith("127.") || ip.includes(":")))
    return `-j REDIRECT${port ? ` --to-ports ${port}` : ""}`;
  return `-j DNAT --to-destination ${ip}${port ? `:${port}` : ""}`;
}
