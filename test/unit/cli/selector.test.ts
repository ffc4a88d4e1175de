import { expect, test } from "bun:test";
import { parseSelector } from "../../../cli/selector";

const labels = { app: "web", "example.com/tier": "front", size: "10", blank: "" };

test.each([
  ["", true],
  ["app=web", true],
  [" app == web , example.com/tier=front ", true],
  ["app=web,size=1", false],
  ["app!=web", false],
  ["other!=web", true],
  ["app", true],
  ["!app", false],
  ["! other", true],
  ["constructor", false],
  ["blank=", true],
  ["other=", false],
  ["app in (db, web),size", true],
  ["app in(db)", false],
  ["app notin (db,web)", false],
  ["other notin (db)", true],
  ["size>9,size<11", true],
  ["size>10", false],
  ["app<5", false],
  ["blank<5", false],
])("%j matches: %p", (text, matches) => {
  expect(parseSelector(text)(labels)).toBe(matches);
});

test("a pod with no labels lacks every key", () => {
  expect([parseSelector("!a")(undefined), parseSelector("a")(undefined)]).toEqual([true, false]);
});

test.each([
  "=web",
  "app=web,",
  "app in web",
  "app in (a",
  "a=b=c",
  "a b",
  "!a=b",
  "size>big",
  "a=b c",
  "a=(b,c)",
  "a=b,c)",
])("%j is refused", (text) => {
  expect(() => parseSelector(text)).toThrow(expect.objectContaining({ kind: "usage" }));
});
