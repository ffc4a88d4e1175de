/** A Frame is one message in a stream of bytes. Its header has the type, the id and the payload's length. */
export interface Frame {
  type: number;
  id: number;
  payload: Buffer;
}

const HEADER = { type: 0, id: 1, length: 5, size: 9 };
const LONGEST_PAYLOAD_BYTES = 256 * 2 ** 20;

export function encodeFrame(type: number, id: number, payload: Uint8Array = Buffer.alloc(0)): Buffer {
  const header = Buffer.alloc(HEADER.size);
  header.writeUInt8(type, HEADER.type);
  header.writeUInt32BE(id, HEADER.id);
  header.writeUInt32BE(payload.length, HEADER.length);
  return Buffer.concat([header, payload]);
}

export function encodeJson(value: unknown): Buffer {
  return Buffer.from(JSON.stringify({ value }));
}

export function decodeJson<T>(payload: Buffer): T {
  return (JSON.parse(payload.toString()) as { value: T }).value;
}

/** readFrames yields only whole frames. One that the end of `source` cuts off is dropped, so nobody acts on half a request. */
export async function* readFrames(source: AsyncIterable<Uint8Array>): AsyncGenerator<Frame> {
  let chunks: Uint8Array[] = [];
  let held = 0;
  let needed = HEADER.size;
  for await (const chunk of source) {
    chunks.push(chunk);
    held += chunk.length;
    if (held < needed) continue;
    let bytes = Buffer.concat(chunks);
    for (needed = sizeOfFirst(bytes); bytes.length >= needed; needed = sizeOfFirst(bytes)) {
      const payload = bytes.subarray(HEADER.size, needed);
      yield { type: bytes.readUInt8(HEADER.type), id: bytes.readUInt32BE(HEADER.id), payload };
      bytes = bytes.subarray(needed);
    }
    [chunks, held] = [[bytes], bytes.length];
  }
}

function sizeOfFirst(bytes: Buffer): number {
  const length = bytes.length < HEADER.size ? 0 : bytes.readUInt32BE(HEADER.length);
  if (length > LONGEST_PAYLOAD_BYTES) throw new Error("another program has written into the connection");
  return HEADER.size + length;
}
