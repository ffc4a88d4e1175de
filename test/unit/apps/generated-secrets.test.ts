import { expect, test } from "bun:test";
import { keepGenerated } from "../../../core/apps/generated-secrets";

const secretOf = (value) => ({
  kind: "Secret",
  metadata: {},
  data: { key: Buffer.from(value, "latin1").toString("base64") },
});
const declared = (value, release) => ({
  kind: "Secret",
  namespace: "default",
  name: "db",
  line: 1,
  object: secretOf(value),
  release,
});
const pem = (body) => `-----BEGIN CERTIFICATE-----\n${body}\n-----END CERTIFICATE-----\n`;

test.each([
  ["randAlphaNum", "x7Gq2LpVb9", "Kd83nWz0Qa", "kept"],
  ["randAlpha in lower case", "qwzpxkrmtd", "lcnvbgyhsa", "kept"],
  ["randAscii", "a b$c'd e~f!g", 'z"y x^w v`u#t', "kept"],
  ["uuidv4", "0b0e6c1e-8f0a-4c53-9d0c-1f6f0c7d2a11", "7c1d2e3f-4a5b-4c6d-8e7f-9a0b1c2d3e4f", "kept"],
  ["random bytes", "\x00\xff\x10 \x80abc\n", "\x01\xfe\x11 \x81xyz\t", "kept"],
  ["genCA", pem("AAAA"), pem("BBBBBB"), "kept"],
  ["a longer generator", "x7Gq2LpVb9", "Kd83nWz0QaKd83nW", "kept"],
  ["a short word", "x7Gq2", "Kd83n", "kept"],
  ["a password that was typed", "x7Gq2LpVb9", "correct-horse-battery", "taken"],
  ["a setting", "info", "warn", "taken"],
  ["a file", "port = 80\nlog = info\n", "port = 81\nlog = warn\n", "taken"],
  ["a value that was empty", "", "Kd83nWz0Qa", "taken"],
])("%s", (_name, stored, given, fate) => {
  const { declarations, kept } = keepGenerated([declared(given, "shop")], () => secretOf(stored));
  expect([declarations[0].object, kept.length]).toEqual(fate === "kept" ? [secretOf(stored), 1] : [secretOf(given), 0]);
});

test("a Secret that is no chart's takes any value", () => {
  expect(keepGenerated([declared("Kd83nWz0Qa", undefined)], () => secretOf("x7Gq2LpVb9")).kept).toEqual([]);
});
