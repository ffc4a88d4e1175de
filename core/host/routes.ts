import { addressText, type Subnet, subnetText } from "../lib/ipv4";
import { readKernelFile } from "./kernel-files";
import { attribute, findAttribute, NETLINK, NLM_F_CREATE, NLM_F_DUMP, nested, netlink, uint32 } from "./netlink";

const [AF_INET, AF_BRIDGE] = [2, 7];
const [RTM_GETLINK, RTM_SETLINK, RTM_GETADDR, RTM_NEWROUTE, RTM_DELROUTE] = [18, 19, 22, 24, 25];
const [RTA_DST, RTA_OIF, RTA_PRIORITY] = [1, 4, 6];
const [RT_TABLE_MAIN, RTPROT_STATIC, RT_SCOPE_LINK, RTN_UNICAST] = [254, 4, 253, 1];
const [IFA_LOCAL, IFLA_IFNAME, IFLA_PROTINFO, IFLA_BRPORT_MODE] = [2, 3, 12, 4];
const [IFLA_MASTER, IFLA_LINKINFO, IFLA_INFO_KIND, IFLA_INFO_SLAVE_KIND] = [10, 18, 1, 4];
const LOOPBACK_INDEX = 1;

export interface Route extends Subnet {
  device: string;
  metric: number;
}

/** Reads the IPv4 routes of the main table. */
export function readRoutes(): Route[] {
  const number = (hex = ""): number => Buffer.from(hex, "hex").readUInt32LE();
  return readKernelFile("/proc/net/route")
    .trim()
    .split("\n")
    .slice(1)
    .map((line) => {
      const [device = "", destination, , , , , metric, mask] = line.split(/\s+/);
      return { device, first: number(destination), prefix: Math.clz32(~number(mask)), metric: Number(metric) };
    });
}

/**
 * Reads the machine's IPv4 addresses. Unlike `os.networkInterfaces`, it includes those of a bridge that has no port.
 */
export function readAddresses(): string[] {
  const addresses: string[] = [];
  const body = [Uint8Array.of(AF_INET, 0, 0, 0), uint32(0)];
  netlink({ what: "list addresses", protocol: NETLINK.route, type: RTM_GETADDR, flags: NLM_F_DUMP, body }, (answer) => {
    const address = findAttribute(answer.subarray(8), IFA_LOCAL);
    if (address) addresses.push(addressText(address.readUInt32BE()));
  });
  return addresses;
}

/** Adds or removes a route to the loopback device. */
export function changeLoopbackRoute(change: "add" | "remove", subnet: Subnet, metric: number): void {
  const header = [AF_INET, subnet.prefix, 0, 0, RT_TABLE_MAIN, RTPROT_STATIC, RT_SCOPE_LINK, RTN_UNICAST, 0, 0, 0, 0];
  netlink({
    what: `${change} the route to ${subnetText(subnet)}`,
    protocol: NETLINK.route,
    type: change === "add" ? RTM_NEWROUTE : RTM_DELROUTE,
    flags: change === "add" ? NLM_F_CREATE : 0,
    body: [
      Uint8Array.from(header),
      attribute(RTA_DST, uint32(subnet.first).reverse()),
      attribute(RTA_OIF, uint32(LOOPBACK_INDEX)),
      attribute(RTA_PRIORITY, uint32(metric)),
    ],
    harmless: ["EEXIST", "ESRCH"],
  });
}

/** A PodCable is what tells a pod's packets from those of a later container with the same IP address. */
export interface PodCable {
  mac: string;
  /** This is the machine's end of the pod's veth pair. */
  hostDevice?: string;
  /** `hostDevice` is a port of this bridge. */
  bridge?: string;
}

const readEth0 = (pid: number, file: string): string =>
  readKernelFile(`/proc/${pid}/root/sys/class/net/eth0/${file}`).trim();

/** Reads the cable of the container that has the process `pid`. There is none once the process has gone. */
export function readCable(pid: number): PodCable | undefined {
  const [mac, peer] = [readEth0(pid, "address"), Number(readEth0(pid, "iflink"))];
  if (!/^(\w\w:){5}\w\w$/.test(mac) || !peer) return undefined;
  const link = findLink(peer);
  if (link?.kind !== "veth") return { mac };
  return { mac, hostDevice: link.name, bridge: link.bridgeIndex ? findLink(link.bridgeIndex)?.name : undefined };
}

interface Link {
  index: number;
  name?: string;
  kind?: string;
  bridgeIndex?: number;
}

/** Looks up a network device by its index or its name. */
export function findLink(key: number | string): Link | undefined {
  let link: Link | undefined;
  const body = [uint32(0), uint32(typeof key === "number" ? key : 0), new Uint8Array(8)];
  if (typeof key === "string") body.push(attribute(IFLA_IFNAME, Buffer.from(`${key}\0`)));
  netlink(
    { what: "find a device", protocol: NETLINK.route, type: RTM_GETLINK, body, harmless: ["ENODEV"] },
    (answer) => {
      const attributes = answer.subarray(16);
      const text = (type: number, ...deeper: number[]): string | undefined =>
        findAttribute(attributes, type, ...deeper)
          ?.toString()
          .slice(0, -1);
      const isBridged = text(IFLA_LINKINFO, IFLA_INFO_SLAVE_KIND) === "bridge";
      link = {
        index: answer.readUInt32LE(4),
        name: text(IFLA_IFNAME),
        kind: text(IFLA_LINKINFO, IFLA_INFO_KIND),
        bridgeIndex: isBridged ? findAttribute(attributes, IFLA_MASTER)?.readUInt32LE() : undefined,
      };
    },
  );
  return link;
}

/** Lets a bridge send frames back to the port that they came from. `pid` is a process in the container behind it. */
export function enableHairpin(pid: number): void {
  const peer = Number(readEth0(pid, "iflink"));
  if (!peer) return;
  netlink({
    what: "turn on hairpin mode",
    protocol: NETLINK.route,
    type: RTM_SETLINK,
    body: [
      Uint8Array.of(AF_BRIDGE, 0, 0, 0),
      uint32(peer),
      new Uint8Array(8),
      nested(IFLA_PROTINFO, attribute(IFLA_BRPORT_MODE, Uint8Array.of(1))),
    ],
    // These errors mean that the interface is on no bridge, or has just gone.
    harmless: ["EOPNOTSUPP", "ENOTSUP", "ENODEV"],
  });
}
