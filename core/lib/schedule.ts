import { MINUTE } from "./clock";
import { parseDuration } from "./duration";

/** A Schedule returns its first time after a moment, or nothing if none will come. */
export type Schedule = (after: number) => number | undefined;

const MACROS = ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];

/** Bounds are a field's lowest and highest value, and the names of its values from the lowest on. */
type Bounds = [least: number, most: number, names?: string[]];

const FIELDS: Bounds[] = [
  [0, 59],
  [0, 23],
  [1, 31],
  [1, 12, "jan feb mar apr may jun jul aug sep oct nov dec".split(" ")],
  [0, 6, "sun mon tue wed thu fri sat".split(" ")],
];
const RANGE = /^(?:([*?])|(\w+)(?:-(\w+))?)(?:\/(\d+))?$/;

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
  const fields = words.map((word, index) => spellOut(word, FIELDS[index] ?? [0, 0]) ?? word);
  const cron = new Cron(fields.join(" "), { timezone: timeZone, sloppyRanges: true });
  return (after) => cron.nextRun(new Date(after))?.getTime();
}

/**
 * spellOut rewrites a field as `*` or a list of numbers by Kubernetes' rules, because croner reads steps otherwise. A
 * step may be larger than its field, and a star with the step 1 is still a star. That matters for the day and the
 * weekday: either may match, unless one is a star. A field that it cannot read is left for croner to take or refuse.
 */
function spellOut(field: string, [least, most, names = []]: Bounds): string | undefined {
  const numberOf = (word: string): number =>
    /^\d+$/.test(word) ? Number(word) : least + names.indexOf(word.toLowerCase());
  const values = new Set<number>();
  let isStar = false;
  for (const range of field.split(",").filter(Boolean)) {
    const [match, star, from = String(least), to, by] = RANGE.exec(range) ?? [];
    const [first, step] = [numberOf(from), Number(by ?? 1)];
    const last = to ? numberOf(to) : star || by ? most : first;
    if (!match || first < least || last > most || first > last || step === 0) return undefined;
    isStar ||= star !== undefined && step === 1;
    for (let value = first; value <= last; value += step) values.add(value);
  }
  return isStar ? "*" : [...values].join(",") || undefined;
}

/** hasOversizedStep tells whether a step is larger than its field, so that only the first value matches. */
export function hasOversizedStep(text: string): boolean {
  const words = text.trim().split(/\s+/);
  return FIELDS.some(([least, most], index) => Number(words[index]?.split("/")[1]) > most - least + 1);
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
