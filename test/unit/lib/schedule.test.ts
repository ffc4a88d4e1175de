import { expect, test } from "bun:test";
import { latestTime, parseSchedule } from "../../../core/lib/schedule";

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
