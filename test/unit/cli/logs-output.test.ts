import { describe, expect, test } from "bun:test";
import { PassThrough } from "node:stream";
import fc from "fast-check";
import { LogCursor } from "../../../cli/logs/cursor";
import { LONGEST_HELD_LINE_BYTES, LogOutput } from "../../../cli/logs/output";
import { settle } from "../../support/fake-clock";

const SEEDED = { seed: 7, numRuns: 200 };
const bytesOf = (text: string) => Buffer.from(text, "latin1");
const line = fc.string({ unit: fc.constantFrom("a", " ", "\r", "\0", "\xff"), maxLength: 12 });

async function* inPieces(text: string, size: number) {
  for (let start = 0; start < text.length; start += size) yield bytesOf(text.slice(start, start + size));
}

function capture(merged: boolean) {
  const written: Uint8Array[] = [];
  const output = new LogOutput(async (bytes) => void written.push(bytes), { merged });
  return { output, text: () => Buffer.concat(written).toString("latin1") };
}

describe("output", () => {
  test("one log passes unchanged, and the next begins on a line of its own", async () => {
    const { output, text } = capture(false);
    await output.copy(inPieces("\xff\0\r\nopen", 3));
    expect(text()).toBe("\xff\0\r\nopen");
    await output.copy(inPieces("one\n\ntwo", 2), "[b] ");
    expect(text()).toBe("\xff\0\r\nopen\n[b] one\n[b] \n[b] two");
  });

  test("merged logs keep their lines whole and in order", () =>
    fc.assert(
      fc.asyncProperty(
        fc.array(fc.tuple(fc.array(line), fc.integer({ min: 1, max: 20 })), { maxLength: 4 }),
        async (logs) => {
          const { output, text } = capture(true);
          await Promise.all(
            logs.map(([lines, size], index) =>
              output.copy(inPieces(lines.map((line) => `${line}\n`).join(""), size), `${index}`),
            ),
          );
          const shown = text().split("\n");
          for (const [index, [lines]] of logs.entries()) {
            expect(shown.filter((line) => line[0] === `${index}`).map((line) => line.slice(1))).toEqual(lines);
          }
        },
      ),
      SEEDED,
    ));

  test("an endless line is let go, and is broken only when another log cuts in", async () => {
    const { output, text } = capture(true);
    const endless = new PassThrough();
    const copied = output.copy(endless, "[a] ");
    const long = "x".repeat(LONGEST_HELD_LINE_BYTES + 1);
    for (const _ of [1, 2]) {
      endless.write(long);
      await settle();
    }
    await output.copy(inPieces("other\n", 9), "[b] ");
    endless.end("end\n");
    await copied;
    expect(text().replaceAll(long, "LONG")).toBe("[a] LONGLONG\n[b] other\n[a] end\n");
  });
});

describe("cursor", () => {
  const stamp = (ms: number) => new Date(Date.parse("2030-01-01T00:00:00Z") + ms).toISOString().replace("Z", "000000Z");

  test("reads that break anywhere add up to the log, even with equal and disordered times", () =>
    fc.assert(
      fc.asyncProperty(
        fc.array(fc.record({ line, step: fc.constantFrom(0, 10, 2000), early: fc.boolean() })),
        fc.array(fc.nat(400)),
        fc.integer({ min: 1, max: 80 }),
        fc.boolean(),
        async (entries, breaks, size, timestamps) => {
          let now = 0;
          const log = entries.map(({ line, step, early }, index) => {
            now += step;
            const time = early ? stamp(now - 5).replace("000000Z", `${String(index).padStart(6, "0")}Z`) : stamp(now);
            // Equal times come only in a row.
            if (early) now += 1;
            return { time, text: `${line}\n` };
          });
          const cursor = new LogCursor(timestamps);
          const shown: Uint8Array[] = [];
          for (const limit of [...breaks, Number.POSITIVE_INFINITY]) {
            const since = Date.parse(cursor.resumeTime ?? stamp(-1000));
            const sent = log.filter(({ time }) => Date.parse(time) >= since).map(({ time, text }) => `${time} ${text}`);
            shown.push(...(await Array.fromAsync(cursor.advance(inPieces(sent.join("").slice(0, limit), size)))));
          }
          expect(Buffer.concat(shown).toString("latin1")).toBe(
            log.map(({ time, text }) => (timestamps ? `${time} ${text}` : text)).join(""),
          );
        },
      ),
      SEEDED,
    ));

  test("goes on when rotation has taken the last line that it saw", async () => {
    const cursor = new LogCursor(false);
    await Array.fromAsync(cursor.advance(inPieces(`${stamp(0)} old\n`, 99)));
    expect(String(await Array.fromAsync(cursor.advance(inPieces(`${stamp(5)} new\n`, 99))))).toBe("new\n");
  });
});
