import { attribute, NETLINK, netlink } from "./netlink";

const [NFT_MSG_GETTABLE, NFTA_TABLE_NAME, NFPROTO_IPV4] = [0xa01, 1, 2];

/** Tells whether nftables has an IPv4 table of this name. A kernel without nftables has none. */
export function hasNftTable(name: string): boolean {
  const body = [Uint8Array.of(NFPROTO_IPV4, 0, 0, 0), attribute(NFTA_TABLE_NAME, Buffer.from(`${name}\0`))];
  try {
    netlink({ what: "find a table", protocol: NETLINK.netfilter, type: NFT_MSG_GETTABLE, body });
    return true;
  } catch {
    return false;
  }
}
