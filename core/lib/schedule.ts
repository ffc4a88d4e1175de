import { MINUTE } from "./clock";
import { parseDuration } from "./duration";

/** A Schedule returns its first time after a moment, or nothing if none will come. */
export type Schedule = (after: number) => number | undefined;

const MACROS = ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];

/**
 * Reads a CronJob's schedule: five fields, a macro, or `@every 90m`. With no zone it is in the machine's. It throws
 * on one that is not valid. A time of day that daylight saving repeats comes once, and one that it skips comes late.
 */
export function parseSchedule(text: string, timeZone?: string): Schedule {
  const words = text.trim().split(/\s+/);
  if (words[0] === "@every" && words.length === 2) {
    const everyMs = parseDuration(words[1] ?? "") ?? 0;
    if (everyMs < MINUTE) throw new Error("@every takes a duration of a minute or more, such as 90m");
    return (after) => (Math.floor(after / everyMs) + 1) * everyMs;
  }
  if (words.length !== 5 && !MACROS.includes(text.trim())) {
    throw new Error("it needs five fields (minute, hour, day, month, weekday), or a word such as @daily");
  }
  // croner is loaded on first use, because most nodes have no CronJob.
  const { Cron }: typeof import("croner") = require("croner");
  const cron = new Cron(words.join(" "), { timezone: timeZone, sloppyRanges: true });
  return (after) => cron.nextRun(new Date(after))?.getTime();
}

/**
 * Returns the last scheduled time in `(after, until]`. It looks back in growing steps, so a year of downtime costs
 * little.
 */
export function latestTime(schedule: Schedule, after: number, until: number): number | undefined {
  if ((schedule(after) ?? Number.POSITIVE_INFINITY) > until) return undefined;
  for (let spanMs = MINUTE; ; spanMs *= 2) {
    let latest: number | undefined;
    let next = schedule(Math.max(after, until - spanMs));
    for (; next !== undefined && next <= until; next = schedule(next)) latest = next;
    if (latest !== undefined) return latest;
  }
}
