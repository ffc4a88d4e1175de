import { expect, test } from "bun:test";
import { formatBytes, parseQuantity } from "../../../core/model/quantity";

test.each<[string | number, number]>([
  ["250m", 0.25],
  ["700m", 0.7],
  [0.5, 0.5],
  [".5", 0.5],
  ["+2.", 2],
  ["-1", -1],
  ["64Mi", 67_108_864],
  ["1.5Gi", 1_610_612_736],
  ["1k", 1000],
  ["129M", 129_000_000],
  ["129e6", 129_000_000],
  ["1E", 1e18],
  ["1E3", 1000],
  ["100n", 1e-7],
])("%p is %p", (quantity, value) => {
  expect(parseQuantity(quantity)).toBe(value);
});

test.each(["", "Mi", "1K", "1MB", "1mi", "1 Mi", "1,5", "0x10", "1e", "1e3Mi", "1e999", "NaN"])(
  "%p is none",
  (text) => {
    expect(parseQuantity(text)).toBeUndefined();
  },
);

test.each<[number, string]>([
  [0, "0"],
  [1500, "1500"],
  [1024, "1Ki"],
  [67_108_864, "64Mi"],
  [1_610_612_736, "1536Mi"],
])("%p bytes are %p, and read back", (bytes, text) => {
  expect(formatBytes(bytes)).toBe(text);
  expect(parseQuantity(text)).toBe(bytes);
});
