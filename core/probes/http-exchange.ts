import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { codeOf, Failure, messageOf } from "../lib/errors";
import { type Exchange, type ExchangeEnd, exchangeOnStream } from "../lib/exchange";
import { asNoResponse } from "./connection";
import { NoResponse } from "./handler";
import { type HttpReply, NOT_IN_VALUE, type ReplyHead, ReplyReader } from "./http-reply";

export interface HttpRequest {
  /** `authority` is the value of the `Host` header. */
  authority: string;
  /** `path` includes the query. */
  path: string;
  /** The keys of `headers` are lower-case names. */
  headers: Map<string, string[]>;
  wantsBody(head: ReplyHead): boolean;
}

/** The server answered a TLS handshake with something else. */
export class NotTls extends NoResponse {
  constructor() {
    super("http: server gave HTTP response to HTTPS client", { code: "not-tls" });
  }
}

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const FORBIDDEN_IN_HTTP2 = ["connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"];

/** Sends one GET, on a connection that `carry` has or makes. */
export async function getHttp1(
  request: HttpRequest,
  carry: (exchange: Exchange) => Promise<ExchangeEnd>,
): Promise<HttpReply> {
  const reader = new ReplyReader(request.wantsBody);
  try {
    const { broken } = await carry({ send: encodeRequest(request), receive: (chunk) => reader.take(chunk) });
    if (broken) throw asNoResponse(broken);
    return reader.end();
  } catch (error) {
    throw reader.inBody ? unreadable(error) : error;
  }
}

function encodeRequest({ authority, path, headers }: HttpRequest): Buffer {
  let text = `GET ${path} HTTP/1.1\r\n`;
  for (const [name, values] of new Map([["host", [authority]], ["connection", ["close"]], ...headers])) {
    if (!HEADER_NAME.test(name)) throw new Error(`invalid header name ${JSON.stringify(name)}`);
    // The value is not quoted, since it may be a token.
    if (values.some((value) => NOT_IN_VALUE.test(asBytes(value))))
      throw new Error(`invalid value for the header ${canonical(name)}`);
    for (const value of values) text += `${canonical(name)}: ${value}\r\n`;
  }
  return Buffer.from(`${text}\r\n`);
}

/** The kubelet counts a body that breaks off as an error, not as a failure. */
function unreadable(error: unknown): Error {
  return error instanceof Failure ? error : new Error(`the reply's body broke off: ${messageOf(error)}`);
}

/** As on the kubelet, the certificate is not verified, and the server may choose HTTP/2. Both load on first use. */
export async function getSecure(
  connection: Duplex,
  host: string,
  request: HttpRequest,
  signal: AbortSignal,
): Promise<HttpReply> {
  const { connect } = await import("node:tls");
  const secured = connect({
    socket: connection,
    rejectUnauthorized: false,
    ALPNProtocols: ["http/1.1", "h2"],
    ...(!isIP(host) && { servername: host }),
  });
  connection.once("close", () => secured.destroy());
  await new Promise((resolve, reject) => {
    secured.once("secureConnect", resolve);
    secured.on("error", (error) => {
      const plain = /WRONG_VERSION_NUMBER/.test(codeOf(error) ?? "");
      reject(plain ? new NotTls() : asNoResponse(error));
    });
  });
  if (secured.alpnProtocol === "h2") return getHttp2(secured, request);
  return getHttp1(request, (exchange) => exchangeOnStream(secured, exchange, signal));
}

async function getHttp2(connection: Duplex, { authority, path, headers, wantsBody }: HttpRequest): Promise<HttpReply> {
  const { openHttp2Stream } = await import("./http2");
  const fields = [...headers].filter(([name]) => !FORBIDDEN_IN_HTTP2.includes(name));
  const reply = await openHttp2Stream(connection, {
    ...Object.fromEntries(fields.map(([name, values]) => [name, asBytes(values.join(", "))])),
    ":method": "GET",
    ":scheme": "https",
    ":authority": authority,
    ":path": path,
  });
  const head = { status: Number(reply.headers[":status"]), location: reply.headers.location };
  const body = wantsBody(head) ? await reply.body.catch((error) => Promise.reject(unreadable(error))) : "";
  return { ...head, body: String(body) };
}

function canonical(name: string): string {
  return name.replace(/(?<=^|-)[a-z]/g, (letter) => letter.toUpperCase());
}

/** Header values travel as Latin-1, so this puts their UTF-8 bytes on the wire. */
function asBytes(value: string): string {
  return Buffer.from(value).toString("latin1");
}
