import type { Direction } from "./network-policy";

/** A ReachRequest asks whether a pod can reach a port of a host, which is a name or an address. */
export interface ReachRequest {
  host: string;
  port: number;
  protocol: "TCP" | "UDP";
  timeoutMs: number;
}

/** A PolicyVerdict is what the NetworkPolicies of one end say of a connection. */
export interface PolicyVerdict {
  allowed: boolean;
  /** These policies isolate that end. Each is `namespace/name`. */
  isolatedBy: string[];
  /** The rule is a path such as `spec.ingress[0]`. */
  allowedBy?: { policy: string; rule: string };
}

/** A Destination is where a connection ends up once Services and hostPorts have translated it. */
export interface Destination extends Record<Direction, PolicyVerdict> {
  address: string;
  port: number;
  /** The pod is `namespace/name`. It is absent for the node and for other hosts. */
  pod?: string;
}

export interface ReachReport {
  /** This is absent if the host is an address. `by` is `/etc/hosts` or a name server's address. */
  lookUp?: { by: string; address?: string; error?: string };
  /** The address belongs to this Service, which is `namespace/name`. */
  service?: string;
  /** If the name does not resolve because a policy blocks the name server, these are that server's. */
  destinations: Destination[];
  /** This is absent if the name does not resolve, and for UDP, which has no connection to try. */
  connection?: { durationMs: number; error?: string };
}
