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
}

export interface Reply {
  status: number;
  /** Use this or `chunks`, once, and `close` after `chunks`. */
  text(): Promise<string>;
  chunks(): AsyncIterable<Uint8Array>;
  close(): void;
  /** Of a request that hijacked it. */
  connection?: Duplex;
}

/** Resolves once the reply's headers are in, whatever its status. */
export type Transport = (request: EngineRequest, signal: AbortSignal) => Promise<Reply>;

/** `fetch` has 256 places for a whole process, and holds back what comes when they are taken. */
export const MOST_FETCHES = 128;
const fetches = new Set<AbortController>();

/**
 * Requests to a socket go by `fetch`, for a fifth of the CPU time. dockerode has TCP, hijacked connections and the
 * overflow, and is loaded on first use.
 */
export function openTransport(endpoint: Endpoint): Transport {
  let modem: Promise<Transport> | undefined;
  return async (request, signal) => {
    try {
      if (endpoint.kind === "unix" && !request.hijack && fetches.size < MOST_FETCHES)
        return await fetchReply(endpoint.path, request, signal);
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
  const { method, path, body, credentials } = request;
  signal.throwIfAborted();
  const closing = new AbortController();
  const close = (): void => {
    if (fetches.delete(closing)) closing.abort();
  };
  fetches.add(closing);
  signal.addEventListener("abort", close);
  const response = await fetch(`http://localhost${path}?${new URLSearchParams(queryOf(request))}`, {
    // No idle connection is kept for a restarted engine to break.
    ...{ unix: socket, proxy: false, keepalive: false, timeout: false, redirect: "manual", decompress: false },
    method,
    headers: {
      ...(body && { "content-type": Buffer.isBuffer(body) ? "application/tar" : "application/json" }),
      ...(credentials && { "x-registry-auth": paddedBase64url(JSON.stringify(credentials)) }),
    },
    body: Buffer.isBuffer(body) ? body : body && JSON.stringify(body),
    signal: closing.signal,
  }).catch((error) => {
    close();
    throw error;
  });
  return {
    status: response.status,
    text: () => response.text().finally(() => fetches.delete(closing)),
    chunks: () => response.body ?? new Blob().stream(),
    close,
  };
}

function paddedBase64url(text: string): string {
  return Buffer.from(text).toBase64({ alphabet: "base64url" });
}
