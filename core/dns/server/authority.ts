import { isIPv4 } from "node:net";
import { contains, parseSubnet, type Subnet } from "../../lib/ipv4";
import type { ZoneFile, ZoneRecord } from "../zone-file";

const REVERSE_SUFFIX = ".in-addr.arpa";

/** An Authority knows one version of the zone: which names are the cluster's, and what records they have. */
export class Authority {
  readonly domain: string;
  /** A name that only lies above others, such as `svc.cluster.local`, exists and has no records. */
  readonly #names: Map<string, ZoneRecord[]>;
  readonly #ranges: Subnet[];
  readonly #clients: Subnet[];

  /** `ownSubnets` are those of the server's pod. */
  constructor({ domain, ranges, clients, records }: ZoneFile, ownSubnets: string[]) {
    const subnets = (texts: string[]): Subnet[] => [...ownSubnets, ...texts].flatMap((text) => parseSubnet(text) ?? []);
    this.domain = domain;
    this.#ranges = subnets(ranges);
    this.#clients = subnets(clients);
    this.#names = Map.groupBy(records, ({ name }) => name);
    for (let name of [...this.#names.keys()]) {
      while (name.endsWith(`.${domain}`)) {
        name = name.slice(name.indexOf(".") + 1);
        this.#names.getOrInsert(name, []);
      }
    }
  }

  serves(client: string): boolean {
    return this.#clients.some((subnet) => contains(subnet, client));
  }

  isInDomain(name: string): boolean {
    return name === this.domain || name.endsWith(`.${this.domain}`);
  }

  /** Tells whether a name is the cluster's, and so must not be forwarded. Give it in lower case. */
  owns(name: string): boolean {
    if (this.isInDomain(name)) return true;
    // A client tries a full name with each of the machine's search domains first, as in `db.default.svc.cluster.local.lan`.
    if (["svc", "pod"].some((part) => name.includes(`.${part}.${this.domain}.`))) return true;
    if (!name.endsWith(REVERSE_SUFFIX)) return false;
    const address = name.slice(0, -REVERSE_SUFFIX.length).split(".").reverse().join(".");
    return this.#names.has(name) || (isIPv4(address) && this.#ranges.some((range) => contains(range, address)));
  }

  /** Returns undefined if the name does not exist. */
  recordsOf(name: string): ZoneRecord[] | undefined {
    return this.#names.get(name) ?? this.#podRecords(name);
  }

  /** A name such as `172-17-0-3.default.pod.cluster.local` spells its own address. */
  #podRecords(name: string): ZoneRecord[] | undefined {
    const [dashed = "", , ...rest] = name.split(".");
    const address = dashed.replaceAll("-", ".");
    return rest.join(".") === `pod.${this.domain}` && isIPv4(address)
      ? [{ name, type: "A", data: address }]
      : undefined;
  }
}
