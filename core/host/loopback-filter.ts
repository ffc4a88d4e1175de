import { attribute, NETLINK, NLM_F_CREATE, nested, netlink, uint32 } from "./netlink";
import { findLink } from "./routes";

// The loopback filter is a tc filter that drops what a device receives from or for 127.0.0.0/8. The kernel does that
// itself unless route_localnet is on. The filter is no part of the firewall, so it outlasts a flush.

/**
 * The filter passes packets with this mark, which the firewall gives to replies to localhost. A bridge that the firewall
 * sees translates them back to 127.0.0.1 before they reach the filter.
 */
export const LOCALHOST_REPLY_MARK = 0x1000_0000;

const [RTM_NEWQDISC, RTM_NEWTFILTER, RTM_DELTFILTER, NLM_F_EXCL] = [36, 44, 45, 0x200];
const [TCA_KIND, TCA_OPTIONS, TCA_BPF_OPS_LEN, TCA_BPF_OPS, TCA_BPF_FLAGS, ACT_DIRECT] = [1, 2, 4, 5, 8, 1];
const [CLSACT_HANDLE, CLSACT_PARENT, INGRESS] = [0xffff_0000, 0xffff_fff1, 0xffff_fff2];
/** The filter is known by its priority, 127, in the upper half. The lower half is ETH_P_ALL in network order. */
const PRIORITY_AND_PROTOCOL = (127 << 16) | 0x0300;
/** These errors mean that the device has gone, that the kernel lacks tc's BPF filter, or that nothing is left to do. */
const HARMLESS = ["ENODEV", "ENOENT", "EINVAL", "EOPNOTSUPP", "ENOTSUP", "EEXIST"];

const [LOAD_WORD, LOAD_BYTE, IF_EQUAL, IF_ANY_BIT, RETURN] = [0x20, 0x30, 0x15, 0x45, 0x06];
const [PROTOCOL, MARK, IP_HEADER] = [-0x1000, -0x1000 + 20, -0x10_0000];
const [ETH_P_IP, GO_ON, DROP] = [0x0800, -1, 2];

/** Each row is a classic BPF instruction: its code, its operand, and how many rows it skips if true and if false. */
const PROGRAM: [number, number, number?, number?][] = [
  [LOAD_WORD, PROTOCOL],
  [IF_EQUAL, ETH_P_IP, 0, 6],
  [LOAD_BYTE, IP_HEADER + 12],
  [IF_EQUAL, 127, 5, 0],
  [LOAD_BYTE, IP_HEADER + 16],
  [IF_EQUAL, 127, 0, 2],
  [LOAD_WORD, MARK],
  [IF_ANY_BIT, LOCALHOST_REPLY_MARK, 0, 1],
  [RETURN, GO_ON],
  [RETURN, DROP],
];

const uint16 = (value: number): Uint8Array => uint32(value).subarray(0, 2);
const kind = (name: string): Buffer => attribute(TCA_KIND, Buffer.from(`${name}\0`));

function send(device: string, type: number, header: number[], attributes: Uint8Array[]): void {
  const link = findLink(device);
  if (!link) return;
  netlink({
    what: `change the loopback filter of ${device}`,
    protocol: NETLINK.route,
    type,
    flags: type === RTM_DELTFILTER ? 0 : NLM_F_CREATE | NLM_F_EXCL,
    body: [...[0, link.index, ...header].map(uint32), ...attributes],
    harmless: HARMLESS,
  });
}

export function addLoopbackFilter(device: string): void {
  const instructions = PROGRAM.flatMap(([code, operand, ifTrue = 0, ifFalse = 0]) => [
    uint16(code),
    Uint8Array.of(ifTrue, ifFalse),
    uint32(operand),
  ]);
  const options = nested(
    TCA_OPTIONS,
    attribute(TCA_BPF_OPS_LEN, uint16(PROGRAM.length)),
    attribute(TCA_BPF_OPS, Buffer.concat(instructions)),
    attribute(TCA_BPF_FLAGS, uint32(ACT_DIRECT)),
  );
  send(device, RTM_NEWQDISC, [CLSACT_HANDLE, CLSACT_PARENT, 0], [kind("clsact")]);
  send(device, RTM_NEWTFILTER, [1, INGRESS, PRIORITY_AND_PROTOCOL], [kind("bpf"), options]);
}

/** Removes the filter. The clsact qdisc that held it stays, since others may have put filters there. */
export function removeLoopbackFilter(device: string): void {
  send(device, RTM_DELTFILTER, [1, INGRESS, PRIORITY_AND_PROTOCOL], [kind("bpf")]);
}
