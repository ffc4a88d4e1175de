import { afterAll, expect, test } from "bun:test";
import { appendFileSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { readLog } from "../../../core/cri/logs/logs";
import { utcTime } from "../../../core/cri/logs/records";
import { systemClock } from "../../../core/lib/clock";

const folder = mkdtempSync(join(tmpdir(), "cri-logs-"));
afterAll(() => rmSync(folder, { recursive: true }));

const record = (tag: string, words: string, second = 0) => `2026-01-01T00:00:0${second}.5Z stdout ${tag} ${words}\n`;

/** The last of `files` is the present one. */
function logOf(...files: string[]) {
  const path = join(mkdtempSync(join(folder, "pod-")), "0.log");
  for (const [index, content] of files.entries())
    writeFileSync(index === files.length - 1 ? path : `${path}.20260101-00000${index}`, content);
  return path;
}

const read = (path: string, request = {}, isLive = async () => false) =>
  text(readLog({ path, clock: systemClock, isLive }, { signal: AbortSignal.any([]), ...request }));

test("a line in parts is joined, also across a rotation, and has one time", async () => {
  const path = logOf(record("F", "one") + record("P", "tw"), record("F", "o", 1) + record("F", ""));
  expect(await read(path)).toBe("one\ntwo\n\n");
  expect((await read(path, { timestamps: true })).split("\n")[1]).toBe("2026-01-01T00:00:00.500000000Z two");
});

test("what is no record is left out, and so is one that is still being written", async () => {
  expect(await read(logOf(`torn\n${record("F", "whole")}${record("F", "half").slice(0, -2)}`))).toBe("whole\n");
});

test("a time leaves out the records before it", async () => {
  const path = logOf(record("F", "old") + record("F", "new", 2));
  expect(await read(path, { sinceMs: Date.parse("2026-01-01T00:00:01Z") })).toBe("new\n");
});

test("the tail is the last lines, however they are cut into parts, blocks and files", async () => {
  const part = fc.constantFrom(0, 3, 16_384).map((length) => "x".repeat(length));
  const lines = fc.array(fc.array(part, { minLength: 1, maxLength: 4 }), { maxLength: 12 });
  const holds = fc.asyncProperty(lines, fc.nat(14), fc.nat(30), async (written, tailLines, cut) => {
    const records = written.flatMap((parts, line) =>
      parts.map((words, index) => (index === parts.length - 1 ? record("F", words + line) : record("P", words))),
    );
    const whole = written.map((parts, line) => `${parts.join("")}${line}\n`);
    const path = logOf(records.slice(0, cut).join(""), records.slice(cut).join(""));
    expect(await read(path, { tailLines })).toBe(whole.slice(Math.max(0, whole.length - tailLines)).join(""));
  });
  await fc.assert(holds, { seed: 1, numRuns: 100 });
});

test("following misses nothing and repeats nothing when the log is rotated twice between two looks", async () => {
  const path = logOf(record("F", "1"));
  const rotateTwice = async () => {
    for (const number of [2, 3]) {
      appendFileSync(path, record("F", String(number)));
      renameSync(path, `${path}.20260101-00000${number}`);
    }
    writeFileSync(path, record("F", "4"));
    return false;
  };
  expect(await read(path, { follow: true }, rotateTwice)).toBe("1\n2\n3\n4\n");
});

test("a time in containerd's zone is shown in UTC", () => {
  expect(utcTime("2026-01-01T01:00:00.12+02:00")).toBe("2025-12-31T23:00:00.120000000Z");
});
