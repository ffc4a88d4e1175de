import { type Family, familyOf, rangeText } from "../lib/address-range";
import {
  type Direction,
  type Grant,
  hasPort,
  type Isolation,
  type PolicyTable,
  type PortRange,
  type ProxiedPort,
  type Wiring,
} from "../model/network-policy";
import { chainOf, portMatch, type Ruleset } from "./chains";

// The rules of NetworkPolicies are in the mangle table. It sees a connection after a Service has translated it, and before
// any rule of the filter table can accept it. They only drop or return, so they never open what others have closed.
//
//   POLICY ─┬─▶ EGRESS  ─▶ a group's pods, by source      ─▶ the group's grants: RETURN if one fits, else DROP
//           └─▶ INGRESS ─▶ a group's pods, by destination ─▶ the same

/** This chain of the filter table has one rule for each bridge that the firewall has been made to see. */
export const BRIDGED_CHAIN = "BRIDGED";

export interface PolicyRulesInput {
  table: PolicyTable;
  family: Family;
  /** The firewall sees bridged traffic only for the policies' sake, so its other rules must not drop that traffic. */
  wasUnfiltered: boolean;
}

type Chain = [name: string, rules: string[]];

/** These are the ICMPv6 types of neighbour discovery, which is to IPv6 what ARP is to IPv4. */
const NEIGHBOUR_DISCOVERY = [133, 134, 135, 136];

const knownChains = new WeakMap<Isolation, Map<string, Chain[]>>();

export function policyRules(prefix: string, { table, family, wasUnfiltered }: PolicyRulesInput): Ruleset {
  const { isolations, proxiedPorts, bridges } = table;
  const passing = [
    "-m conntrack --ctstate RELATED,ESTABLISHED -j RETURN",
    ...(family === 6 ? NEIGHBOUR_DISCOVERY : []).map((type) => `-p ipv6-icmp --icmpv6-type ${type} -j RETURN`),
  ];
  const toGroups = (direction: Direction): string[] =>
    isolations.filter((one) => one.direction === direction).map(({ key }) => `-j ${chainOf(prefix, `pods ${key}`)}`);
  const groups = isolations.flatMap((isolation) =>
    knownChains
      .getOrInsertComputed(isolation, () => new Map())
      .getOrInsertComputed(prefix + family, () => groupChains(prefix, isolation, family)),
  );
  const proxied = proxiedPorts.filter(({ hostIP }) => isEverywhere(hostIP) || familyOf(hostIP ?? "") === family);
  const guards = proxied.filter(({ grants }) => grants).map((port) => guardOf(prefix, port, family));
  const verdict = wasUnfiltered ? "ACCEPT" : "RETURN";
  return {
    mangle: new Map([
      [`${prefix}POLICY`, [...passing, `-j ${prefix}EGRESS`, `-j ${prefix}INGRESS`]],
      [`${prefix}TONODE`, ["-i lo -j RETURN", ...passing, `-j ${prefix}EGRESS`, ...guards.map(({ jump }) => jump)]],
      [`${prefix}EGRESS`, toGroups("egress")],
      [`${prefix}INGRESS`, toGroups("ingress")],
      ...groups,
      ...guards.map(({ chain }) => chain),
    ]),
    filter: new Map([
      [
        prefix + BRIDGED_CHAIN,
        bridges.map((one) => `-i ${one} -o ${one} -m physdev --physdev-is-bridged -j ${verdict}`),
      ],
    ]),
    nat: new Map(family === 4 && proxied.length > 0 ? [[`${prefix}HOSTPORTS`, proxied.flatMap(pastProxy)]] : []),
  };
}

function groupChains(prefix: string, { key, direction, pods, grants }: Isolation, family: Family): Chain[] {
  const grantsChain = chainOf(prefix, `grants ${key}`);
  const podRules = pods.flatMap((pod) => [
    // No policy can keep a pod from itself, which it reaches here when a Service leads it back.
    ...sentBy(pod, family).flatMap((from) => addressesOf(pod, family).map((to) => `-d ${to} ${from} -j RETURN`)),
    ...(direction === "egress" ? allFrom : allTo)(pod, family).map((match) => `${match} -g ${grantsChain}`),
  ]);
  return [
    [chainOf(prefix, `pods ${key}`), podRules],
    [grantsChain, grantRules(grants, direction, family)],
  ];
}

function grantRules(grants: Grant[], direction: Direction, family: Family): string[] {
  const peerMatches = ({ pod, range }: Grant): string[] => {
    if (pod) return (direction === "ingress" ? sentBy : sentTo)(pod, family);
    if (!range) return [""];
    const end = direction === "ingress" ? "src" : "dst";
    return range.family === family ? [`-m iprange --${end}-range ${rangeText(range)}`] : [];
  };
  const allowed = grants.flatMap((grant) =>
    peerMatches(grant).flatMap((peer) =>
      (grant.ports?.map(rangeMatch) ?? [""]).map((port) => [port, peer, "-j RETURN"].filter(Boolean).join(" ")),
    ),
  );
  return [...new Set(allowed), "-j DROP"];
}

function rangeMatch({ protocol, first, last }: PortRange): string {
  return `-p ${protocol.toLowerCase()} --dport ${first === last ? first : `${first}:${last}`}`;
}

function addressesOf({ addresses }: Wiring, family: Family): string[] {
  return addresses.filter((address) => familyOf(address) === family);
}

const enteredBy = ({ veth, bridge }: Wiring): string[] =>
  veth ? [bridge ? `-m physdev --physdev-in ${veth}` : `-i ${veth}`] : [];

const leavesBy = ({ veth, bridge }: Wiring): string[] =>
  veth ? [bridge ? `-m physdev --physdev-is-bridged --physdev-out ${veth}` : `-o ${veth}`] : [];

/** Matches only what surely comes from a pod, and not from a container that has its address later or forges it. */
function sentBy(pod: Wiring, family: Family): string[] {
  return pod.veth ? enteredBy(pod) : addressesOf(pod, family).map((address) => `-s ${address}`);
}

/** A pod's IPv6 addresses may come after it has started, so its veth counts too. */
function sentTo(pod: Wiring, family: Family): string[] {
  return family === 6 ? allTo(pod, family) : addressesOf(pod, family).map((address) => `-d ${address}`);
}

/** Matches all that may come from a pod: with any source address, and also if the bridge's port is not known. */
function allFrom(pod: Wiring, family: Family): string[] {
  const unless = pod.bridge ? " -m physdev ! --physdev-is-in" : "";
  return [...enteredBy(pod), ...addressesOf(pod, family).map((address) => `-s ${address}${unless}`)];
}

/** Matches all that may reach a pod, broadcasts included. */
function allTo(pod: Wiring, family: Family): string[] {
  return [...addressesOf(pod, family).map((address) => `-d ${address}`), ...leavesBy(pod)];
}

const isEverywhere = (hostIP: string | undefined): boolean => !hostIP || hostIP === "0.0.0.0" || hostIP === "::";

function hostPortMatch({ hostIP, hostPort, protocol }: ProxiedPort): string {
  return `${isEverywhere(hostIP) ? "" : `-d ${hostIP} `}${portMatch({ protocol, port: hostPort })}`;
}

/** Leads the other containers of a pod's bridge straight to its hostPort, so that the policies of both ends apply. */
function pastProxy(port: ProxiedPort): string[] {
  const { pod, hostIP, containerPort } = port;
  const [ip] = addressesOf(pod, 4);
  if (!ip || !pod.bridge || hostIP?.startsWith("127.")) return [];
  const match = `-i ${pod.bridge} ! -s ${ip} ${hostPortMatch(port)} -m addrtype --dst-type LOCAL`;
  return [`${match} -j DNAT --to-destination ${ip}:${containerPort}`];
}

/** Judges the clients that still reach the engine's proxy: those on IPv6, and containers of other networks. */
function guardOf(prefix: string, port: ProxiedPort, family: Family): { jump: string; chain: Chain } {
  const { pod, protocol, containerPort, grants = [] } = port;
  const name = chainOf(prefix, hostPortMatch(port));
  const peers = grants
    .filter(({ ports }) => hasPort(ports, { protocol, port: containerPort }))
    .map((grant) => ({ ...grant, ports: undefined }));
  return {
    jump: `${hostPortMatch(port)} -j ${name}`,
    chain: [name, grantRules([{ pod }, ...peers], "ingress", family)],
  };
}
