import { flagError } from "../../core/lib/errors";
import { isAssignable, parseSubnet, type Subnet, subnetText } from "../../core/lib/ipv4";
import type { ProxySettings } from "../../core/model/service";
import { type Flags, type FlagValues, textArg } from "../args/flag";
import { commaList } from "./values";

const RANGE_PREFIX = { widest: 12, narrowest: 29 };

export const proxyFlags = {
  "proxy-mode": {
    type: "string",
    choices: ["iptables", "none"],
    description: "With none, Services are only names and the firewall is left alone (default: iptables)",
  },
  "service-cidr": textArg("CIDR", "Where new Services get their addresses (default: a free /20 of 10.96.0.0/12)"),
  "nodeport-addresses": textArg(
    "CIDR,...",
    "The node's addresses on which NodePorts and LoadBalancers open (default: all)",
    { multiple: true },
  ),
  "load-balancer-class": textArg(
    "CLASS=CIDR,...",
    "The node's addresses on which LoadBalancers of a loadBalancerClass open (default: none)",
    { multiple: true },
  ),
} as const satisfies Flags;

/** Returns only the proxy settings that were given. */
export function proxyOptions(flags: FlagValues<typeof proxyFlags>): Partial<ProxySettings> {
  const { "proxy-mode": mode, "service-cidr": range } = flags;
  const addresses = commaList(flags["nodeport-addresses"]).map(nodeRange);
  const classes = commaList(flags["load-balancer-class"]).map(classRange);
  return {
    ...(classes.length > 0 && { loadBalancerClasses: classes }),
    ...(mode && { mode }),
    ...(range !== undefined && { serviceCIDR: subnetText(serviceRange(range)) }),
    ...(addresses.length > 0 && { nodePortAddresses: addresses.map(subnetText) }),
  };
}

function serviceRange(text: string): Subnet {
  const range = parseSubnet(text);
  const { widest, narrowest } = RANGE_PREFIX;
  if (range && range.prefix >= widest && range.prefix <= narrowest && isAssignable(range)) return range;
  const wanted = `an unused IPv4 range from /${widest} to /${narrowest}, such as 10.96.0.0/20`;
  throw flagError("--service-cidr", `takes ${wanted}, not "${text}"`);
}

function classRange(text: string): { name: string; range: string } {
  const [, name, rest = ""] = /^([^=]+)=(.*)$/.exec(text) ?? [];
  const range = parseSubnet(rest);
  if (name && range) return { name, range: subnetText(range) };
  throw flagError(
    "--load-balancer-class",
    `takes a class and an IPv4 range, such as tailscale=100.64.0.0/10, not "${text}"`,
  );
}

function nodeRange(text: string): Subnet {
  const range = parseSubnet(text);
  if (range) return range;
  throw flagError("--nodeport-addresses", `takes IPv4 ranges such as 192.168.1.0/24,127.0.0.1/32, not "${text}"`);
}
