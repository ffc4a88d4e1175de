import { isIPv4 } from "node:net";

/** Returns the 4 or 16 bytes of a valid IP address, as they go on the wire. An IPv6 zone is left out. */
export function ipBytes(address: string): Buffer {
  if (isIPv4(address)) return Buffer.from(address.split(".").map(Number));
  // A URL spells every IPv6 address in plain groups, with at most one gap.
  const spelled = new URL(`http://[${address.replace(/%.*/, "")}]`).hostname.slice(1, -1);
  const [head = "", tail = ""] = spelled
    .split("::")
    .map((half) => half.replace(/[0-9a-f]+/g, (group) => group.padStart(4, "0")).replaceAll(":", ""));
  return Buffer.from(head.padEnd(32 - tail.length, "0") + tail, "hex");
}
