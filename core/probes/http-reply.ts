import { MAX_OUTPUT_BYTES, NoResponse } from "./handler";

/** This limit covers all but the body: the headers, the 1xx replies before them, and the lines between chunks. */
const MAX_FRAMING_BYTES = 1024 * 1024;
const MAX_INTERIM_REPLIES = 100;

const STATUS_LINE = /^HTTP\/(\d\.\d) +(\d{3})(?: |$)/;
/** Go takes spaces in a name, and does not trim them: `Content-Length : 5` is some other header. */
const HEADER_NAME = /^[\w!#$%&'*+.^`|~ -]+$/;
export const NOT_IN_VALUE = /[^\t -~\x80-\xff]/;
const CHUNK_SIZE = /^([\da-f]{1,16})(?:;|[ \t]*$)/i;
const HEADERS_READ = new Set(["content-length", "transfer-encoding", "location"]);

export interface ReplyHead {
  status: number;
  location?: string;
}

export interface HttpReply extends ReplyHead {
  /** `body` holds the beginning of the body. It is empty if the body was not wanted. */
  body: string;
}

/** Yields when it needs more input. */
type Reading<T> = Generator<void, T>;
/** How a body ends: after so many bytes, with its last chunk, or with the connection. */
type Framing = number | "chunked" | "close";

/**
 * Reads one HTTP/1 reply as it arrives, and takes what Go's client takes, since that is the kubelet's. A bad head is a
 * `NoResponse`, and a bad body is a plain error. Text is Latin-1 in here: one character for each byte.
 */
export class ReplyReader {
  readonly #reading: Reading<HttpReply>;
  #input = "";
  #at = 0;
  #ended = false;
  #framingLeft = MAX_FRAMING_BYTES;
  #body = "";
  #inBody = false;
  #reply: HttpReply | undefined;

  constructor(wantsBody: (head: ReplyHead) => boolean) {
    this.#reading = this.#read(wantsBody);
  }

  /** The head has been read, and the body is wanted. */
  get inBody(): boolean {
    return this.#inBody;
  }

  /** Returns whether the reply is complete. */
  take(chunk: Buffer): boolean {
    this.#input = chunk.toString("latin1");
    this.#at = 0;
    this.#reply ??= this.#reading.next().value ?? undefined;
    return this.#reply !== undefined;
  }

  /** Call `end` when no more input will come. It returns the reply. */
  end(): HttpReply {
    this.#ended = true;
    this.take(Buffer.alloc(0));
    if (!this.#reply) throw this.#fault("unexpected EOF");
    return this.#reply;
  }

  *#read(wantsBody: (head: ReplyHead) => boolean): Reading<HttpReply> {
    for (let interim = 0; interim <= MAX_INTERIM_REPLIES; interim++) {
      const line = yield* this.#line();
      const [, version = "", code] = STATUS_LINE.exec(line) ?? [];
      if (!code) throw this.#fault(`malformed HTTP response ${quote(line)}`);
      const status = Number(code);
      const headers = yield* this.#headers();
      const framing = framingOf(version, status, headers);
      if (status >= 100 && status < 200 && status !== 101) continue;
      const location = headers.get("location")?.[0];
      const head = { status, location: location && asUtf8(location) };
      this.#inBody = wantsBody(head);
      if (this.#inBody) yield* framing === "chunked" ? this.#chunks() : this.#bytes(framing);
      return { ...head, body: asUtf8(this.#body) };
    }
    throw this.#fault("too many 1xx informational responses");
  }

  *#headers(): Reading<Map<string, string[]>> {
    const headers = new Map<string, string[]>();
    let values: string[] | undefined;
    for (let line = yield* this.#line(); line !== ""; line = yield* this.#line()) {
      const colon = line.indexOf(":");
      const name = line.slice(0, Math.max(0, colon));
      const folded = line[0] === " " || line[0] === "\t";
      // The line is not quoted, since it may hold a cookie.
      if (NOT_IN_VALUE.test(line) || !(folded ? values : HEADER_NAME.test(name)))
        throw this.#fault("malformed HTTP response: a header line is invalid");
      if (folded) {
        values?.push(`${values.pop()} ${line.trim()}`);
        continue;
      }
      const key = name.toLowerCase();
      values = headers.get(key) ?? [];
      values.push(line.slice(colon + 1).trim());
      if (HEADERS_READ.has(key)) headers.set(key, values);
    }
    return headers;
  }

  *#chunks(): Reading<void> {
    for (;;) {
      const size = Number.parseInt(CHUNK_SIZE.exec(yield* this.#line())?.[1] ?? "", 16);
      if (Number.isNaN(size)) throw this.#fault("invalid chunk length");
      yield* this.#bytes(size);
      if (size === 0 || this.#body.length === MAX_OUTPUT_BYTES) return;
      if ((yield* this.#line()) !== "") throw this.#fault("malformed chunked encoding");
    }
  }

  *#bytes(count: number | "close"): Reading<void> {
    const goal = Math.min(MAX_OUTPUT_BYTES, count === "close" ? MAX_OUTPUT_BYTES : this.#body.length + count);
    for (;;) {
      const piece = this.#input.slice(this.#at, this.#at + goal - this.#body.length);
      this.#at += piece.length;
      this.#body += piece;
      if (this.#body.length === goal || (this.#ended && count === "close")) return;
      yield;
    }
  }

  *#line(): Reading<string> {
    for (let line = ""; ; yield) {
      const feed = this.#input.indexOf("\n", this.#at);
      const end = feed < 0 ? this.#input.length : feed + 1;
      this.#framingLeft -= end - this.#at;
      if (this.#framingLeft < 0) throw this.#fault(`server response headers exceeded ${MAX_FRAMING_BYTES} bytes`);
      line += this.#input.slice(this.#at, end);
      this.#at = end;
      if (feed >= 0) return line.slice(0, line.endsWith("\r\n") ? -2 : -1);
      if (!this.#ended) continue;
      if (line !== "") return line;
      throw this.#fault(this.#framingLeft === MAX_FRAMING_BYTES ? "EOF" : "unexpected EOF");
    }
  }

  #fault(message: string): Error {
    return this.#inBody ? new Error(message) : new NoResponse(message);
  }
}

function framingOf(version: string, status: number, headers: Map<string, string[]>): Framing {
  // HTTP/1.0 knows no encodings.
  const encoding = version > "1.0" ? headers.get("transfer-encoding")?.join(", ") : undefined;
  if (encoding !== undefined && encoding.toLowerCase() !== "chunked")
    throw new NoResponse(`unsupported transfer encoding: ${quote(encoding)}`);
  const lengths = [...new Set(headers.get("content-length"))];
  const [length] = lengths;
  if (lengths.length > 1 || (length !== undefined && !/^0*\d{1,18}$/.test(length)))
    throw new NoResponse(`bad Content-Length ${quote(lengths.join(", "))}`);
  if ((status >= 100 && status < 200) || status === 204 || status === 304) return 0;
  if (encoding !== undefined) return "chunked";
  return length === undefined ? "close" : Number(length);
}

function asUtf8(bytes: string): string {
  return Buffer.from(bytes, "latin1").toString();
}

/** Quotes text without escaping or shortening it, so that a Secret in it is still found and masked. */
function quote(bytes: string): string {
  return `"${asUtf8(bytes.slice(0, MAX_OUTPUT_BYTES))}"`;
}
