import { describe, expect, test } from "bun:test";
import { constants, createDeflate, inflateSync } from "node:zlib";
import fc from "fast-check";
import { DICTIONARY, DICTIONARY_ID } from "../../../core/spdy/dictionary";
import { encodeFrame, type Frame, FrameParser, words } from "../../../core/spdy/frames";
import { HeaderDecoder, HeaderEncoder } from "../../../core/spdy/headers";
import { MAX_CONTROL_FRAME_BYTES, MAX_HEADER_BLOCK_BYTES, MAX_HEADERS, ProtocolError } from "../../../core/spdy/limits";

const SEEDED = { seed: 31, numRuns: 300 };

const bytes = fc.uint8Array({ maxLength: 200 }).map((array) => Buffer.from(array));
const streamId = fc.integer({ min: 1, max: 0x7fffffff });
const word = fc.integer({ min: 0, max: 0xffffffff });
const frame: fc.Arbitrary<Frame> = fc.oneof(
  fc.record({ type: fc.constant("data"), streamId, fin: fc.boolean(), data: bytes }),
  fc.record({ type: fc.constantFrom("syn-stream", "syn-reply", "headers"), streamId, fin: fc.boolean(), block: bytes }),
  fc.record({ type: fc.constant("reset"), streamId, status: word }),
  fc.record({ type: fc.constant("ping"), id: word }),
  fc.record({ type: fc.constant("goaway"), lastStreamId: streamId, status: word }),
);
const cuts = fc.array(fc.integer({ min: 1, max: 64 }), { minLength: 1 });
const hex = (text: string) => Buffer.from(text.replaceAll(" ", ""), "hex");

function parse(input: Buffer, sizes = [input.length]) {
  const parser = new FrameParser();
  const frames: Frame[] = [];
  try {
    for (let offset = 0, turn = 0; offset < input.length; turn++) {
      const chunk = input.subarray(offset, offset + (sizes[turn % sizes.length] ?? 1));
      offset += chunk.length;
      for (const each of parser.parse(chunk)) frames.push(each);
    }
  } catch (error) {
    if (!(error instanceof ProtocolError)) throw error;
    return { frames: joined(frames), error: error.message };
  }
  return { frames: joined(frames), midFrame: parser.midFrame };
}

/** Where a stream's data was cut means nothing. */
function joined(frames: Frame[]) {
  const result: Frame[] = [];
  for (const next of frames) {
    const last = result.at(-1);
    if (next.type === "data" && last?.type === "data" && last.streamId === next.streamId && !last.fin) {
      result[result.length - 1] = { ...next, data: Buffer.concat([last.data, next.data]) };
    } else result.push({ ...next });
  }
  return result;
}

describe("frames", () => {
  test("are read back as written, however the bytes are cut", () => {
    const property = fc.property(fc.array(frame), cuts, (frames, sizes) => {
      expect(parse(Buffer.concat(frames.map(encodeFrame)), sizes)).toEqual({ frames: joined(frames), midFrame: false });
    });
    fc.assert(property, SEEDED);
  });

  test("damaged anywhere give frames or a protocol error, the same however they are cut", () => {
    const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 6 });
    const property = fc.property(fc.array(frame, { minLength: 1 }), damage, cuts, (frames, changes, sizes) => {
      const input = Buffer.concat(frames.map(encodeFrame));
      for (const [at, value] of changes) input[at % input.length] = value;
      expect(parse(input, sizes)).toEqual(parse(input));
    });
    fc.assert(property, SEEDED);
  });

  test("cut short leave the parser in mid-frame, and never end a stream", () => {
    const property = fc.property(frame, fc.nat(), (whole, at) => {
      const input = encodeFrame(whole);
      const { frames, midFrame } = parse(input.subarray(0, 1 + (at % (input.length - 1))));
      expect(midFrame).toBe(true);
      expect(frames.filter((each) => each.type !== "data" || each.fin)).toEqual([]);
    });
    fc.assert(property, SEEDED);
  });

  test.each<[Frame, string]>([
    [{ type: "data", streamId: 5, fin: true, data: Buffer.from("hi") }, "00000005 01000002 6869"],
    [{ type: "syn-stream", streamId: 1, fin: false, block: hex("ff") }, "80030001 0000000b 00000001 00000000 0000 ff"],
    [{ type: "syn-reply", streamId: 1, fin: true, block: hex("ff") }, "80030002 01000005 00000001 ff"],
    [{ type: "reset", streamId: 3, status: 5 }, "80030003 00000008 00000003 00000005"],
    [{ type: "ping", id: 7 }, "80030006 00000004 00000007"],
  ])("have the protocol's layout: %j", (each, expected) => {
    expect(encodeFrame(each)).toEqual(hex(expected));
  });

  test.each([
    ["80020006 00000004", "version 2"],
    ["80030001 00ffffff", `the limit is ${MAX_CONTROL_FRAME_BYTES}`],
    ["80030006 00000000", "cannot have 0 bytes"],
    ["80030001 00000004 00000001", "cannot have 4 bytes"],
    ["00000000 00000001", "stream 0"],
  ])("%s is refused without waiting for more", (input, message) => {
    expect(parse(hex(input)).error).toContain(message);
  });

  test("of unused types are skipped", () => {
    const input = hex("80030004 00000004 00000000  80030009 00000008 00000001 00001000  80030006 00000004 00000001");
    expect(parse(input).frames).toEqual([{ type: "ping", id: 1 }]);
  });

  test("of the largest size are passed on before they are complete", () => {
    expect(parse(hex("00000001 01ffffff 6869")).frames).toEqual([
      { type: "data", streamId: 1, fin: false, data: Buffer.from("hi") },
    ]);
  });
});

describe("header blocks", () => {
  const plain = (name: string, value: string) =>
    Buffer.concat([words(1, name.length), Buffer.from(name), words(value.length), Buffer.from(value)]);

  /** As a peer with one long-lived zlib stream makes them. */
  async function deflated(...blocks: Buffer[]) {
    const zlib = createDeflate({ dictionary: DICTIONARY, flush: constants.Z_SYNC_FLUSH, chunkSize: 1 << 20 });
    const result: Buffer[] = [];
    for (const block of blocks) {
      await new Promise((resolve) => zlib.write(block, resolve));
      result.push(zlib.read());
    }
    zlib.destroy();
    return result as [Buffer, ...Buffer[]];
  }

  test("use the protocol's dictionary", async () => {
    const [block] = await deflated(words(0));
    expect(block.readUInt32BE(2)).toBe(DICTIONARY_ID);
  });

  test("are read back as written", () => {
    const headers = fc.array(fc.tuple(fc.stringMatching(/^[a-z-]+$/), fc.string({ unit: "grapheme" })));
    const property = fc.property(fc.array(headers), (blocks) => {
      const [encoder, decoder] = [new HeaderEncoder(), new HeaderDecoder()];
      for (const block of blocks) expect(decoder.decode(encoder.encode(new Map(block)))).toEqual(new Map(block));
    });
    fc.assert(property, { ...SEEDED, numRuns: 50 });
  });

  test("agree with a continuous zlib stream in both directions, beyond its window", async () => {
    const values = Array.from({ length: 200 }, (_, index) => Bun.SHA512.hash(String(index % 70), "hex").repeat(3));
    const [encoder, decoder] = [new HeaderEncoder(), new HeaderDecoder()];
    const theirs = await deflated(...values.map((value) => plain("requestID", value)));
    expect(theirs.map((block) => decoder.decode(block).get("requestid"))).toEqual(values);
    const ours = Buffer.concat(values.map((value) => encoder.encode(new Map([["port", value]]))));
    expect(inflateSync(ours, { dictionary: DICTIONARY, finishFlush: constants.Z_SYNC_FLUSH })).toEqual(
      Buffer.concat(values.map((value) => plain("port", value))),
    );
  });

  test.each([
    [`more than ${MAX_HEADER_BLOCK_BYTES} bytes`, plain("a", "x".repeat(8_000_000))],
    [`the limit is ${MAX_HEADERS}`, words(0xffffffff)],
    ["cut short", words(1, 0xffffffff)],
    ["after its last header", words(0, 0)],
  ])("are refused: %s", async (message, content) => {
    const [block] = await deflated(content);
    expect(() => new HeaderDecoder().decode(block)).toThrow(message);
  });

  test("of random bytes are a protocol error", () => {
    const property = fc.property(bytes, fc.boolean(), (noise, afterGoodBlock) => {
      const decoder = new HeaderDecoder();
      if (afterGoodBlock) decoder.decode(new HeaderEncoder().encode(new Map()));
      expect(() => decoder.decode(noise)).toThrow(ProtocolError);
    });
    fc.assert(property, SEEDED);
  });
});
