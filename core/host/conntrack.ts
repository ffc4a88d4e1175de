import { ipBytes } from "../lib/ip-bytes";
import { addressText } from "../lib/ipv4";
import { attribute, findAttribute, NETLINK, NLM_F_DUMP, nested, netlink, netlinkEach, uint32 } from "./netlink";

const [CT_GET, CT_DELETE] = [0x101, 0x102];
const [TUPLE_ORIG, TUPLE_REPLY, PROTOINFO, FILTER] = [1, 2, 4, 25];
const [TUPLE_IP, TUPLE_PROTO] = [1, 2];
const [IP_SRC, IP_DST] = [1, 2];
const [PROTO_NUM, PROTO_SRC_PORT, PROTO_DST_PORT] = [1, 2, 3];
const [FILTER_ORIG_FLAGS, FILTER_BY_PROTOCOL] = [1, 1 << 3];
const [FILTER_REPLY_FLAGS, FILTER_BY_SOURCE] = [2, 1 << 0];
const [PROTOINFO_TCP, TCP_STATE] = [1, 1];
/** These are the conntrack states TIME_WAIT and CLOSE. */
const CLOSED_STATES = [7, 8];
const UDP = 17;
/** The header selects IPv4, and version 0 of the messages. */
const HEADER = Uint8Array.of(2, 0, 0, 0);

export interface SocketAddress {
  address: string;
  port: number;
}

export interface UdpFlow {
  /** The client sends to this address. */
  asked: SocketAddress;
  /** The packets arrive at this address, after translation. */
  reached: SocketAddress;
}

/** Makes the kernel forget some UDP flows. A flow has no end, so it would keep its destination while packets come. */
export function forgetUdpFlows(isStale: (flow: UdpFlow) => boolean): void {
  const stale: Uint8Array[][] = [];
  // Kernels before 5.8 pay no heed to the filter, and list every flow.
  const onlyUdp = [
    nested(TUPLE_ORIG, nested(TUPLE_PROTO, attribute(PROTO_NUM, Uint8Array.of(UDP)))),
    nested(FILTER, attribute(FILTER_ORIG_FLAGS, uint32(FILTER_BY_PROTOCOL))),
  ];
  const request = { what: "clear stale UDP flows", protocol: NETLINK.netfilter };
  netlink({ ...request, type: CT_GET, flags: NLM_F_DUMP, body: [HEADER, ...onlyUdp] }, (answer) => {
    const [original, reply] = [TUPLE_ORIG, TUPLE_REPLY].map((type) => findAttribute(answer.subarray(4), type));
    if (!original || !reply || findAttribute(original, TUPLE_PROTO, PROTO_NUM)?.[0] !== UDP) return;
    const flow = { asked: endOf(original, IP_DST, PROTO_DST_PORT), reached: endOf(reply, IP_SRC, PROTO_SRC_PORT) };
    if (isStale(flow)) stale.push([HEADER, nested(TUPLE_ORIG, original)]);
  });
  netlinkEach({ ...request, type: CT_DELETE, harmless: ["ENOENT"] }, stale);
}

/**
 * Makes the kernel forget the closed TCP connections that reached an address. Each is named by its reply's addresses:
 * by now its client may have opened another with the same port, which leads elsewhere and must stay.
 */
export function forgetClosedConnections(address: string): void {
  const closed: Uint8Array[][] = [];
  const source = ipBytes(address);
  const onlyThese = [
    nested(TUPLE_REPLY, nested(TUPLE_IP, attribute(IP_SRC, source))),
    nested(FILTER, attribute(FILTER_REPLY_FLAGS, uint32(FILTER_BY_SOURCE))),
  ];
  const request = { what: "clear closed connections", protocol: NETLINK.netfilter };
  netlink({ ...request, type: CT_GET, flags: NLM_F_DUMP, body: [HEADER, ...onlyThese] }, (answer) => {
    const reply = findAttribute(answer.subarray(4), TUPLE_REPLY);
    const state = findAttribute(answer.subarray(4), PROTOINFO, PROTOINFO_TCP, TCP_STATE)?.[0] ?? 0;
    if (reply && CLOSED_STATES.includes(state) && findAttribute(reply, TUPLE_IP, IP_SRC)?.equals(source))
      closed.push([HEADER, nested(TUPLE_REPLY, reply)]);
  });
  netlinkEach({ ...request, type: CT_DELETE, harmless: ["ENOENT"] }, closed);
}

function endOf(tuple: Buffer, address: number, port: number): SocketAddress {
  return {
    address: addressText(findAttribute(tuple, TUPLE_IP, address)?.readUInt32BE() ?? 0),
    port: findAttribute(tuple, TUPLE_PROTO, port)?.readUInt16BE() ?? 0,
  };
}
