import type { Duplex } from "node:stream";
import { type Endpoint, unreachable } from "./endpoint";

export interface EngineRequest {
  method: "GET" | "POST" | "PUT" | "DELETE";
  path: string;
  /** An object is sent as JSON. */
  query?: Record<string, string | number | boolean | object | undefined>;
  /** Bytes are sent as a tar archive, anything else as JSON. */
  body?: object;
  credentials?: object;
  /** Asks for the connection itself, to talk to a process. */
  hijack?: boolean;
  /** The reply needs no back-pressure, and there are never hundreds of these that stay open. */
  light?: boolean;
}

export interface Reply {
  status: number;
  /** Use this or `chunks`, once. */
  text(): Promise<string>;
  chunks(): AsyncIterable<Uint8Array>;
  close(): void;
  /** Of a request that hijacked it. */
  connection?: Duplex;
}

/** Resolves once the reply's headers are in, whatever its status. */
export type Transport = (request: EngineRequest, signal: AbortSignal) => Promise<Reply>;

/**
 * Light requests to a socket go by `fetch`, for a fifth of the CPU time. dockerode has the rest, since `fetch` cannot
 * hijack and keeps only 256 requests open. It is loaded on first use.
 */
export function openTransport(endpoint: Endpoint): Transport {
  let modem: Promise<Transport> | undefined;
  return async (request, signal) => {
    try {
      if (endpoint.kind === "unix" && request.light) return await fetchReply(endpoint.path, request, signal);
      modem ??= import("./modem").then(({ openModem }) => openModem(endpoint));
      return await (await modem)(request, signal);
    } catch (error) {
      throw signal.aborted ? signal.reason : unreachable(endpoint, error);
    }
  };
}

export function queryOf({ query = {} }: EngineRequest): Record<string, string> {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return Object.fromEntries(
    given.map(([name, value]) => [name, typeof value === "object" ? JSON.stringify(value) : String(value)]),
  );
}

async function fetchReply(socket: string, request: EngineRequest, signal: AbortSignal): Promise<Reply> {
  const { method, path, body } = request;
  const closing = new AbortController();
  const close = (): void => closing.abort();
  signal.throwIfAborted();
  signal.addEventListener("abort", close);
  const response = await fetch(`http://localhost${path}?${new URLSearchParams(queryOf(request))}`, {
    // No idle connection is kept for a restarted engine to break.
    ...{ unix: socket, proxy: false, keepalive: false, timeout: false, redirect: "manual" },
    method,
    headers: body && { "content-type": Buffer.isBuffer(body) ? "application/tar" : "application/json" },
    body: Buffer.isBuffer(body) ? body : body && JSON.stringify(body),
    signal: closing.signal,
  });
  return {
    status: response.status,
    text: () => response.text(),
    chunks: () => response.body ?? new Blob().stream(),
    close,
  };
}
