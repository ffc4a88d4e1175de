// This program adds an empty IPv4 table to nftables, named by its argument, so that tests need no nft.

import { openLibc } from "../../core/host/libc";
import { attribute, NETLINK, NLM_F_CREATE, uint32 } from "../../core/host/netlink";

const [AF_NETLINK, SOCK_RAW, NLM_F_REQUEST] = [16, 3, 1];
const [BATCH_BEGIN, BATCH_END, NFT_MSG_NEWTABLE, NFTA_TABLE_NAME] = [16, 17, 0xa00, 1];
const [FOR_NFTABLES, FOR_IPV4] = [Uint8Array.of(0, 0, 0, 10), Uint8Array.of(2, 0, 0, 0)];

function message(type: number, flags: number, ...parts: Uint8Array[]) {
  const body = Buffer.concat(parts);
  return Buffer.concat([...[16 + body.length, type | ((flags | NLM_F_REQUEST) << 16), 0, 0].map(uint32), body]);
}

const batch = Buffer.concat([
  message(BATCH_BEGIN, 0, FOR_NFTABLES),
  message(NFT_MSG_NEWTABLE, NLM_F_CREATE, FOR_IPV4, attribute(NFTA_TABLE_NAME, Buffer.from(`${process.argv[2]}\0`))),
  message(BATCH_END, 0, FOR_NFTABLES),
]);
const { libc } = openLibc({
  socket: { args: ["int", "int", "int"], returns: "int" },
  send: { args: ["int", "ptr", "usize", "int"], returns: "int" },
});
libc.send(libc.socket(AF_NETLINK, SOCK_RAW, NETLINK.netfilter), batch, batch.length, 0);
