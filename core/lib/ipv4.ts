import { isIPv4 } from "node:net";

/** A Subnet is a block of IPv4 addresses. `first` is its lowest, as a number. */
export interface Subnet {
  first: number;
  prefix: number;
}

function addressNumber(address: string): number {
  return address.split(".").reduce((sum, part) => sum * 256 + Number(part), 0);
}

export function addressText(address: number): string {
  return [24, 16, 8, 0].map((shift) => (address >>> shift) & 0xff).join(".");
}

export function subnetSize({ prefix }: Pick<Subnet, "prefix">): number {
  return 2 ** (32 - prefix);
}

/** Parses text such as `10.1.2.3/16` into the block that the address lies in. An address alone is a block of one. */
export function parseSubnet(text: string): Subnet | undefined {
  const [, address = "", bits = "32"] = /^([\d.]+)(?:\/(\d\d?))?$/.exec(text.trim()) ?? [];
  const prefix = Number(bits);
  if (!isIPv4(address) || prefix > 32) return undefined;
  const number = addressNumber(address);
  return { first: number - (number % subnetSize({ prefix })), prefix };
}

export function subnetText({ first, prefix }: Subnet): string {
  return `${addressText(first)}/${prefix}`;
}

export function singleAddress(address: string): Subnet {
  return { first: addressNumber(address), prefix: 32 };
}

export function overlaps(a: Subnet, b: Subnet): boolean {
  return a.first < b.first + subnetSize(b) && b.first < a.first + subnetSize(a);
}

export function contains(subnet: Subnet, address: string): boolean {
  return overlaps(subnet, singleAddress(address));
}

/** These ranges are unspecified, loopback, link-local, and multicast or reserved. */
const SPECIAL = ["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3"];

/** Tells whether all of a subnet's addresses may be given to hosts. */
export function isAssignable(subnet: Subnet): boolean {
  return !SPECIAL.flatMap((text) => parseSubnet(text) ?? []).some((special) => overlaps(special, subnet));
}
