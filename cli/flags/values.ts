import { isIP } from "node:net";
import { resolve } from "node:path";
import { flagError } from "../../core/lib/errors";

export function portFlag(name: string, text: string, lowest = 1): number {
  if (/^\d+$/.test(text) && Number(text) >= lowest && Number(text) <= 65_535) return Number(text);
  throw flagError(`--${name}`, `takes a number from ${lowest} to 65535, not "${text}"`);
}

export function addressFlag(name: string, text: string): string {
  if (isIP(text)) return text;
  throw flagError(`--${name}`, `takes an IP address, not "${text}"`);
}

/** The absolute path, if the flag was given. */
export function pathFlag(name: string, text: string | undefined): string | undefined {
  if (text === "") throw flagError(`--${name}`, "is empty. It takes a path.");
  return text && resolve(text);
}

/** The items of a flag that may be repeated, and may have commas. */
export function commaList(texts: string[]): string[] {
  return texts.flatMap((text) => text.split(",").map((item) => item.trim())).filter(Boolean);
}
