import { Failure } from "../../lib/errors";

/** The engine carries several streams on one connection as frames: a kind, three zeros, a big-endian size, the bytes. */
export interface StreamFrame {
  kind: number;
  payload: Buffer;
}

/** Frames of kind 1 are stdout, and those of kind 2 are stderr. */
export const STDOUT = 1;
/** Frames of this kind hold the engine's own error message. */
export const ENGINE_ERROR = 3;

interface Span {
  kind: number;
  start: number;
  end: number;
}

const HEADER_BYTES = 8;
const NEWLINE = 0x0a;
const SPACE = 0x20;
/** A larger frame means a garbled stream: engines send 16 to 64 KiB. */
const LARGEST_PAYLOAD = 16 * 2 ** 20;

export function encodeFrame({ kind, payload }: StreamFrame): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
  header[0] = kind;
  header.writeUInt32BE(payload.length, 4);
  return Buffer.concat([header, payload]);
}

/**
 * Yields the frames that each chunk completes, in a batch. A log has a frame for every line: `joinLines` makes one frame
 * of each run of whole lines, with only the first one's timestamp. That is many times faster, and overwrites the chunks.
 */
export async function* readFrames(
  chunks: AsyncIterable<Buffer>,
  { joinLines = false } = {},
): AsyncGenerator<StreamFrame[]> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    const data = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
    const { spans, usedBytes } = findSpans(data, joinLines);
    rest = data.subarray(usedBytes);
    if (spans.length > 0) yield spans.map(({ kind, start, end }) => ({ kind, payload: data.subarray(start, end) }));
  }
}

function findSpans(data: Buffer, joinLines: boolean): { spans: Span[]; usedBytes: number } {
  const view = new DataView(data.buffer, data.byteOffset, data.length);
  const spans: Span[] = [];
  let wholeLines: Span | undefined;
  let offset = 0;
  while (offset + HEADER_BYTES <= data.length) {
    const kind = view.getUint32(offset, true);
    const size = view.getUint32(offset + 4);
    if (kind > ENGINE_ERROR || size > LARGEST_PAYLOAD) throw new Failure("failed", "the engine sent a garbled stream");
    const start = offset + HEADER_BYTES;
    const end = start + size;
    if (end > data.length) break;
    const joins = joinLines && kind !== ENGINE_ERROR && size > 0 && data[end - 1] === NEWLINE;
    if (joins && wholeLines?.kind === kind) {
      const text = data.indexOf(SPACE, start) + 1;
      data.copyWithin(wholeLines.end, text, end);
      wholeLines.end += end - text;
    } else {
      const span = { kind, start, end };
      spans.push(span);
      wholeLines = joins ? span : undefined;
    }
    offset = end;
  }
  return { spans, usedBytes: offset };
}
