import { isIPv4, isIPv6 } from "node:net";
import { contains, isAssignable, parseSubnet, type Subnet, singleAddress } from "../lib/ipv4";
import { printable } from "../lib/text";
import type { Service } from "../model/manifest";
import { annotationItems, type ProxySettings, SOURCE_RANGES_ANNOTATION } from "../model/service";

const subnets = (texts: string[]): Subnet[] => texts.flatMap((text) => parseSubnet(text) ?? []);

/** These are the ranges of RFC 1918, the shared one that VPNs such as Tailscale use, and loopback. */
const PRIVATE = subnets(["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "127.0.0.0/8"]);

const ADDRESS_ANNOTATIONS = [
  "metallb.io/loadBalancerIPs",
  "metallb.universe.tf/loadBalancerIPs",
  "kube-vip.io/loadbalancerIPs",
  "lbipam.cilium.io/ips",
  "io.cilium/lb-ipam-ips",
  "service.beta.kubernetes.io/azure-load-balancer-ipv4",
];

/** Each row has the keys and the values of annotations by which clouds mark a load balancer as internal. */
const INTERNAL: [key: RegExp, value: RegExp][] = [
  // AWS, Azure, Oracle and OpenStack have a switch, which older charts set to a range. Tencent names a subnet.
  [/[/-](load-?balancer-internal(-subnetid)?|internal-load-balancer)$/, /^(?!false$)./i],
  // AWS, Google, Alibaba, IBM and DigitalOcean name a type.
  [
    /load-?balancer-(scheme|type|address-type|network)$|ibm-load-balancer-cloud-provider-ip-type$/,
    /^(internal|intranet|private)$/i,
  ],
  // Scaleway, Baidu, Hetzner and Oracle's network load balancer have switches of other names.
  [
    /\/(scw-loadbalancer-private|cce-load-balancer-internal-vpc)$|^load-balancer\.hetzner\.cloud\/disable-public-network$|^oci-network-load-balancer\.oraclecloud\.com\/internal$/,
    /^(true|t|1)$/i,
  ],
];

type Declared = Pick<Service, "metadata" | "spec">;

function isInternal({ metadata, spec }: Declared): boolean {
  const marks = ([key, value]: [string, string]): boolean =>
    INTERNAL.some(([keys, values]) => keys.test(key) && values.test(value));
  return spec?.type === "LoadBalancer" && Object.entries(metadata.annotations ?? {}).some(marks);
}

/** Returns the clients that may use a Service's open ports, or undefined if all may. */
export function allowedClients(service: Declared): Subnet[] | undefined {
  const lists = [service.spec?.loadBalancerSourceRanges ?? [], annotationItems(service, SOURCE_RANGES_ANNOTATION)];
  const given = lists.find((list) => list.length > 0);
  // A cloud or a router may lead a public address to the node's private one, so the client must be private too.
  return given ? subnets(given) : isInternal(service) ? PRIVATE : undefined;
}

interface NodeAddresses {
  settings: ProxySettings;
  addresses: string[];
  /** Tells whether ports may open on an address, by --nodeport-addresses. */
  isNodeAddress(address: string): boolean;
}

/** An Opening says on which of the node's addresses a Service's ports open. With no list they open on all. */
interface Opening {
  addresses?: string[];
  notes: string[];
}

/** Returns the addresses that fit all that a LoadBalancer asks for: its class, its named addresses and being internal. */
export function openingOf(service: Declared, { settings, addresses, isNodeAddress }: NodeAddresses): Opening {
  const { type, loadBalancerClass: className, loadBalancerIP } = service.spec ?? {};
  if (type !== "LoadBalancer") return { notes: [] };
  const limits: { ranges: Subnet[]; what: string }[] = isInternal(service)
    ? [{ ranges: PRIVATE, what: "private" }]
    : [];
  if (className) {
    const ranges = (settings.loadBalancerClasses ?? []).flatMap(({ name, range }) => (name === className ? range : []));
    const shown = printable(className);
    if (ranges.length === 0) {
      const advice = `Name the node's addresses for it with --load-balancer-class ${shown}=CIDR`;
      return { addresses: [], notes: [`its loadBalancerClass ${shown} is not mapped, so no port opens. ${advice}`] };
    }
    limits.push({ ranges: subnets(ranges), what: `in the range of class ${shown}` });
  }
  const annotated = ADDRESS_ANNOTATIONS.flatMap((key) => annotationItems(service, key));
  const named = annotated.length === 0 && loadBalancerIP ? [loadBalancerIP] : annotated;
  if (named.length === 0 && limits.length === 0) return { notes: [] };

  const whyNot = (address: string): string | undefined => {
    if (isIPv6(address)) return "Services are IPv4 only";
    if (!addresses.includes(address)) {
      if (!isIPv4(address) || !isAssignable(singleAddress(address))) return "name one of the node's IPv4 addresses";
      return `the node lacks that address. Add it with \`ip address add ${address}/32 dev DEVICE\``;
    }
    if (!isNodeAddress(address)) return "it is outside --nodeport-addresses";
    const broken = limits.find(({ ranges }) => !ranges.some((range) => contains(range, address)));
    return broken && `it is not ${broken.what}`;
  };
  const fitting = [...new Set(named.length > 0 ? named : addresses)].filter((address) => !whyNot(address));
  const notes = named.filter(whyNot).map((address) => `no port opens on ${printable(address)}: ${whyNot(address)}`);
  if (named.length === 0 && fitting.length === 0)
    notes.push(`no port opens, as none of the node's addresses is ${limits.map(({ what }) => what).join(" and ")}`);
  return { addresses: fitting, notes };
}
