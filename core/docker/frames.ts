import { Failure } from "../lib/errors";

/** The engine carries several streams on one connection as frames: a kind, three zeros, a big-endian size, the bytes. */
export interface Frame {
  kind: number;
  payload: Buffer;
}

export const STDOUT = 1;
export const STDERR = 2;
/** The engine's own report of a failure. */
export const ENGINE_ERROR = 3;

const HEADER_BYTES = 8;
/** Far above the 16 to 64 KiB that engines send. */
const LARGEST_PAYLOAD = 16 * 2 ** 20;

export function encodeFrame({ kind, payload }: Frame): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
  header[0] = kind;
  header.writeUInt32BE(payload.length, 4);
  return Buffer.concat([header, payload]);
}

/** Yields the frames that each chunk completes. In batches, because a log has a frame for every line. */
export async function* readFrames(chunks: AsyncIterable<Buffer>): AsyncGenerator<Frame[]> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    const data = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
    const frames: Frame[] = [];
    let offset = 0;
    while (offset + HEADER_BYTES <= data.length) {
      const kind = data.readUInt32LE(offset);
      const size = data.readUInt32BE(offset + 4);
      if (kind > ENGINE_ERROR || size > LARGEST_PAYLOAD)
        throw new Failure("failed", "the engine sent a garbled stream");
      const end = offset + HEADER_BYTES + size;
      if (end > data.length) break;
      frames.push({ kind, payload: data.subarray(end - size, end) });
      offset = end;
    }
    rest = data.subarray(offset);
    if (frames.length > 0) yield frames;
  }
}
