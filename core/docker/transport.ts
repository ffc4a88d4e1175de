import { Agent, type IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import type Docker from "dockerode";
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

/** Resolves once the reply's headers are in, whatever its status. */
export type Transport = (request: EngineRequest, signal: AbortSignal) => Promise<IncomingMessage | Duplex>;

const ANY_STATUS = Object.fromEntries(Array.from({ length: 400 }, (_, index) => [200 + index, true]));

/**
 * Uses dockerode's modem rather than its methods. They copy a request's body, environment included, into the URL and
 * onto an attached stdin, parse logs as JSON, and wait for ever on a reply that is cut off.
 */
export async function openTransport(endpoint: Endpoint): Promise<Transport> {
  const { modem } = await createClient(endpoint);
  return ({ method, path, query = {}, body, credentials, hijack }, signal) =>
    new Promise((resolve, reject) => {
      const _query = Object.fromEntries(Object.entries(query).filter(([, value]) => value !== undefined));
      // With no length, a hijacking request would be chunked, and its last chunk would reach the process.
      const file = Buffer.isBuffer(body) ? body : hijack && !body ? Buffer.alloc(0) : undefined;
      const call = {
        method,
        path: `${path}?`,
        options: { _query, _body: file ? {} : (body ?? {}) },
        file,
        authconfig: credentials,
        hijack,
        isStream: true,
        statusCodes: ANY_STATUS,
        abortSignal: signal,
      };
      modem.dial(call, (error, reply) => {
        if (error) return reject(signal.aborted ? signal.reason : unreachable(endpoint, error));
        // Whoever reads it meets the error again. Until then it must not count as unhandled.
        resolve((reply as IncomingMessage | Duplex).on("error", () => {}));
      });
    });
}

async function createClient(endpoint: Endpoint): Promise<Docker> {
  const { default: Client } = await import("dockerode");
  const tls = endpoint.kind === "tcp" ? endpoint.tls : undefined;
  // An agent of our own uses no proxy, and keeps no idle connection for a restarted engine to break.
  const agent = tls ? new (await import("node:https")).Agent() : new Agent();
  const options =
    endpoint.kind === "unix"
      ? { socketPath: endpoint.path, agent }
      : { host: endpoint.url.replace("tcp", tls ? "https" : "http"), port: endpoint.port, agent, ...tls };
  // The modem reads DOCKER_HOST whatever its options say: it would override them, or throw.
  const { DOCKER_HOST } = process.env;
  delete process.env.DOCKER_HOST;
  try {
    return new Client(options);
  } finally {
    if (DOCKER_HOST !== undefined) process.env.DOCKER_HOST = DOCKER_HOST;
  }
}
