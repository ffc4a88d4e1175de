import { MINUTE, SECOND } from "./clock";

const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const UNITS: Record<string, number> = { ms: 1, s: SECOND, m: MINUTE, h: HOUR };
const PART = /(\d+(?:\.\d+)?)(ms|s|m|h)/g;

/** Parses `90s`, `1h30m` or `250ms` into milliseconds. A bare number is seconds. */
export function parseDuration(text: string): number | undefined {
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text) * SECOND;
  if (text === "" || text.replace(PART, "") !== "") return undefined;
  let total = 0;
  for (const [, amount, unit = ""] of text.matchAll(PART)) total += Number(amount) * (UNITS[unit] ?? 0);
  return total;
}

/** Formats a duration to the second, as Go prints it: `10s`, `1m20s`, `5m0s`. */
export function formatDuration(ms: number): string {
  if (ms > 0 && ms < SECOND) return `${Math.round(ms)}ms`;
  const seconds = Math.max(0, Math.round(ms / SECOND));
  const [h, m, s] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60];
  if (h > 0) return `${h}h${m}m${s}s`;
  return m > 0 ? `${m}m${s}s` : `${s}s`;
}

/** Formats an age like the AGE column of kubectl, more coarsely as it grows. */
export function formatAge(ms: number): string {
  const whole = (unit: number): number => Math.floor(Math.max(0, ms) / unit);
  const rest = (amount: number, unit: string): string => (amount > 0 ? `${amount}${unit}` : "");
  if (ms < 2 * MINUTE) return `${whole(SECOND)}s`;
  if (ms < 10 * MINUTE) return `${whole(MINUTE)}m${rest(whole(SECOND) % 60, "s")}`;
  if (ms < 3 * HOUR) return `${whole(MINUTE)}m`;
  if (ms < 8 * HOUR) return `${whole(HOUR)}h${rest(whole(MINUTE) % 60, "m")}`;
  if (ms < 2 * DAY) return `${whole(HOUR)}h`;
  if (ms < 8 * DAY) return `${whole(DAY)}d${rest(whole(HOUR) % 24, "h")}`;
  return `${whole(DAY)}d`;
}
