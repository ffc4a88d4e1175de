import type { Subnet } from "../lib/ipv4";
import type { OpenPort } from "./service";

/** A PodNetwork is a pod's running sandbox and its address. */
export interface PodNetwork {
  uid: string;
  ip: string;
  hostNetwork: boolean;
  sandbox: { id: string; pid: number };
  /** The pod is the front door, which passes other hosts' requests on to pods' own addresses. */
  isProxy?: true;
}

export interface Backend {
  pod: PodNetwork;
  /** A connection keeps its destination port if this is absent. */
  port?: number;
}

/** An OutsideBackend is an address and port from an EndpointSlice or an Endpoints object. */
export interface OutsideBackend {
  ip: string;
  port: number;
}

export interface PortRoute {
  port: number;
  protocol: string;
  backends: Backend[];
  /** Only a Service with no selector has these. */
  outside?: OutsideBackend[];
}

/** A ServiceRoute says where one Service's connections go now. */
export interface ServiceRoute {
  /** The name is `namespace/name`. */
  name: string;
  address: string;
  ports: PortRoute[];
  /** These backends get the connections to ports that the Service does not list. */
  otherPorts: Backend[];
  /** These are all the pods that the Service selects, ready or not. */
  members: PodNetwork[];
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
