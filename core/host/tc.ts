import { attribute, NETLINK, NLM_F_CREATE, nested, netlink, uint32 } from "./netlink";
import { findLink } from "./routes";

const [RTM_NEWQDISC, RTM_NEWTFILTER, RTM_DELTFILTER, NLM_F_EXCL] = [36, 44, 45, 0x200];
const [TCA_KIND, TCA_OPTIONS, TCA_BPF_OPS_LEN, TCA_BPF_OPS] = [1, 2, 4, 5];
const [CLSACT_HANDLE, CLSACT_PARENT] = [0xffff_0000, 0xffff_fff1];
const SIDES = { ingress: 0xffff_fff2, egress: 0xffff_fff3 };
/** Our filters are known by their priority, 127, in the upper half. The lower half is ETH_P_ALL in network order. */
const PRIORITY_AND_PROTOCOL = (127 << 16) | 0x0300;
/** These errors mean that the device has gone, that the kernel lacks a part of tc, or that nothing is left to do. */
const HARMLESS = ["ENODEV", "ENOENT", "EINVAL", "EOPNOTSUPP", "ENOTSUP", "EEXIST"];

/** These are the codes of classic BPF instructions. */
export const [LOAD_WORD, LOAD_BYTE, IF_EQUAL, IF_ANY_BIT, RETURN] = [0x20, 0x30, 0x15, 0x45, 0x06];
/** These are the offsets at which classic BPF finds facts about a packet. */
export const [PROTOCOL, MARK, IP_HEADER] = [-0x1000, -0x1000 + 20, -0x10_0000];
export const ETH_P_IP = 0x0800;

/** Each row is a classic BPF instruction: its code, its operand, and how many rows it skips if true and if false. */
export type Program = [number, number, number?, number?][];

export interface FilterPlace {
  device: string;
  side: keyof typeof SIDES;
  handle: number;
}

const uint16 = (value: number): Uint8Array => uint32(value).subarray(0, 2);

/** Returns the attribute that names a kind of qdisc, filter or action. */
export const kind = (name: string): Buffer => attribute(TCA_KIND, Buffer.from(`${name}\0`));

function send(device: string, type: number, header: number[], attributes: Uint8Array[]): void {
  const link = findLink(device);
  if (!link) return;
  netlink({
    what: `change the tc filters of ${device}`,
    protocol: NETLINK.route,
    type,
    flags: { [RTM_NEWQDISC]: NLM_F_CREATE | NLM_F_EXCL, [RTM_NEWTFILTER]: NLM_F_CREATE }[type],
    body: [...[0, link.index, ...header].map(uint32), ...attributes],
    harmless: HARMLESS,
  });
}

/** Adds a BPF filter, or replaces the one in its place. `option` says what becomes of the program's result. */
export function putFilter({ device, side, handle }: FilterPlace, program: Program, option: Buffer): void {
  const instructions = program.flatMap(([code, operand, ifTrue = 0, ifFalse = 0]) => [
    uint16(code),
    Uint8Array.of(ifTrue, ifFalse),
    uint32(operand),
  ]);
  const options = nested(
    TCA_OPTIONS,
    attribute(TCA_BPF_OPS_LEN, uint16(program.length)),
    attribute(TCA_BPF_OPS, Buffer.concat(instructions)),
    option,
  );
  send(device, RTM_NEWQDISC, [CLSACT_HANDLE, CLSACT_PARENT, 0], [kind("clsact")]);
  send(device, RTM_NEWTFILTER, [handle, SIDES[side], PRIORITY_AND_PROTOCOL], [kind("bpf"), options]);
}

/** Removes a filter. The clsact qdisc that held it stays, since others may have put filters there. */
export function removeFilter({ device, side, handle }: FilterPlace): void {
  send(device, RTM_DELTFILTER, [handle, SIDES[side], PRIORITY_AND_PROTOCOL], [kind("bpf")]);
}
