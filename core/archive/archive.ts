import { Header, type HeaderData } from "tar";
import { Failure } from "../lib/errors";

export type Archive = AsyncIterable<Uint8Array>;

/**
 * A RawName has one character for each byte of a file's name. Names need not be UTF-8, and the `tar` package, which
 * decodes them as such, would give two of them the same name. So it only reads and writes a header's other fields.
 */
export type RawName = string;

export interface Entry {
  type: Header["type"];
  name: RawName;
  linkName: RawName;
  mode: number;
  mtime: Date;
  uid: number;
  gid: number;
  /** The body can be read only until the next entry is asked for. */
  body: Archive;
}

/** OnSkipped is called for each entry that is left out. Sockets, pipes and devices are `harmless`: no copy has them. */
export type OnSkipped = (message: string, harmless: boolean) => void;

export const NO_PLAIN_FILE = "sockets, pipes and devices are not copied";

const BLOCK = 512;
export const ARCHIVE_END = Buffer.alloc(2 * BLOCK);
const MAX_EXTENSION_BYTES = 2 ** 20;
const FITS_HEADER = /^[ -~]{0,99}$/;
/** These are the first bytes of gzip, bzip2, xz and zstd, which the engine unpacks too. */
const COMPRESSED = /^(1f8b08|425a68..314159|fd377a585a|28b52ffd)/;

export const rawName = (text: string): RawName => Buffer.from(text).toString("latin1");
export const bytesOf = (name: RawName): Buffer => Buffer.from(name, "latin1");
export const paddingAfter = (size: number): Buffer => Buffer.alloc(-size & (BLOCK - 1));

function broken(problem: string): Failure {
  return new Failure("failed", `the archive ${problem}, so the copy is not complete`);
}

/** Input hands out a stream in pieces of the sizes that are asked for. */
class Input {
  position = 0;
  #buffered: Uint8Array = new Uint8Array();

  constructor(private readonly chunks: AsyncIterator<Uint8Array>) {}

  /** Returns up to `size` bytes, or nothing at the stream's end. */
  async some(size: number): Promise<Uint8Array | undefined> {
    while (this.#buffered.length === 0) {
      const { done, value } = await this.chunks.next();
      if (done) return undefined;
      this.#buffered = value;
    }
    const piece = this.#buffered.subarray(0, size);
    this.#buffered = this.#buffered.subarray(piece.length);
    this.position += piece.length;
    return piece;
  }

  async *until(end: number): AsyncGenerator<Uint8Array> {
    while (this.position < end) {
      const piece = await this.some(end - this.position);
      if (!piece) throw broken("breaks off, as happens when a file shrinks while it is read");
      yield piece;
    }
  }

  async exactly(size: number): Promise<Buffer> {
    return Buffer.concat(await Array.fromAsync(this.until(this.position + size)));
  }
}

/** Yields the entries of a tar archive, and throws unless the archive is whole, with its end marker. */
export async function* readArchive(archive: Archive): AsyncGenerator<Entry> {
  const chunks = archive[Symbol.asyncIterator]();
  const input = new Input(chunks);
  try {
    for (let next = await readHeader(input); next; next = await readHeader(input)) {
      const end = input.position + next.size;
      yield { ...next, body: input.until(end) };
      for await (const _ of input.until(end + paddingAfter(next.size).length));
    }
    for (let rest = await input.some(Infinity); rest; rest = await input.some(Infinity))
      if (rest.some(Boolean)) throw broken("has more data after its end");
  } finally {
    await chunks.return?.();
  }
}

/** Reads a header with the PAX and GNU extensions that come before it. Returns nothing at the end marker. */
async function readHeader(input: Input): Promise<(Omit<Entry, "body"> & { size: number }) | undefined> {
  const extended = new Map<string, string>();
  for (;;) {
    const block = await input.exactly(BLOCK);
    const { nullBlock, cksumValid, type, size, mode = 0o644, mtime = new Date(), uid = 0, gid = 0 } = new Header(block);
    if (nullBlock) return undefined;
    if (!cksumValid || size === undefined) throw broken("is damaged, or is no tar archive");
    const flag = block.toString("latin1", 156, 157);
    if (!"xgLK".includes(flag)) {
      // The map of one of GNU tar's sparse files may go on in blocks that its size does not count.
      for (let more = flag === "S" && block[482]; more; ) more = (await input.exactly(BLOCK))[504];
      const prefix = textIn(block, 257, 6) === "ustar" ? textIn(block, 345, 155) : "";
      const name = extended.get("path") ?? (prefix && `${prefix}/`) + textIn(block, 0, 100);
      const linkName = extended.get("linkpath") ?? textIn(block, 157, 100);
      // `Header` takes a file for a folder if its short name ends in a slash, as the engine's stand-in for `dir/é` does.
      const trueType = flag === "0" && !name.endsWith("/") ? "File" : type;
      const owner = { uid: Number(extended.get("uid") ?? uid), gid: Number(extended.get("gid") ?? gid) };
      return { type: trueType, name, linkName, mode, mtime, ...owner, size: Number(extended.get("size") ?? size) };
    }
    if (size > MAX_EXTENSION_BYTES) throw broken("is damaged");
    const data = (await input.exactly(size + paddingAfter(size).length)).subarray(0, size);
    if (flag === "x") for (const [key, value] of paxRecords(data.toString("latin1"))) extended.set(key, value);
    else if (flag !== "g") extended.set(flag === "L" ? "path" : "linkpath", textIn(data, 0, size));
  }
}

function textIn(block: Buffer, start: number, length: number): string {
  return block.toString("latin1", start, start + length).split("\0", 1)[0] ?? "";
}

/** Each record is `LENGTH KEY=VALUE\n`, and its length counts all of that. */
function* paxRecords(text: string): Generator<[key: string, value: string]> {
  for (let rest = text; rest !== ""; ) {
    const length = Number.parseInt(rest, 10);
    const [, key, value = ""] = /^\d+ ([^=]+)=(.*)\n$/s.exec(rest.slice(0, length)) ?? [];
    if (!key || (key === "size" && !/^\d{1,15}$/.test(value))) throw broken("is damaged");
    yield [key, value];
    rest = rest.slice(length);
  }
}

/** Passes an archive on unchanged, and throws if it is not whole. A compressed one is left for the engine to check. */
export async function* checked(archive: Archive, onEntry?: (entry: Entry) => void): AsyncGenerator<Uint8Array> {
  const chunks = archive[Symbol.asyncIterator]();
  const unsent: Uint8Array[] = [];
  const pull = async (): Promise<IteratorResult<Uint8Array>> => {
    const next = await chunks.next();
    if (!next.done) unsent.push(next.value);
    return next;
  };
  try {
    const ahead = [await pull()];
    if (COMPRESSED.test(Buffer.from(unsent[0]?.subarray(0, 8) ?? []).toString("hex"))) {
      do yield* unsent.splice(0);
      while (!(await pull()).done);
      return;
    }
    const recorded = { [Symbol.asyncIterator]: () => ({ next: async () => ahead.pop() ?? pull() }) };
    for await (const entry of readArchive(recorded)) {
      onEntry?.(entry);
      // The newest chunk is held back. It may have the end marker, on which a receiver would take the copy as done.
      yield* unsent.splice(0, unsent.length - 1);
      for await (const _ of entry.body) yield* unsent.splice(0, unsent.length - 1);
    }
    yield* unsent;
  } finally {
    await chunks.return?.();
  }
}

/** Encodes an entry's header. A name that is long or not ASCII goes before it, in one of GNU tar's extensions. */
export function encodeHeader(name: RawName, linkName: RawName, fields: HeaderData): Buffer {
  const blocks: Uint8Array[] = [];
  const add = (data: HeaderData): void => {
    const block = Buffer.alloc(BLOCK);
    new Header(data).encode(block);
    blocks.push(block);
  };
  const fitted = (text: RawName, type: Header["type"]): string => {
    if (FITS_HEADER.test(text)) return text;
    add({ type, path: "././@LongLink", size: text.length });
    blocks.push(bytesOf(text), paddingAfter(text.length));
    return "long";
  };
  add({ ...fields, path: fitted(name, "NextFileHasLongPath"), linkpath: fitted(linkName, "NextFileHasLongLinkpath") });
  return Buffer.concat(blocks);
}
