import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { quietly } from "../lib/errors";
import { addressText } from "../lib/ipv4";
import { printable } from "../lib/text";

/** In /proc/net, a socket that takes new clients has this state. */
const LISTENING = { TCP: "0A", UDP: "07" };

export interface Listener {
  protocol: "TCP" | "UDP";
  port: number;
  /** The address is absent for a listener on all addresses. */
  address?: string;
  inode: string;
}

/** Returns the ports on which this machine's processes take IPv4 clients. */
export async function readListeners(): Promise<Listener[]> {
  return (await Promise.all([listenersOf("TCP"), listenersOf("UDP")])).flat();
}

async function listenersOf(protocol: Listener["protocol"]): Promise<Listener[]> {
  const table = `/proc/self/net/${protocol.toLowerCase()}`;
  // A kernel without IPv6 has no second table.
  const texts = await Promise.all([table, `${table}6`].map((file) => readFile(file, "latin1").catch(() => "")));
  const rows = texts
    .join("")
    .matchAll(new RegExp(`: (\\w+):(\\w{4}) \\w+:\\w{4} ${LISTENING[protocol]}(?: +\\S+){5} +(\\d+)`, "g"));
  return [...rows].flatMap(([, hex = "", port = "", inode = ""]) => {
    const address = ipv4Of(hex);
    if (!address) return [];
    return [{ protocol, port: Number.parseInt(port, 16), address: address === "0.0.0.0" ? undefined : address, inode }];
  });
}

/** Names the process that listens. It looks at every open file of the machine, so call it only for a clash. */
export function describeHolder({ inode }: Listener): string {
  for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
    // A read fails if the process has ended, or is another user's.
    const descriptors = quietly(() => readdirSync(`/proc/${pid}/fd`)) ?? [];
    if (!descriptors.some((fd) => quietly(() => readlinkSync(`/proc/${pid}/fd/${fd}`)) === `socket:[${inode}]`))
      continue;
    const program = quietly(() => readFileSync(`/proc/${pid}/comm`, "utf8").trim());
    if (program) return `a process on this machine, ${printable(program)} (PID ${pid})`;
  }
  return "a process on this machine";
}

/** Returns the IPv4 address that a kernel address is or stands for, if any. `::` takes IPv4 clients too. */
function ipv4Of(hex: string): string | undefined {
  const digits = /^(?:0{16}FFFF0000|0{24}(?=0{8}))?(\w{8})$/.exec(hex)?.[1];
  return digits && addressText(Buffer.from(digits, "hex").readUInt32LE());
}
