import {
  DIRECTIONS,
  type Direction,
  type Grant,
  type Isolation,
  type PolicyTable,
  type ProxiedPort,
  type Wiring,
} from "../model/network-policy";
import { fullName, type Pod } from "../model/pod";
import type { PolicySet, Rule } from "./policy-set";

/** A Member is a pod that has an address. */
export interface Member {
  pod: Pod;
  wiring: Wiring;
  /** The pod's sandbox has ended and its containers have not. It stays isolated, but is nobody's peer. */
  isLeaving?: boolean;
  proxiedPorts: Omit<ProxiedPort, "pod" | "grants">[];
}

/** A Group has the members that the same policies isolate in one direction. */
interface Group {
  key: string;
  direction: Direction;
  rules: Rule[];
  members: Set<Member>;
  /** These two are forgotten when a pod that they depend on comes or goes. */
  grants?: Grant[];
  isolation?: Isolation;
}

/**
 * A PolicyIndex keeps the PolicyTable of one PolicySet while pods come and go. A pod is held against the rules and never
 * against other pods, and only the groups that it belongs to or is a peer of are made again.
 */
export class PolicyIndex {
  readonly #groups = new Map<string, Group>();
  readonly #groupsOf = new Map<Member, Group[]>();
  readonly #peers: Map<Rule, Set<Member>>;
  readonly #withProxiedPorts = new Set<Member>();
  readonly #bridges = new Map<string, Set<Member>>();

  constructor(readonly policies: PolicySet) {
    const rules = DIRECTIONS.flatMap((direction) => policies.rulesOf(policies.objects.policies, direction));
    this.#peers = new Map(rules.map((rule) => [rule, new Set()]));
  }

  add(member: Member): void {
    const groups = DIRECTIONS.flatMap((direction) => this.#groupFor(member.pod, direction) ?? []);
    this.#groupsOf.set(member, groups);
    for (const group of groups) {
      group.members.add(member);
      group.isolation = undefined;
    }
    if (member.isLeaving) return;
    for (const [rule, peers] of this.#peers) {
      if (!isPeer(rule, member)) continue;
      peers.add(member);
      this.#peersChanged(rule);
    }
    if (member.proxiedPorts.length > 0) this.#withProxiedPorts.add(member);
    if (member.wiring.bridge) this.#bridges.getOrInsert(member.wiring.bridge, new Set()).add(member);
  }

  remove(member: Member): void {
    for (const group of this.#groupsOf.get(member) ?? []) {
      group.members.delete(member);
      group.isolation = undefined;
      if (group.members.size === 0) this.#groups.delete(group.key);
    }
    this.#groupsOf.delete(member);
    for (const [rule, peers] of this.#peers) if (peers.delete(member)) this.#peersChanged(rule);
    this.#withProxiedPorts.delete(member);
    for (const [bridge, members] of this.#bridges)
      if (members.delete(member) && members.size === 0) this.#bridges.delete(bridge);
  }

  table(): PolicyTable {
    const proxiedPorts = [...this.#withProxiedPorts].flatMap((member) => {
      const group = this.#groupsOf.get(member)?.find(({ direction }) => direction === "ingress");
      const grants = group && this.#isolationOf(group).grants;
      return member.proxiedPorts.map((port) => ({ ...port, pod: member.wiring, grants }));
    });
    const isolations = [...this.#groups.values()].map((group) => this.#isolationOf(group));
    return { isolations, proxiedPorts, bridges: [...this.#bridges.keys()].sort() };
  }

  #groupFor(pod: Pod, direction: Direction): Group | undefined {
    const policies = this.policies.isolating(pod, direction);
    if (policies.length === 0) return undefined;
    const rules = this.policies.rulesOf(policies, direction);
    // Pods that give a port's name to different numbers need different grants.
    const ports =
      direction === "ingress" ? rules.filter((one) => one.hasNamedPorts).map((one) => one.portsOn(pod)) : [];
    const key = JSON.stringify([direction, policies.map(({ metadata }) => fullName(metadata)).sort(), ports]);
    return this.#groups.getOrInsertComputed(key, () => ({ key, direction, rules, members: new Set() }));
  }

  #peersChanged(rule: Rule): void {
    for (const group of this.#groups.values())
      if (group.rules.includes(rule)) group.grants = group.isolation = undefined;
  }

  #isolationOf(group: Group): Isolation {
    const { key, direction, rules, members } = group;
    const [subject] = members;
    group.grants ??= rules.flatMap((rule) => grantsOf(rule, subject?.pod, this.#peers.get(rule) ?? []));
    group.isolation ??= { key, direction, pods: [...members].map(({ wiring }) => wiring), grants: group.grants };
    return group.isolation;
  }
}

/** A named port of an egress rule has a number only on a pod, so such a rule also lists the pods in its address ranges. */
function isPeer(rule: Rule, { pod, wiring }: Member): boolean {
  const needsNumbers = rule.direction === "egress" && rule.hasNamedPorts;
  return needsNumbers ? rule.admits({ pod, addresses: wiring.addresses }) : rule.selects(pod);
}

function grantsOf(rule: Rule, subject: Pod | undefined, peers: Iterable<Member>): Grant[] {
  const portsWith = (peer?: Pod) => rule.portsOn(rule.direction === "ingress" ? subject : peer);
  const grants: Grant[] = [
    ...(rule.peers.length === 0 ? [{ ports: portsWith() }] : []),
    ...rule.ranges.map((range) => ({ range, ports: portsWith() })),
    ...[...peers].map(({ pod, wiring }) => ({ pod: wiring, ports: portsWith(pod) })),
  ];
  return grants.filter(({ ports }) => ports?.length !== 0);
}
