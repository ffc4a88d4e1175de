import { connect, type IncomingHttpHeaders, type OutgoingHttpHeaders } from "node:http2";
import type { Duplex } from "node:stream";
import { readBody } from "./body";
import { asNoResponse } from "./connection";
import { NoResponse } from "./handler";

export interface Http2Reply {
  headers: IncomingHttpHeaders;
  /** `trailers` is filled in by the time the body has been read. */
  trailers: IncomingHttpHeaders;
  body: Promise<Buffer>;
}

/** Sends one request, and resolves when the reply begins. The session ends with the connection. */
export function openHttp2Stream(connection: Duplex, headers: OutgoingHttpHeaders, body?: Buffer): Promise<Http2Reply> {
  return new Promise((resolve, reject) => {
    const fail = (error: unknown): void => reject(asNoResponse(error));
    // The URL is only a label: the connection is given, and the request names its own scheme and authority.
    const session = connect("http://localhost", { createConnection: () => connection });
    session.on("error", fail);
    connection.once("close", () => session.destroy());
    const stream = session.request(headers, { endStream: body === undefined });
    const trailers: IncomingHttpHeaders = {};
    stream.on("trailers", (received) => Object.assign(trailers, received));
    stream.on("response", (received) => resolve({ headers: received, trailers, body: readBody(stream) }));
    stream.on("error", fail);
    const hungUp = (): void => reject(new NoResponse("EOF"));
    stream.on("close", hungUp);
    // The session does not notice when a half-open connection ends.
    connection.once("end", hungUp);
    if (body) stream.end(body);
  });
}
