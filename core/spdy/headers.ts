import { constants, deflateRawSync, inflateRawSync } from "node:zlib";
import { codeOf, messageOf } from "../lib/errors";
import { DICTIONARY, DICTIONARY_ID } from "./dictionary";
import { words } from "./frames";
import { MAX_HEADER_BLOCK_BYTES, MAX_HEADERS, ProtocolError } from "./limits";

// All header blocks of one direction form one zlib stream. Each ends in a sync flush, so the only state between two
// blocks is the text so far. Keeping that here, in place of a live zlib stream, makes the work synchronous (frames
// stay in order) and leaves nothing native to free.

/** Names are in lower case. */
export type StreamHeaders = ReadonlyMap<string, string>;

const WINDOW_BYTES = 32 * 1024;
/** Deflate with a 32 KiB window and a preset dictionary. */
const ZLIB_HEAD = Buffer.concat([Buffer.of(0x78, 0xbb), words(DICTIONARY_ID)]);

export class HeaderEncoder {
  #history: Buffer | undefined;

  encode(headers: StreamHeaders): Buffer {
    const fields = [...headers].flat().map((text) => Buffer.from(text));
    const plain = Buffer.concat([words(headers.size), ...fields.flatMap((field) => [words(field.length), field])]);
    const dictionary = this.#history ?? DICTIONARY;
    const deflated = deflateRawSync(plain, { dictionary, finishFlush: constants.Z_SYNC_FLUSH });
    const block = this.#history ? deflated : Buffer.concat([ZLIB_HEAD, deflated]);
    this.#history = slide(dictionary, plain);
    return block;
  }
}

export class HeaderDecoder {
  #history: Buffer | undefined;

  decode(block: Buffer): StreamHeaders {
    const dictionary = this.#history ?? DICTIONARY;
    const plain = inflate(this.#history ? block : withoutZlibHead(block), dictionary);
    this.#history = slide(dictionary, plain);
    return parseHeaders(plain);
  }
}

function slide(history: Buffer, plain: Buffer): Buffer {
  return Buffer.concat([history, plain]).subarray(-WINDOW_BYTES);
}

function withoutZlibHead(block: Buffer): Buffer {
  if (block.length >= ZLIB_HEAD.length && block.readUInt32BE(2) === DICTIONARY_ID) {
    return block.subarray(ZLIB_HEAD.length);
  }
  throw new ProtocolError("a header block is not compressed with the SPDY/3 dictionary");
}

function inflate(deflated: Buffer, dictionary: Buffer): Buffer {
  try {
    return inflateRawSync(deflated, {
      dictionary,
      finishFlush: constants.Z_SYNC_FLUSH,
      maxOutputLength: MAX_HEADER_BLOCK_BYTES,
    });
  } catch (error) {
    throw new ProtocolError(
      codeOf(error) === "ERR_BUFFER_TOO_LARGE"
        ? `a header block inflates to more than ${MAX_HEADER_BLOCK_BYTES} bytes`
        : `a header block cannot be inflated: ${messageOf(error)}`,
    );
  }
}

function parseHeaders(plain: Buffer): StreamHeaders {
  let offset = 0;
  const take = (length: number): Buffer => {
    if (offset + length > plain.length) throw new ProtocolError("a header block is cut short");
    offset += length;
    return plain.subarray(offset - length, offset);
  };
  const field = (): string => take(take(4).readUInt32BE()).toString();
  const count = take(4).readUInt32BE();
  if (count > MAX_HEADERS) throw new ProtocolError(`a header block has ${count} headers; the limit is ${MAX_HEADERS}`);
  const headers = new Map<string, string>();
  for (let index = 0; index < count; index++) headers.set(field().toLowerCase(), field());
  if (offset < plain.length) throw new ProtocolError("a header block has bytes after its last header");
  return headers;
}
