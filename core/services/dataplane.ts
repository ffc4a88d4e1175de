import type { TcpConnection } from "../host/tcp-connections";

import type { Subnet } from "../lib/ipv4";
import type { PodNetwork, RoutingTable } from "../model/routing-table";
import type { OpenPort } from "../model/service";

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
  /** Lists the TCP ports on which the pod takes connections from others, or returns undefined if that is not known. */
  listeningPorts(pod: PodNetwork): number[] | undefined;
  /**
   * Deletes the conntrack entries of the closed connections to a pod that has left the rules. Otherwise Docker deletes
   * them when the sandbox goes. It matches them by the clients' ports, and so resets connections to other pods that
   * have reused those ports.
   */
  forgetClosedConnections(pod: PodNetwork): void;
}
