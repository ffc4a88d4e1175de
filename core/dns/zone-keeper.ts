import { isIPv4 } from "node:net";
import { contains, type Subnet, singleAddress, subnetText } from "../lib/ipv4";
import type { PodRecord } from "../model/record";
import { definesServices } from "../model/service";
import type { NodeServices } from "../services/node-services";
import type { Catalog } from "../sources/catalog";
import type { PodRecords } from "../store/pod-records";
import { PodFileWriter, type PodFileWriterDeps } from "../system/pod-file-writer";
import { NAME_SERVER_PART } from "./part";
import type { NameServerSetup } from "./setup";
import { Zone } from "./zone";
import { ZONE_FILE } from "./zone-file";

export interface ZoneKeeperDeps extends PodFileWriterDeps {
  nameServer: Pick<NameServerSetup, "network">;
  catalog: Pick<Catalog, "all" | "changes">;
  records: PodRecords;
  services: Pick<NodeServices, "state" | "changes" | "attach">;
  domain: string;
}

interface NodeNetwork {
  addresses: string[];
  podSubnets: Subnet[];
}

/** The ZoneKeeper keeps the zone file in the name server's pods in line with the Services and the pods' records. */
export class ZoneKeeper {
  readonly #writer: PodFileWriter<{ text: string }>;
  /** Each of these three is absent after a change, and is made again when a pod needs the file. */
  #zone: Zone | undefined;
  #network: NodeNetwork | undefined;
  #text: string | undefined;

  constructor(private readonly deps: ZoneKeeperDeps) {
    const { catalog, records, services } = deps;
    this.#writer = new PodFileWriter(deps, {
      part: NAME_SERVER_PART,
      path: ZONE_FILE,
      contentFor: () => ({ text: this.#currentText() }),
      // The server checks its file before each reply.
      confirm: async () => true,
    });
    const servicesChanged = (): void => {
      this.#zone = undefined;
      this.#changed();
    };
    services.attach(this.#writer);
    services.changes.listen(servicesChanged);
    catalog.changes.listen((objects) => {
      if (objects.some(definesServices)) servicesChanged();
    });
    records.changes.listen((change) => {
      const ip = change.after && addressOf(change.after);
      if (ip && this.#network?.podSubnets.every((subnet) => !contains(subnet, ip))) this.checkNetwork();
      if (this.#zone?.update(change)) this.#changed();
    });
    this.#changed();
  }

  /** Reads the machine's addresses and routes again, since the server answers only the node and its pods. */
  checkNetwork(): void {
    const network = this.#network && this.#readNetwork();
    if (Bun.deepEquals(network, this.#network)) return;
    this.#network = network;
    this.#changed();
  }

  stop(): void {
    this.#writer.stop();
  }

  #changed(): void {
    this.#text = undefined;
    void this.#writer.refresh();
  }

  #currentText(): string {
    if (this.#text !== undefined) return this.#text;
    const { catalog, records, services, domain } = this.deps;
    const { range } = services.state;
    this.#zone ??= new Zone(catalog, services.state, records.all(), domain);
    this.#network ??= this.#readNetwork();
    const pods = this.#network.podSubnets.map(subnetText);
    const clients = [...this.#network.addresses, ...pods];
    this.#text = this.#zone.text({ ranges: range ? [range, ...pods] : pods, clients });
    return this.#text;
  }

  #readNetwork(): NodeNetwork {
    const { addresses, routes } = this.deps.nameServer.network();
    const narrowestFirst = routes.filter(({ prefix }) => prefix > 0).sort((a, b) => b.prefix - a.prefix);
    const podSubnets: Subnet[] = [];
    for (const ip of this.deps.records.all().flatMap((record) => addressOf(record) ?? [])) {
      if (podSubnets.some((subnet) => contains(subnet, ip))) continue;
      const { first, prefix } = narrowestFirst.find((route) => contains(route, ip)) ?? singleAddress(ip);
      podSubnets.push({ first, prefix });
    }
    return { addresses: addresses.toSorted(), podSubnets: podSubnets.sort((a, b) => a.first - b.first) };
  }
}

/** Returns the address of a pod's running sandbox, unless that is on the host's network. */
function addressOf({ pod, sandbox, status }: PodRecord): string | undefined {
  const ip = sandbox?.state === "running" && !pod.spec.hostNetwork ? status?.podIP : undefined;
  return ip && isIPv4(ip) ? ip : undefined;
}
