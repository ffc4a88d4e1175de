import type * as core from "kubernetes-types/core/v1";
import type * as networking from "kubernetes-types/networking/v1";
import type { AddressRange } from "../lib/address-range";
import type { Metadata } from "./pod";

export type NetworkPolicy = networking.NetworkPolicy & { kind: "NetworkPolicy"; metadata: Metadata };
/** A Namespace only gives labels to the namespace of its name. Its own `namespace` is empty. */
export type Namespace = core.Namespace & { kind: "Namespace"; metadata: Metadata };

/** PolicyObjects is all that decides who may reach whom, apart from the pods. */
export interface PolicyObjects {
  policies: NetworkPolicy[];
  /** These are the labels that Namespace objects give, by the namespace's name. */
  namespaces: Map<string, Record<string, string>>;
}

export const DIRECTIONS = ["ingress", "egress"] as const;
export type Direction = (typeof DIRECTIONS)[number];

/** Every namespace has this label, with its name as the value. */
export const NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name";

/** Returns the directions in which a policy isolates its pods, with the API server's default for `policyTypes`. */
export function directionsOf({ spec }: Pick<NetworkPolicy, "spec">): Direction[] {
  const types = spec?.policyTypes ?? [];
  if (types.length === 0) return spec?.egress?.length ? ["ingress", "egress"] : ["ingress"];
  return DIRECTIONS.filter((direction) => types.includes(direction === "ingress" ? "Ingress" : "Egress"));
}

/** Tells whether a policy may allow look-ups only at a cluster's name server, which it can name only by its namespace. */
export function mayNeedNameServer(policy: NetworkPolicy): boolean {
  const peers = directionsOf(policy).includes("egress") ? (policy.spec?.egress ?? []).flatMap(({ to = [] }) => to) : [];
  return peers.some(({ namespaceSelector }) => namespaceSelector);
}

/** Returns the path of a rule's peer in a manifest, such as `spec.ingress[0].from[1]`. */
export function peerPath(direction: Direction, rule: number, peer: number): string {
  return `spec.${direction}[${rule}].${direction === "ingress" ? "from" : "to"}[${peer}]`;
}

export interface PortRange {
  protocol: string;
  first: number;
  last: number;
}

/** A Wiring is what the firewall knows a running pod by. */
export interface Wiring {
  /** These are its IPv4 and IPv6 addresses. */
  addresses: string[];
  /** This is the machine's end of the pod's veth pair. Unlike an address, no other container can take it or forge it. */
  veth?: string;
  /** `veth` is a port of this bridge. */
  bridge?: string;
}

/** A Grant allows the connections with one peer. With neither `pod` nor `range`, the peer is anyone. */
export interface Grant {
  pod?: Wiring;
  range?: AddressRange;
  /** If this is absent, all ports and protocols are allowed. */
  ports?: PortRange[];
}

/** An Isolation is a group of pods whose connections in one direction need one of the same grants. */
export interface Isolation {
  /** The key stays the same while pods come and go. */
  key: string;
  direction: Direction;
  pods: Wiring[];
  grants: Grant[];
}

/** A ProxiedPort is a hostPort that the engine serves with a process, whose connections seem to come from the node. */
export interface ProxiedPort {
  pod: Wiring;
  protocol: string;
  hostIP?: string;
  hostPort: number;
  containerPort: number;
  /** These are the pod's grants, if it is isolated for ingress. */
  grants?: Grant[];
}

/** A PolicyTable is all that the kernel must know to enforce NetworkPolicies. An unchanged Isolation is the same object. */
export interface PolicyTable {
  isolations: Isolation[];
  proxiedPorts: ProxiedPort[];
  /** The pods are on these bridges. */
  bridges: string[];
}

export function hasPort(
  ports: PortRange[] | undefined,
  { protocol, port }: { protocol: string; port: number },
): boolean {
  return ports?.some((range) => range.protocol === protocol && range.first <= port && port <= range.last) ?? true;
}
