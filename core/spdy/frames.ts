import { MAX_CONTROL_FRAME_BYTES, ProtocolError } from "./limits";

/** Header blocks are still compressed here. */
export type Frame =
  | { type: "data"; streamId: number; fin: boolean; data: Buffer }
  | { type: "syn-stream" | "syn-reply" | "headers"; streamId: number; fin: boolean; block: Buffer }
  | { type: "reset"; streamId: number; status: number }
  | { type: "ping"; id: number }
  | { type: "goaway"; lastStreamId: number; status: number };

export const RESET_STATUS = { refused: 3, cancel: 5 } as const;
export const GOAWAY_PROTOCOL_ERROR = 1;

const HEAD_BYTES = 8;
const CONTROL_BIT = 0x8000;
const VERSION = 3;
const FIN = 0x01;
const ID_MASK = 0x7fffffff;
const CODES = { "syn-stream": 1, "syn-reply": 2, reset: 3, ping: 6, goaway: 7, headers: 8 } as const;
// Before its header block a SYN_STREAM also has an associated stream, a priority and a slot, all unused.
const BLOCK_OFFSETS = { "syn-stream": 10, "syn-reply": 4, headers: 4 } as const;
const NOTHING = Buffer.alloc(0);

export function encodeFrame(frame: Frame): Buffer {
  switch (frame.type) {
    case "data":
      return Buffer.concat([words(frame.streamId, flagsAndLength(frame.fin, frame.data.length)), frame.data]);
    case "syn-stream":
    case "syn-reply":
    case "headers": {
      const fixed = Buffer.alloc(BLOCK_OFFSETS[frame.type]);
      fixed.writeUInt32BE(frame.streamId);
      return control(CODES[frame.type], frame.fin, Buffer.concat([fixed, frame.block]));
    }
    case "reset":
      return control(CODES.reset, false, words(frame.streamId, frame.status));
    case "ping":
      return control(CODES.ping, false, words(frame.id));
    case "goaway":
      return control(CODES.goaway, false, words(frame.lastStreamId, frame.status));
  }
}

function control(code: number, fin: boolean, payload: Buffer): Buffer {
  return Buffer.concat([words((CONTROL_BIT | VERSION) * 0x10000 + code, flagsAndLength(fin, payload.length)), payload]);
}

function flagsAndLength(fin: boolean, length: number): number {
  return ((fin ? FIN : 0) << 24) | length;
}

export function words(...values: number[]): Buffer {
  const bytes = Buffer.allocUnsafe(4 * values.length);
  for (const [index, value] of values.entries()) bytes.writeUInt32BE(value, 4 * index);
  return bytes;
}

/** Turns bytes, however they are cut, into frames. A data frame comes out in as many pieces as it arrived in. */
export class FrameParser {
  /** The beginning of a frame's head, or of a control frame. */
  #held: Buffer = NOTHING;
  #data: { streamId: number; fin: boolean; left: number } | undefined;

  get midFrame(): boolean {
    return this.#held.length > 0 || this.#data !== undefined;
  }

  /** Throws a ProtocolError at a malformed frame, after yielding those before it. */
  *parse(chunk: Buffer): Generator<Frame> {
    let rest = this.#held.length > 0 ? Buffer.concat([this.#held, chunk]) : chunk;
    for (;;) {
      if (this.#data) {
        const { streamId, fin, left } = this.#data;
        if (rest.length === 0 && left > 0) break;
        const data = rest.subarray(0, left);
        rest = rest.subarray(data.length);
        this.#data = data.length < left ? { streamId, fin, left: left - data.length } : undefined;
        yield { type: "data", streamId, fin: fin && !this.#data, data };
        continue;
      }
      if (rest.length < HEAD_BYTES) break;
      const fin = (rest.readUInt8(4) & FIN) !== 0;
      const length = rest.readUIntBE(5, 3);
      if ((rest.readUInt16BE(0) & CONTROL_BIT) === 0) {
        this.#data = { streamId: streamIdOf(rest), fin, left: length };
        rest = rest.subarray(HEAD_BYTES);
        continue;
      }
      checkControlHead(rest.readUInt16BE(0) & ~CONTROL_BIT, length);
      if (rest.length < HEAD_BYTES + length) break;
      const frame = decodeControl(rest.readUInt16BE(2), fin, rest.subarray(HEAD_BYTES, HEAD_BYTES + length));
      rest = rest.subarray(HEAD_BYTES + length);
      if (frame) yield frame;
    }
    // A copy, so that a few bytes do not keep a large chunk alive.
    this.#held = rest.length > 0 ? Buffer.from(rest) : NOTHING;
  }
}

function checkControlHead(version: number, length: number): void {
  if (version !== VERSION) throw new ProtocolError(`a frame is of SPDY version ${version}, not ${VERSION}`);
  if (length > MAX_CONTROL_FRAME_BYTES) {
    throw new ProtocolError(`a control frame has ${length} bytes; the limit is ${MAX_CONTROL_FRAME_BYTES}`);
  }
}

function decodeControl(code: number, fin: boolean, payload: Buffer): Frame | undefined {
  const requireLength = (fits: boolean): void => {
    if (!fits) throw new ProtocolError(`a control frame of type ${code} cannot have ${payload.length} bytes`);
  };
  const withBlock = (type: keyof typeof BLOCK_OFFSETS): Frame => {
    requireLength(payload.length >= BLOCK_OFFSETS[type]);
    return { type, streamId: streamIdOf(payload), fin, block: payload.subarray(BLOCK_OFFSETS[type]) };
  };
  switch (code) {
    case CODES["syn-stream"]:
      return withBlock("syn-stream");
    case CODES["syn-reply"]:
      return withBlock("syn-reply");
    case CODES.headers:
      return withBlock("headers");
    case CODES.reset:
      requireLength(payload.length === 8);
      return { type: "reset", streamId: streamIdOf(payload), status: payload.readUInt32BE(4) };
    case CODES.ping:
      requireLength(payload.length === 4);
      return { type: "ping", id: payload.readUInt32BE(0) };
    case CODES.goaway:
      requireLength(payload.length === 8);
      return { type: "goaway", lastStreamId: payload.readUInt32BE(0) & ID_MASK, status: payload.readUInt32BE(4) };
    default:
      // Kubernetes uses neither SETTINGS nor WINDOW_UPDATE, and the protocol says to skip unknown types.
      return undefined;
  }
}

function streamIdOf(bytes: Buffer): number {
  const id = bytes.readUInt32BE(0) & ID_MASK;
  if (id === 0) throw new ProtocolError("a frame names stream 0");
  return id;
}
