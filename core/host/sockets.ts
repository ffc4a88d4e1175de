import { readFile } from "node:fs/promises";
import { addressText } from "../lib/ipv4";

/** In /proc/net, a socket that takes new clients has this state. */
const LISTENING = { TCP: "0A", UDP: "07" };

export interface Listener {
  protocol: "TCP" | "UDP";
  port: number;
  /** The address is absent for a listener on all addresses. */
  address?: string;
}

/** Returns the ports on which this machine's processes take IPv4 clients. */
export async function readListeners(): Promise<Listener[]> {
  return (await Promise.all([listenersOf("TCP"), listenersOf("UDP")])).flat();
}

async function listenersOf(protocol: Listener["protocol"]): Promise<Listener[]> {
  const table = `/proc/self/net/${protocol.toLowerCase()}`;
  // A kernel without IPv6 has no second table.
  const texts = await Promise.all([table, `${table}6`].map((file) => readFile(file, "latin1").catch(() => "")));
  const rows = texts.join("").matchAll(new RegExp(`: (\\w+):(\\w{4}) \\w+:\\w{4} ${LISTENING[protocol]} `, "g"));
  return [...rows].flatMap(([, hex = "", port = ""]) => {
    const address = ipv4Of(hex);
    if (!address) return [];
    return [{ protocol, port: Number.parseInt(port, 16), address: address === "0.0.0.0" ? undefined : address }];
  });
}

/** Returns the IPv4 address that a kernel address is or stands for, if any. `::` takes IPv4 clients too. */
function ipv4Of(hex: string): string | undefined {
  const digits = /^(?:0{16}FFFF0000|0{24}(?=0{8}))?(\w{8})$/.exec(hex)?.[1];
  return digits && addressText(Buffer.from(digits, "hex").readUInt32LE());
}
