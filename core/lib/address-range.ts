import { isIP } from "node:net";
import { ipBytes } from "./ip-bytes";
import { addressText } from "./ipv4";

export type Family = 4 | 6;

/** An AddressRange is a run of IPv4 or IPv6 addresses, with both ends included. */
export interface AddressRange {
  family: Family;
  first: bigint;
  last: bigint;
}

export function familyOf(address: string): Family {
  return address.includes(":") ? 6 : 4;
}

const numberOf = (address: string): bigint => BigInt(`0x${ipBytes(address).toString("hex")}`);

/** Parses text such as `10.1.2.3/16` or `fd00::/8` into the block that the address lies in. */
export function parseCidr(text: string): AddressRange | undefined {
  const [, address = "", prefix] = /^([\da-f.:]+)\/(\d{1,3})$/i.exec(text) ?? [];
  const family = familyOf(address);
  const hostBits = (family === 4 ? 32 : 128) - Number(prefix);
  if (!isIP(address) || hostBits < 0) return undefined;
  const size = 1n << BigInt(hostBits);
  const first = (numberOf(address) / size) * size;
  return { family, first, last: first + size - 1n };
}

export function inRange({ family, first, last }: AddressRange, address: string): boolean {
  if (familyOf(address) !== family) return false;
  const number = numberOf(address);
  return first <= number && number <= last;
}

/** Returns what is left of a range once the holes are cut out of it. */
export function withoutHoles(range: AddressRange, holes: AddressRange[]): AddressRange[] {
  const cut = (part: AddressRange, hole: AddressRange): AddressRange[] => {
    if (hole.family !== part.family || hole.last < part.first || hole.first > part.last) return [part];
    const sides = [
      { ...part, last: hole.first - 1n },
      { ...part, first: hole.last + 1n },
    ];
    return sides.filter(({ first, last }) => first <= last);
  };
  return holes.reduce((parts, hole) => parts.flatMap((part) => cut(part, hole)), [range]);
}

/** Spells out 32 hexadecimal digits as an IPv6 address. */
export function ipv6Text(digits: string): string {
  return digits.replace(/.{4}(?!$)/g, "$&:");
}

/** Returns text such as `10.0.0.0-10.0.0.255`. */
export function rangeText({ family, first, last }: AddressRange): string {
  const text = (number: bigint): string =>
    family === 4 ? addressText(Number(number)) : ipv6Text(number.toString(16).padStart(32, "0"));
  return `${text(first)}-${text(last)}`;
}
