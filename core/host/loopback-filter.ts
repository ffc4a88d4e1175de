import { attribute, uint32 } from "./netlink";
import {
  ETH_P_IP,
  IF_ANY_BIT,
  IF_EQUAL,
  IP_HEADER,
  LOAD_BYTE,
  LOAD_WORD,
  MARK,
  PROTOCOL,
  type Program,
  putFilter,
  RETURN,
  removeFilter,
} from "./tc";

// The loopback filter is a tc filter that drops what a device receives from or for 127.0.0.0/8. The kernel does that
// itself unless route_localnet is on. The filter is no part of the firewall, so it outlasts a flush.

/**
 * The filter passes packets with this mark, which the firewall gives to replies to localhost. A bridge that the firewall
 * sees translates them back to 127.0.0.1 before they reach the filter.
 */
export const LOCALHOST_REPLY_MARK = 0x1000_0000;

const [TCA_BPF_FLAGS, ACT_DIRECT] = [8, 1];
const [GO_ON, DROP] = [-1, 2];

const PROGRAM: Program = [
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

export function addLoopbackFilter(device: string): void {
  putFilter({ device, side: "ingress", handle: 1 }, PROGRAM, attribute(TCA_BPF_FLAGS, uint32(ACT_DIRECT)));
}

export function removeLoopbackFilter(device: string): void {
  removeFilter({ device, side: "ingress", handle: 1 });
}
