import { expect, test } from "bun:test";
import fc from "fast-check";
import { encodeFrame, readFrames } from "../../../core/docker/api/frames";
import { usageOf } from "../../../core/docker/containers/usage";
import { followByRereading } from "../../../core/docker/logs/follower";
import { joinRecords } from "../../../core/docker/logs/logs";
import { framedRecords, type LogRecord, restoreNewlines, terminalRecords } from "../../../core/docker/logs/records";
import programs from "../../../core/engine/sandbox/programs.generated.json";
import { socketAddress } from "../../../core/host/sockaddr";
import type { Clock } from "../../../core/lib/clock";
import { engineReference } from "../../../core/model/image-reference";
import { sandboxSourceDigest } from "../../../scripts/build-sandbox";

const SEEDED = { seed: 1, numRuns: 60 };
const PIECE = 16 * 1024;

async function* inChunks(bytes: Buffer, size: number) {
  for (let offset = 0; offset < bytes.length; offset += size) yield bytes.subarray(offset, offset + size);
}

/** As Docker 20.10 stores a line: in pieces if it is long, and then without its newline. */
function recordsOf(line: string, serial: number): LogRecord[] {
  const time = Buffer.from(`2030-01-01T00:00:00.${String(serial).padStart(9, "0")}Z `);
  if (line.length < PIECE) return [{ stream: 1, time, text: Buffer.from(`${line}\n`) }];
  return Array.from({ length: Math.floor(line.length / PIECE) + 1 }, (_, index) => ({
    stream: 1,
    time,
    text: Buffer.from(line.slice(index * PIECE, (index + 1) * PIECE)),
  }));
}

const lineLengths = fc.array(fc.constantFrom(0, 1, 80, PIECE - 2, PIECE - 1, PIECE, 2 * PIECE, 40_000), {
  maxLength: 8,
});
const textOf = async (records: AsyncIterable<LogRecord[]>) =>
  Buffer.concat(await Array.fromAsync(joinRecords(restoreNewlines(records), false))).toString();

test("the committed sandbox programs were built from the present source", async () => {
  expect(programs.source).toBe(await sandboxSourceDigest());
});

test("frames survive any cutting into chunks", async () => {
  const frame = fc.record({ kind: fc.constantFrom(1, 2), payload: fc.uint8Array().map((bytes) => Buffer.from(bytes)) });
  const property = fc.asyncProperty(fc.array(frame), fc.integer({ min: 1, max: 40 }), async (frames, size) => {
    const read = await Array.fromAsync(readFrames(inChunks(Buffer.concat(frames.map(encodeFrame)), size)));
    expect(read.flat()).toEqual(frames);
  });
  await fc.assert(property, SEEDED);
  await expect(Array.fromAsync(readFrames(inChunks(Buffer.from("plain text"), 20)))).rejects.toThrow("garbled");
});

test("joining the lines of a log changes none of its bytes", async () => {
  const line = fc.record({ kind: fc.constantFrom(1, 2), length: fc.constantFrom(0, 1, 10, 80, PIECE, PIECE + 5) });
  const property = fc.asyncProperty(fc.array(line), fc.integer({ min: 7, max: 40_000 }), async (lines, size) => {
    const records = lines.flatMap(({ kind, length }, index) =>
      recordsOf(`${index % 10} `.repeat(length).slice(0, length), index).map((record) => ({ kind, ...record })),
    );
    const read = (joinLines: boolean) => {
      const frames = records.map(({ kind, time, text }) => ({
        kind,
        payload: Buffer.concat([time, text]),
      }));
      return textOf(framedRecords(inChunks(Buffer.concat(frames.map(encodeFrame)), size), joinLines));
    };
    expect(await read(false)).toBe(await read(true));
  });
  await fc.assert(property, SEEDED);
});

test("a terminal's log survives any cutting into chunks", async () => {
  const property = fc.asyncProperty(lineLengths, fc.integer({ min: 500, max: 20_000 }), async (lengths, size) => {
    const lines = lengths.map((length) => `${"x".repeat(length)}\r`);
    const stored = Buffer.concat(lines.flatMap(recordsOf).flatMap(({ time, text }) => [time, text]));
    expect(await textOf(terminalRecords(inChunks(stored, size)))).toBe(lines.map((line) => `${line}\n`).join(""));
  });
  await fc.assert(property, SEEDED);
});

test("following by rereading gives each record once, however the log grows", async () => {
  const hurried: Clock = { now: () => 0, after: (_, callback) => clearImmediate.bind(null, setImmediate(callback)) };
  const property = fc.asyncProperty(lineLengths, fc.constantFrom(1, 2, 3, 200), async (lengths, step) => {
    const lines = lengths.flatMap((length) => (length === 80 ? Array(90).fill("short") : ["x".repeat(length)]));
    const all = lines.flatMap(recordsOf);
    let written = 0;
    const log = {
      async read(tail = Infinity) {
        const records = all.slice(0, written).slice(-tail);
        return (async function* () {
          yield records;
        })();
      },
      async watch(onGrowth: () => void) {
        for (; written < all.length; await new Promise(setImmediate)) {
          written += step;
          onGrowth();
        }
      },
    };
    const followed = await followByRereading(log, undefined, hurried, new AbortController().signal);
    expect(await textOf(followed)).toBe(lines.map((line) => `${line}\n`).join(""));
  });
  await fc.assert(property, SEEDED);
});

test.each([
  ["db", "db:latest"],
  [`sha256:${"0".repeat(64)}`, `sha256:${"0".repeat(64)}`],
  ["localhost:5000/a/b", "localhost:5000/a/b:latest"],
  ["Registry.Example/a__b-c.d:V1.0", "Registry.Example/a__b-c.d:V1.0"],
  ["[::1]:5000/a:1", "[::1]:5000/a:1"],
  [`a:1@sha256:${"0".repeat(64)}`, `a@sha256:${"0".repeat(64)}`],
])("the reference %s", (reference, normal) => expect(engineReference(reference)).toBe(normal));

test("socket addresses are laid out as Linux reads them", () => {
  const hex = (host: string) => socketAddress(host, 80).bytes.toString("hex");
  expect(hex("127.0.0.1")).toBe("020000507f0000010000000000000000");
  expect(hex("::1")).toBe(`0a00005000000000${"0".repeat(31)}100000000`);
  expect(hex("::ffff:127.0.0.1")).toBe(`0a00005000000000${"0".repeat(20)}ffff7f00000100000000`);
  expect(() => socketAddress("localhost", 80)).toThrow("not an IP address");
  expect(() => socketAddress("127.0.0.1", 65_536)).toThrow("not a port");
});

test("usage is read from both versions of cgroups", () => {
  const memoryOf = (stats: Record<string, number>) =>
    usageOf({ read: "2030-01-01T00:00:00Z", memory_stats: { usage: 100, stats } }, false)?.memory;
  const expected = { usageBytes: 100, workingSetBytes: 70, rssBytes: 50, pageFaults: 9, majorPageFaults: 1 };
  expect(memoryOf({ total_inactive_file: 30, total_rss: 50, total_pgfault: 9, total_pgmajfault: 1 })).toEqual(expected);
  expect(memoryOf({ inactive_file: 30, anon: 50, pgfault: 9, pgmajfault: 1 })).toEqual(expected);
  expect(usageOf({ read: "0001-01-01T00:00:00Z" }, false)).toBeUndefined();
});
