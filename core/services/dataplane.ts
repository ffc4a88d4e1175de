import type { Subnet } from "../lib/ipv4";
import type { OpenPort } from "../model/service";

/** A pod's running sandbox. */
export interface PodNetwork {
  uid: string;
  ip: string;
  hostNetwork: boolean;
  sandbox: { id: string; pid: number };
}

export interface Backend {
  pod: PodNetwork;
  /** With none, a connection keeps its port. */
  port?: number;
}

export interface PortRoute {
  port: number;
  protocol: string;
  backends: Backend[];
}

/** Where one Service's connections go now. */
export interface ServiceRoute {
  /** `namespace/name`. */
  name: string;
  address: string;
  ports: PortRoute[];
  /** For the ports that the Service does not list. */
  otherPorts: Backend[];
  open: OpenPort[];
  /** The clients that may use the open ports. With none, all may. */
  sourceRanges?: Subnet[];
  /** How long a client stays with its pod. */
  affinitySeconds?: number;
}

/**
 * A pod whose hostname is its Service's name. There the name must stay the pod's own address, as servers bind to it, so
 * the Service's mapped ports are led on from that address.
 */
export interface OwnName {
  pod: PodNetwork;
  address: string;
  ports: Pick<PortRoute, "port" | "protocol">[];
}

/** All that the kernel must know. */
export interface RoutingTable {
  range: Subnet;
  /** Empty for all of the node's addresses. */
  nodePortAddresses: Subnet[];
  services: ServiceRoute[];
  ownNames: OwnName[];
  /** Every pod that may be a client or a backend. */
  pods: PodNetwork[];
}

/** A port that something other than this node's Services has. */
export interface TakenPort extends Omit<OpenPort, "servicePort"> {
  /** Completes "is taken by ...". */
  holder: string;
}

/** What the machine's network has apart from this node's Services. */
export interface MachineNetwork {
  routes: Subnet[];
  addresses: string[];
  /** Those of its processes, which are never taken from them. */
  listeners: TakenPort[];
  /** Those of other nodes' Services. */
  otherNodesPorts: TakenPort[];
  /** Whether some of this node's rules are in the firewall. */
  hasRules: boolean;
}

/** The kernel's side of Services. Only one of `survey`, `apply` and `clear` is under way at a time. */
export interface Dataplane {
  /** Rejects if Services cannot work here. The next `apply` puts back any rules that it finds missing. */
  survey(): Promise<MachineNetwork>;
  /** From when it resolves, new connections follow the table. Cheap when nothing has changed. */
  apply(table: RoutingTable): Promise<void>;
  /** Removes all of this node's rules and routes. */
  clear(): Promise<void>;
  /** False once the sandbox has ended, whatever its record says: its address may be another's by now. */
  isAlive(pod: PodNetwork): boolean;
  /** Whether a client has a TCP connection to the pod. On the host's network only `ports` are the pod's. */
  hasConnections(pod: PodNetwork, ports: number[]): Promise<boolean>;
  /**
   * For a pod that has left the rules. Docker clears what the kernel still tracks of a sandbox that goes, by the clients'
   * ports, and so resets the connections to other pods that have taken those ports meanwhile. This leaves it none.
   */
  forgetClosedConnections(pod: PodNetwork): void;
}
