import type { EngineReply } from "./reply";

export interface EngineRequest {
  method: "GET" | "POST" | "PUT" | "DELETE";
  path: string;
  /** An object is sent as JSON. */
  query?: Record<string, string | number | boolean | object | undefined>;
  /** Bytes are sent as a tar archive, anything else as JSON. */
  body?: object;
}

/** An `EngineTransport` sends a request. It resolves once the reply's headers are in, whatever its status. */
export type EngineTransport = (request: EngineRequest, signal: AbortSignal) => Promise<EngineReply>;

export function queryOf({ query = {} }: EngineRequest): Record<string, string> {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return Object.fromEntries(
    given.map(([name, value]) => [name, typeof value === "object" ? JSON.stringify(value) : String(value)]),
  );
}

export function bodyOf({ body }: EngineRequest): { contentType: string; content: Buffer | string } | undefined {
  if (Buffer.isBuffer(body)) return { contentType: "application/tar", content: body };
  return body && { contentType: "application/json", content: JSON.stringify(body) };
}
