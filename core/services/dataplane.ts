import type { TcpConnection } from "../host/tcp-connections";

import type { Subnet } from "../lib/ipv4";
import type { OpenPort } from "../model/service";

/** A PodNetwork is a pod's running sandbox and its address. */
export interface PodNetwork {
  uid: string;
  ip: string;
  hostNetwork: boolean;
  sandbox: { id: string; pid: number };
}

export interface Backend {
  pod: PodNetwork;
  /** A connection keeps its destination port if this is absent. */
  port?: number;
}

export interface PortRoute {
  port: number;
  protocol: string;
  backends: Backend[];
}

/** A ServiceRoute says where one Service's connections go now. */
export interface ServiceRoute {
  /** The name is `namespace/name`. */
  name: string;
  address: string;
  ports: PortRoute[];
  /** These backends get the connections to ports that the Service does not list. */
  otherPorts: Backend[];
  open: OpenPort[];
  /** Only these clients may use the open ports. By default all may. */
  sourceRanges?: Subnet[];
  /** A client stays with its pod for this long. */
  affinitySeconds?: number;
}

/**
 * An OwnName is a pod whose hostname is its Service's name. Inside that pod the name must resolve to the pod's own
 * address, because servers bind to it. So rules in the pod forward the Service's mapped ports to the Service's address.
 */
export interface OwnName {
  pod: PodNetwork;
  address: string;
  ports: Pick<PortRoute, "port" | "protocol">[];
}

/** A RoutingTable is all that the kernel must know to route Services. */
export interface RoutingTable {
  range: Subnet;
  /** An empty list stands for all of the node's addresses. */
  nodePortAddresses: Subnet[];
  services: ServiceRoute[];
  ownNames: OwnName[];
  /** This lists every pod that may be a client or a backend. */
  pods: PodNetwork[];
}

/** A TakenPort is a port that something other than this node's Services has. */
export interface TakenPort extends Omit<OpenPort, "servicePort"> {
  /** The holder completes the sentence "The port is taken by ...". */
  holder: string;
}

/** MachineNetwork is what the machine's network has apart from this node's Services. */
export interface MachineNetwork {
  routes: Subnet[];
  addresses: string[];
  /** The machine's processes listen on these ports, and a Service never takes one from them. */
  listeners: TakenPort[];
  /** The Services of other podwright nodes on the machine have these ports. */
  otherNodesPorts: TakenPort[];
  /** Some of this node's rules are in the firewall. */
  hasRules: boolean;
  /** This says what on the machine keeps the rules from working in full. */
  obstacle?: string;
}

/** Dataplane is the kernel's side of Services. Only one of `survey`, `apply` and `clear` is under way at a time. */
export interface Dataplane {
  /** survey rejects if Services cannot work here. The next `apply` puts back any rules that it finds missing. */
  survey(): Promise<MachineNetwork>;
  /** Once `apply` resolves, new connections follow the table. It is cheap when nothing has changed. */
  apply(table: RoutingTable): Promise<void>;
  /** Removes all of this node's rules and routes. */
  clear(): Promise<void>;
  /** Returns false once the sandbox has ended, whatever its record says. Its address may be another pod's by now. */
  isAlive(pod: PodNetwork): boolean;
  /** Lists the pod's open TCP connections. On the host's network only those on `ports` count as the pod's. */
  connections(pod: PodNetwork, ports: number[]): TcpConnection[];
  /**
   * Deletes the conntrack entries of the closed connections to a pod that has left the rules. Otherwise Docker deletes
   * them when the sandbox goes. It matches them by the clients' ports, and so resets connections to other pods that
   * have reused those ports.
   */
  forgetClosedConnections(pod: PodNetwork): void;
}
