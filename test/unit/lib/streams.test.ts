import { expect, test } from "bun:test";
import { readBounded, readLines } from "../../../core/lib/streams";

async function* chunks(...parts: (string | number[])[]) {
  for (const part of parts) yield Buffer.from(part);
}

test("a body of exactly the limit is whole, and reading stops at the chunk that passes it", async () => {
  expect(String(await readBounded(chunks("ab", "cd"), 4))).toBe("abcd");
  expect(String(await readBounded(chunks("ab", "cd", "e", "f"), 4))).toBe("abcde");
});

test("lines and characters may span chunks, and blank or unfinished lines are left out", async () => {
  const lines = readLines(chunks("a", [0xc3], [0xa9, 0x0a], " \nb\nunfinished"));
  expect(await Array.fromAsync(lines)).toEqual(["aé", "b"]);
});

test("a line that outgrows the limit fails, after those before it", async () => {
  const lines = readLines(chunks("a\nbcd", "ef"), { maxLength: 4, tooLong: () => new Error("too long") });
  expect((await lines.next()).value).toBe("a");
  await expect(lines.next()).rejects.toThrow("too long");
});
