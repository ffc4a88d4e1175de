import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { codeOf } from "../lib/errors";
import { readBody } from "./body";
import { asNoResponse } from "./connection";
import { NoResponse } from "./handler";

export interface HttpRequest {
  /** The `Host` header. */
  authority: string;
  /** With its query. */
  path: string;
  /** By lower-case name. */
  headers: Map<string, string[]>;
}

export interface HttpReply {
  status: number;
  location?: string;
  body: Promise<Buffer>;
}

/** The server answered a TLS handshake with something else. */
export class NotTls extends NoResponse {
  constructor() {
    super("http: server gave HTTP response to HTTPS client", { code: "not-tls" });
  }
}

const MAX_HEADER_BYTES = 1024 * 1024;
const FORBIDDEN_IN_HTTP2 = ["connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"];

let http: typeof import("node:http") | undefined;

/** Sends one GET on the connection. The protocols are loaded on first use: each costs megabytes. */
export async function getPlain(connection: Duplex, { authority, path, headers }: HttpRequest): Promise<HttpReply> {
  http ??= await import("node:http");
  const fields = [...headers].map(([name, values]) => [canonical(name), values.map(asBytes)]);
  const outgoing = http.request({
    createConnection: () => connection,
    path,
    headers: { Host: authority, Connection: "close", ...Object.fromEntries(fields) },
    // Go's client takes what a shell script prints: bare line feeds, large headers.
    insecureHTTPParser: true,
    maxHeaderSize: MAX_HEADER_BYTES,
  });
  return new Promise((resolve, reject) => {
    outgoing.on("response", (incoming) => {
      resolve({ status: incoming.statusCode ?? 0, location: incoming.headers.location, body: readBody(incoming) });
    });
    outgoing.on("upgrade", ({ statusCode = 0 }) => resolve({ status: statusCode, body: Promise.resolve(Buffer.of()) }));
    outgoing.on("error", (error) => {
      if (codeOf(error)?.startsWith("HPE_")) reject(new NoResponse(`malformed HTTP response (${error.message})`));
      else reject(error.message === "socket hang up" ? new NoResponse("EOF") : asNoResponse(error));
    });
    outgoing.end();
  });
}

/** As on the kubelet, the certificate is not verified, and the server may choose HTTP/2. */
export async function getSecure(connection: Duplex, host: string, request: HttpRequest): Promise<HttpReply> {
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
  return secured.alpnProtocol === "h2" ? getHttp2(secured, request) : getPlain(secured, request);
}

async function getHttp2(connection: Duplex, { authority, path, headers }: HttpRequest): Promise<HttpReply> {
  const { openHttp2Stream } = await import("./http2");
  const fields = [...headers].filter(([name]) => !FORBIDDEN_IN_HTTP2.includes(name));
  const reply = await openHttp2Stream(connection, {
    ...Object.fromEntries(fields.map(([name, values]) => [name, asBytes(values.join(", "))])),
    ":method": "GET",
    ":scheme": "https",
    ":authority": authority,
    ":path": path,
  });
  return { status: Number(reply.headers[":status"]), location: reply.headers.location, body: reply.body };
}

function canonical(name: string): string {
  return name.replace(/(?<=^|-)[a-z]/g, (letter) => letter.toUpperCase());
}

/** Header values travel as Latin-1, so this puts their UTF-8 bytes on the wire. */
function asBytes(value: string): string {
  return Buffer.from(value).toString("latin1");
}
