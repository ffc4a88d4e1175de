import type { NetworkPolicyPeer, NetworkPolicyPort } from "kubernetes-types/networking/v1";
import { matchesLabels } from "../admission/node-selector";
import { type AddressRange, inRange, parseCidr, withoutHoles } from "../lib/address-range";
import {
  type Direction,
  directionsOf,
  hasPort,
  NAMESPACE_NAME_LABEL,
  type NetworkPolicy,
  type PolicyObjects,
  type PortRange,
} from "../model/network-policy";
import type { Pod } from "../model/pod";
import { protocolOf, resolveTarget } from "../model/service";
import type { Catalog } from "../sources/catalog";
import { declarationsIn } from "../sources/entry";
import { isolates } from "./selection";

/** Several files may declare one Namespace. It then has the labels of them all. */
export function policyObjectsIn(catalog: Pick<Catalog, "all" | "contents">): PolicyObjects {
  const namespaces: PolicyObjects["namespaces"] = new Map();
  for (const { name, object } of declarationsIn(catalog.contents))
    if (object?.kind === "Namespace") namespaces.set(name, { ...namespaces.get(name), ...object.metadata.labels });
  return { policies: catalog.all("NetworkPolicy"), namespaces };
}

/** A Party is one end of a connection: a pod, an address, or both. */
export interface Party {
  pod?: Pod;
  addresses: string[];
}

/** A Rule is one item of a policy's `ingress` or `egress`. */
export class Rule {
  /** These are the addresses of its `ipBlock`s. */
  readonly ranges: AddressRange[];

  constructor(
    readonly policy: NetworkPolicy,
    readonly direction: Direction,
    readonly index: number,
    /** An empty list stands for anyone. */
    readonly peers: NetworkPolicyPeer[],
    /** An empty list stands for all ports of all protocols. */
    readonly ports: NetworkPolicyPort[],
    private readonly labelsOf: (namespace: string) => Record<string, string>,
  ) {
    this.ranges = peers.flatMap(({ ipBlock }) => {
      const whole = ipBlock && parseCidr(ipBlock.cidr);
      return whole ? withoutHoles(whole, ipBlock.except?.flatMap((text) => parseCidr(text) ?? []) ?? []) : [];
    });
  }

  get hasNamedPorts(): boolean {
    return this.ports.some(({ port }) => typeof port === "string");
  }

  /** Tells whether the selectors of one of `peers` pick this pod. */
  selects({ metadata, spec }: Pod, peers = this.peers): boolean {
    const inNamespace = ({ namespaceSelector }: NetworkPolicyPeer): boolean =>
      namespaceSelector
        ? matchesLabels(namespaceSelector, this.labelsOf(metadata.namespace))
        : metadata.namespace === this.policy.metadata.namespace;
    return (
      !spec.hostNetwork &&
      peers.some(
        (peer) => !peer.ipBlock && inNamespace(peer) && matchesLabels(peer.podSelector ?? {}, metadata.labels ?? {}),
      )
    );
  }

  admits({ pod, addresses }: Party): boolean {
    if (this.peers.length === 0 || (pod && this.selects(pod))) return true;
    return this.ranges.some((range) => addresses.some((address) => inRange(range, address)));
  }

  /** Returns the ports that the rule allows, or undefined for all. A name means the destination pod's port of that name. */
  portsOn(destination: Pod | undefined): PortRange[] | undefined {
    if (this.ports.length === 0) return undefined;
    return this.ports.flatMap(({ port, endPort, ...rest }) => {
      const protocol = protocolOf(rest);
      if (port === undefined) return { protocol, first: 0, last: 65_535 };
      const first = typeof port === "number" ? port : destination && resolveTarget(destination, port, protocol);
      return first === undefined ? [] : { protocol, first, last: endPort ?? first };
    });
  }
}

export interface Connection {
  from: Party;
  to: Party;
  /** If this is absent, the question is whether any port is allowed. */
  port?: { protocol: string; port: number };
}

/** A Verdict is what the policies of one end say of a connection. */
export interface Verdict {
  /** These policies isolate that end. If there are none, the connection is allowed. */
  isolatedBy: NetworkPolicy[];
  allowedBy?: Rule;
}

export const isAllowed = ({ isolatedBy, allowedBy }: Verdict): boolean => isolatedBy.length === 0 || !!allowedBy;

/** A PolicySet answers what a node's NetworkPolicies mean. It is pure. */
export class PolicySet {
  readonly #rules = new Map<NetworkPolicy, Rule[]>();
  readonly #isolating = new WeakMap<Pod, NetworkPolicy[]>();

  constructor(readonly objects: PolicyObjects) {
    const labelsOf = (name: string) => ({ ...objects.namespaces.get(name), [NAMESPACE_NAME_LABEL]: name });
    for (const policy of objects.policies) {
      const { ingress = [], egress = [] } = policy.spec ?? {};
      const rules = [
        ...ingress.map(({ from = [], ports = [] }, index) => new Rule(policy, "ingress", index, from, ports, labelsOf)),
        ...egress.map(({ to = [], ports = [] }, index) => new Rule(policy, "egress", index, to, ports, labelsOf)),
      ];
      this.#rules.set(
        policy,
        rules.filter(({ direction }) => directionsOf(policy).includes(direction)),
      );
    }
  }

  isolating(pod: Pod, direction: Direction): NetworkPolicy[] {
    return this.#isolating
      .getOrInsertComputed(pod, () => this.objects.policies.filter((policy) => isolates(policy, pod)))
      .filter((policy) => directionsOf(policy).includes(direction));
  }

  rulesOf(policies: NetworkPolicy[], direction: Direction): Rule[] {
    return policies.flatMap((policy) => this.#rules.get(policy) ?? []).filter((rule) => rule.direction === direction);
  }

  /** Judges a connection by the policies of its source for egress, or of its destination for ingress. */
  verdict({ from, to, port }: Connection, direction: Direction): Verdict {
    const [subject, peer] = direction === "egress" ? [from, to] : [to, from];
    const isolatedBy = subject.pod ? this.isolating(subject.pod, direction) : [];
    const allowedBy = this.rulesOf(isolatedBy, direction).find((rule) => {
      const ports = rule.portsOn(to.pod);
      return rule.admits(peer) && (port ? hasPort(ports, port) : ports?.length !== 0);
    });
    return { isolatedBy, allowedBy };
  }

  allows(connection: Connection): boolean {
    return isAllowed(this.verdict(connection, "egress")) && isAllowed(this.verdict(connection, "ingress"));
  }
}
