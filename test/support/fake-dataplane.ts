import type { TcpConnection } from "../../core/host/tcp-connections";

import type { PodNetwork, RoutingTable } from "../../core/model/routing-table";
import type { Dataplane, MachineNetwork } from "../../core/services/dataplane";
import type { ServiceProxy } from "../../core/services/node-services";
import type { FakeRuntime } from "./fake-runtime";

export const IDLE_CONNECTION: TcpConnection = {
  port: 80,
  isServed: true,
  isLoopback: false,
  sentMsAgo: 60_000,
  receivedMsAgo: 60_000,
  isSending: false,
  isBackedUp: false,
};

/** A kernel that outlives agents. Give an agent its `proxy()`. */
export class FakeDataplane implements Dataplane {
  /** What connections follow now. */
  table: RoutingTable | undefined;
  machine: Omit<MachineNetwork, "hasRules"> = {
    routes: [],
    addresses: ["192.0.2.1"],
    listeners: [],
    otherNodesPorts: [],
  };
  /** By the pod's address: its client's connection, as far as it differs from an idle one. */
  readonly connected = new Map<string, Partial<TcpConnection>>();
  /** While set, `apply` fails with it and changes nothing. */
  failure: string | undefined;
  /** `apply` takes effect when this resolves. */
  delay: () => Promise<unknown> = async () => {};
  calls = 0;

  constructor(private readonly runtime: Pick<FakeRuntime, "running">) {}

  proxy(whyNamesOnly?: string): ServiceProxy {
    return {
      owner: "node.test",
      settings: { mode: "iptables", nodePortAddresses: [] },
      whyNamesOnly: () => whyNamesOnly,
      openDataplane: async () => this,
      removeRules: () => this.clear(),
    };
  }

  /** The addresses behind a Service's first port. */
  backends(name: string) {
    const route = this.table?.services.find((service) => service.name === `default/${name}`);
    return route?.ports[0]?.backends.map(({ pod }) => pod.ip) ?? [];
  }

  async survey() {
    this.calls++;
    return { ...this.machine, hasRules: this.table !== undefined };
  }

  async apply(table: RoutingTable) {
    this.calls++;
    await this.delay();
    if (this.failure) throw new Error(this.failure);
    this.table = table;
  }

  async clear() {
    this.calls++;
    this.table = undefined;
  }

  isAlive({ sandbox }: PodNetwork) {
    return this.runtime.running().some(({ id }) => id.id === sandbox.id);
  }

  /** The fake pods have no sockets, so their ports are not known. */
  listeningPorts() {
    return undefined;
  }

  forgetClosedConnections() {}

  connections(pod: PodNetwork) {
    const connection = this.isAlive(pod) && this.connected.get(pod.ip);
    return connection ? [{ ...IDLE_CONNECTION, ...connection }] : [];
  }
}
