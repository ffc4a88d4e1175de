import { expect, test } from "bun:test";
import { TimeoutError, withDeadline } from "../../../core/lib/clock";
import { formatAge, formatDuration, parseDuration } from "../../../core/lib/duration";
import { nearest, printable } from "../../../core/lib/text";
import { formatContainerID, parseContainerID, sameContainer } from "../../../core/model/container-id";
import { compareVersions } from "../../../core/model/engine";
import { FakeClock } from "../../support/fake-clock";

test("durations are read as Go writes them, and a bare number is seconds", () => {
  const texts = ["90", "0", "1h30m", "1.5s", "250ms", "", "5d", "-1s", "1m30"];
  expect(texts.map(parseDuration)).toEqual([
    90_000,
    0,
    5_400_000,
    1500,
    250,
    undefined,
    undefined,
    undefined,
    undefined,
  ]);
});

test("durations and ages are written as the kubelet and kubectl write them", () => {
  expect([10, 80, 300, 3661].map((seconds) => formatDuration(seconds * 1000))).toEqual([
    "10s",
    "1m20s",
    "5m0s",
    "1h1m1s",
  ]);
  const ages = [-1, 119, 125, 600, 11_000, 30_000, 180_000, 800_000].map((seconds) => formatAge(seconds * 1000));
  expect(ages).toEqual(["0s", "119s", "2m5s", "10m", "3h3m", "8h", "2d2h", "9d"]);
});

test("text for a terminal has its control characters escaped", () => {
  expect(printable("a\x1b[2Jb\n\u202ec\x9b é")).toBe("a\\x1b[2Jb\\n\\u202ec\\x9b é");
});

test("two swapped letters are the nearest of slips", () => {
  expect(nearest("nmae", ["image", "name", "ports"])).toEqual(["name", "image"]);
});

test("a deadline ends work that ignores its signal, and leaves no timer", async () => {
  const clock = new FakeClock();
  const outcome = withDeadline(clock, { what: "it", timeoutMs: 1000 }, () => new Promise(() => {})).catch(
    (error) => error,
  );
  await clock.advance(1000);
  expect(await outcome).toBeInstanceOf(TimeoutError);
  expect(await withDeadline(clock, { what: "it", timeoutMs: 1000 }, async () => 7)).toBe(7);
  expect(clock.pendingTimers).toBe(0);
});

test("a container ID names its runtime", () => {
  const id = parseContainerID("docker://abc");
  expect(formatContainerID(id)).toBe("docker://abc");
  expect(parseContainerID("abc")).toBeUndefined();
  expect(sameContainer(id, { runtime: "fake", id: "abc" })).toBe(false);
});

test("versions are compared as numbers", () => {
  expect(["1.100", "1.9", "1.41", "2"].sort(compareVersions)).toEqual(["1.9", "1.41", "1.100", "2"]);
});
