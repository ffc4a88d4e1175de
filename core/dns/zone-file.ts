/** The name server finds its zone in this file of its pod's `SYSTEM_FILES`. */
export const ZONE_FILE = "zone.json";

/** A ZoneRecord is one resource record. Its names are in lower case, with no final dot. */
export type ZoneRecord =
  | { name: string; type: "A" | "CNAME" | "PTR" | "TXT"; data: string }
  | { name: string; type: "SRV"; data: { priority: number; weight: number; port: number; target: string } };

/**
 * A ZoneFile is all that the name server is told. During an upgrade an old server reads a new agent's file, and after a
 * crash a new server may read an old one. So fields may be added, but never changed or removed.
 */
export interface ZoneFile {
  domain: string;
  /** Services and pods have their addresses in these ranges. Reverse look-ups of them are never forwarded. */
  ranges: string[];
  /** The server answers clients in these ranges and in its own subnet, and no others. */
  clients: string[];
  records: ZoneRecord[];
}

/** Returns the name of an IPv4 address's PTR record. */
export function reverseName(address: string): string {
  return `${address.split(".").reverse().join(".")}.in-addr.arpa`;
}
