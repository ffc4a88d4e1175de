import { expect, test } from "bun:test";
import { hasOversizedStep, latestTime, parseSchedule } from "../../../core/lib/schedule";
import { Random } from "../../simulation/random";

const text = (at) => new Date(at).toISOString().slice(5, 16);

function times(schedule: string, from: string, count: number) {
  const next = parseSchedule(schedule, "America/New_York");
  let at = Date.parse(from);
  return Array.from({ length: count }, () => {
    at = next(at);
    return text(at);
  });
}

test("a time of day that daylight saving repeats comes once, from wherever one looks", () => {
  expect(times("30 1 * * *", "2030-11-03T00:00Z", 2)).toEqual(["11-03T05:30", "11-04T06:30"]);
  const schedule = parseSchedule("30 1 * * *", "America/New_York");
  expect(latestTime(schedule, Date.parse("2030-11-03T05:30Z"), Date.parse("2030-11-03T06:31Z"))).toBeUndefined();
  expect(text(latestTime(schedule, Date.parse("2030-11-02T12:00Z"), Date.parse("2030-11-03T06:31Z")))).toBe(
    "11-03T05:30",
  );
});

test("one that it skips comes at the end of the gap", () => {
  expect(times("30 2 * * *", "2030-03-10T00:00Z", 2)).toEqual(["03-10T07:00", "03-11T06:30"]);
});

test("an interval goes on evenly through both changes", () => {
  expect(times("0 * * * *", "2030-11-03T04:30Z", 3)).toEqual(["11-03T05:00", "11-03T06:00", "11-03T07:00"]);
  expect(times("0 * * * *", "2030-03-10T05:30Z", 3)).toEqual(["03-10T06:00", "03-10T07:00", "03-10T08:00"]);
});

test("a day of the month and a weekday each count", () => {
  expect(times("0 0 1 * mon", "2030-01-27T12:00Z", 2)).toEqual(["01-28T05:00", "02-01T05:00"]);
});

test("the last time of ten years is found in a few steps", () => {
  const schedule = parseSchedule("* * * * *", "Etc/UTC");
  let calls = 0;
  const counted = (after) => ++calls && schedule(after);
  expect(text(latestTime(counted, Date.parse("2020-01-01T00:00Z"), Date.parse("2030-06-01T10:20:30Z")))).toBe(
    "06-01T10:20",
  );
  expect(calls).toBeLessThan(10);
});

test.each([
  ["0 3 */1 * 0", ["01-06T08:00", "01-13T08:00"], false],
  ["0 0 1 * */1", ["02-01T05:00", "03-01T05:00"], false],
  ["0 0 1-31 * 0", ["01-02T05:00", "01-03T05:00"], false],
  ["*/90 * * * *", ["01-01T13:00", "01-01T14:00"], true],
  ["0 */48 * * *", ["01-02T05:00", "01-03T05:00"], true],
  ["0 0 ? * 7", ["01-06T05:00", "01-13T05:00"], false],
])("%s runs at %j", (schedule, expected, oversized) => {
  expect([times(schedule, "2030-01-01T12:00Z", 2), hasOversizedStep(schedule)]).toEqual([expected, oversized]);
});

test.each(["60 * * * *", "*/0 * * * *", "5-1 * * * *", "* * 0 * *", "* * * foo *", ", * * * *"])(
  "%s is refused",
  (bad) => {
    expect(() => parseSchedule(bad)).toThrow();
  },
);

/** Makes a field's text together with the values that it means on Kubernetes, so no second parser is needed. */
function randomField(random: Random, least: number, most: number, names: string[] = []) {
  const word = (value: number) => (random.below(2) && names[value - least]) || String(value);
  const ranges = Array.from({ length: random.pick([1, 1, 1, 2, 3]) }, () => {
    const low = least + random.below(most - least + 1);
    const high = low + random.below(most - low + 1);
    const by = random.pick([1, 2, 1 + random.below(100)]);
    const star = random.pick(["*", "*", "?"]);
    return random.pick([
      { text: star, from: least, to: most, by: 1, star: true },
      { text: `${star}/${by}`, from: least, to: most, by, star: by === 1 },
      { text: word(low), from: low, to: low, by: 1 },
      { text: `${word(low)}/${by}`, from: low, to: most, by },
      { text: `${word(low)}-${word(high)}`, from: low, to: high, by: 1 },
      { text: `${word(low)}-${word(high)}/${by}`, from: low, to: high, by },
    ]);
  });
  return {
    text: ranges.map((range) => range.text).join(","),
    star: ranges.some((range) => range.star),
    has: (value: number) =>
      ranges.some(({ from, to, by }) => value >= from && value <= to && (value - from) % by === 0),
  };
}

test("random schedules run when they would on Kubernetes", () => {
  const random = new Random(1);
  const [MINUTE, DAY] = [60_000, 86_400_000];
  for (let round = 0; round < 1000; round++) {
    const fields = [
      randomField(random, 0, 59),
      randomField(random, 0, 23),
      randomField(random, 1, 31),
      randomField(random, 1, 12, "JAN feb Mar apr may jun jul aug sep oct nov dec".split(" ")),
      randomField(random, 0, 6, "SUN mon Tue wed thu fri sat".split(" ")),
    ];
    const [minute, hour, day, month, weekday] = fields;
    const isDay = (date: Date) => {
      const both = [day.has(date.getUTCDate()), weekday.has(date.getUTCDay())];
      return month.has(date.getUTCMonth() + 1) && (day.star || weekday.star ? both.every(Boolean) : both.some(Boolean));
    };
    const after = Date.parse("2030-01-01T00:00Z") + random.below(2_000_000) * MINUTE;
    let expected: number | undefined;
    for (let at = after + MINUTE; expected === undefined && at < after + 5 * 366 * DAY; ) {
      const date = new Date(at);
      if (!isDay(date)) at += DAY - (at % DAY);
      else if (hour.has(date.getUTCHours()) && minute.has(date.getUTCMinutes())) expected = at;
      else at += MINUTE;
    }
    const schedule = fields.map((field) => field.text).join(" ");
    expect([schedule, after, parseSchedule(schedule, "Etc/UTC")(after)]).toEqual([schedule, after, expected]);
  }
});
