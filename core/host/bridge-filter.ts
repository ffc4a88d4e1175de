import { existsSync, writeFileSync } from "node:fs";
import type { Family } from "../lib/address-range";
import { type Clock, SECOND } from "../lib/clock";
import { runProgram } from "../lib/run-program";
import { readKernelFile } from "./kernel-files";
import { attribute, NETLINK, nested, netlink, uint32 } from "./netlink";
import { findLink } from "./routes";

// The firewall sees the traffic between two ports of a bridge only through the kernel module br_netfilter, and only if a
// sysctl for all bridges or a setting of that bridge says so.

const SYSCTLS = "/proc/sys/net/bridge";
const [RTM_NEWLINK, IFLA_LINKINFO, IFLA_INFO_KIND, IFLA_INFO_DATA] = [16, 18, 1, 2];
const IFLA_BR_NF_CALL = { 4: 36, 6: 37 };

export function filtersAllBridges(family: Family): boolean {
  return readKernelFile(`${SYSCTLS}/bridge-nf-call-ip${family === 6 ? 6 : ""}tables`).trim() === "1";
}

/** Loads br_netfilter if it is missing. It starts with its sysctls on, which would cut off others' bridges, so they are turned off. */
export async function loadBridgeFilter(clock: Clock): Promise<void> {
  if (existsSync(SYSCTLS)) return;
  const modprobe = Bun.which("modprobe", { PATH: `${process.env.PATH ?? ""}:/usr/sbin:/sbin` });
  if (modprobe) {
    const run = { command: [modprobe, "br_netfilter"], maxOutputBytes: 4096, onOverflow: "discard" as const };
    await runProgram(clock, { what: "modprobe", timeoutMs: 20 * SECOND }, run);
  }
  if (!existsSync(SYSCTLS)) throw new Error("the kernel module br_netfilter is missing, and modprobe does not load it");
  for (const tables of ["iptables", "ip6tables", "arptables"])
    writeFileSync(`${SYSCTLS}/bridge-nf-call-${tables}`, "0");
}

/** Says whether the firewall sees one bridge's traffic even while the sysctl is off. */
export function setBridgeFilter(bridge: string, family: Family, isOn: boolean): void {
  const link = findLink(bridge);
  if (!link) return;
  const setting = nested(IFLA_INFO_DATA, attribute(IFLA_BR_NF_CALL[family], Uint8Array.of(Number(isOn))));
  netlink({
    what: `let the firewall see the bridge ${bridge}`,
    protocol: NETLINK.route,
    type: RTM_NEWLINK,
    body: [
      uint32(0),
      uint32(link.index),
      new Uint8Array(8),
      nested(IFLA_LINKINFO, attribute(IFLA_INFO_KIND, Buffer.from("bridge\0")), setting),
    ],
    harmless: ["ENODEV"],
  });
}
