import { singleAddress } from "../lib/ipv4";
import { attribute, nested, uint32 } from "./netlink";
import { findLink } from "./routes";
import {
  type FilterPlace,
  IF_ANY_BIT,
  IF_EQUAL,
  IP_HEADER,
  kind,
  LOAD_WORD,
  MARK,
  type Program,
  putFilter,
  RETURN,
  removeFilter,
} from "./tc";

// A delivery filter is a tc filter on a bridge that sends the marked packets for a pod's address straight to that pod's
// veth. The kernel drops them once the veth has gone, so they never reach a later container with the same address.
// iptables cannot do that, since it does not know by which port a routed packet will leave a bridge.

/** The filters take only the packets with this mark. */
export const DELIVERY_MARK = 0x4000_0000;

const [TCA_BPF_ACT, FIRST_ACTION, TCA_ACT_OPTIONS, TCA_MIRRED_PARMS] = [1, 1, 2, 2];
const [TC_ACT_STOLEN, TCA_EGRESS_REDIR] = [4, 1];
const [MATCH, NO_MATCH] = [-1, 0];

/** The address is the handle, so a pod's filter replaces that of an earlier pod, even one of another node. */
const placeOf = (bridge: string, ip: string): FilterPlace => ({
  device: bridge,
  side: "egress",
  handle: singleAddress(ip).first,
});

export function putDeliveryFilter(bridge: string, ip: string, veth: string): void {
  const link = findLink(veth);
  if (!link) return;
  const program: Program = [
    [LOAD_WORD, MARK],
    [IF_ANY_BIT, DELIVERY_MARK, 0, 3],
    [LOAD_WORD, IP_HEADER + 16],
    [IF_EQUAL, singleAddress(ip).first, 0, 1],
    [RETURN, MATCH],
    [RETURN, NO_MATCH],
  ];
  // These are the fields of the kernel's struct tc_mirred.
  const redirect = Buffer.concat([0, 0, TC_ACT_STOLEN, 0, 0, TCA_EGRESS_REDIR, link.index].map(uint32));
  const action = nested(FIRST_ACTION, kind("mirred"), nested(TCA_ACT_OPTIONS, attribute(TCA_MIRRED_PARMS, redirect)));
  putFilter(placeOf(bridge, ip), program, nested(TCA_BPF_ACT, action));
}

export function removeDeliveryFilter(bridge: string, ip: string): void {
  removeFilter(placeOf(bridge, ip));
}
