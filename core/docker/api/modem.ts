import { Agent, type IncomingMessage } from "node:http";
import { Agent as SecureAgent } from "node:https";
import { Duplex } from "node:stream";
import { inspect } from "node:util";
import Docker from "dockerode";
import type { Endpoint } from "./endpoint";
import { queryOf, type Reply, type Transport } from "./transport";

const ANY_STATUS = Object.fromEntries(Array.from({ length: 400 }, (_, index) => [200 + index, true]));

/**
 * Uses dockerode's modem rather than its methods. They copy a request's body, environment included, into the URL and
 * onto an attached stdin, parse logs as JSON, and wait for ever on a reply that is cut off.
 */
export function openModem(endpoint: Endpoint): Transport {
  const { modem } = createClient(endpoint);
  return (request, signal) =>
    new Promise((resolve, reject) => {
      const { method, path, body, credentials, hijack } = request;
      // With no length, a hijacking request would be chunked, and its last chunk would reach the process.
      const file = Buffer.isBuffer(body) ? body : hijack && !body ? Buffer.alloc(0) : undefined;
      const call = {
        method,
        path: `${path}?`,
        options: { _query: queryOf(request), _body: file ? {} : (body ?? {}) },
        file,
        authconfig: credentials,
        hijack,
        isStream: true,
        statusCodes: ANY_STATUS,
        abortSignal: signal,
      };
      modem.dial(call, (error, stream) =>
        error ? reject(error) : resolve(replyOf(stream as IncomingMessage | Duplex)),
      );
    });
}

function replyOf(stream: IncomingMessage | Duplex): Reply {
  // Whoever reads it meets the error again. Until then it must not count as unhandled.
  stream.on("error", () => {});
  return {
    status: ("statusCode" in stream && stream.statusCode) || 200,
    text: async () => Buffer.concat(await Array.fromAsync(stream)).toString(),
    chunks: () => stream,
    close: () => void stream.destroy(),
    connection: stream instanceof Duplex ? stream : undefined,
  };
}

function createClient(endpoint: Endpoint): Docker {
  const tls = endpoint.kind === "tcp" ? endpoint.tls : undefined;
  // An agent of our own uses no proxy, and keeps no idle connection for a restarted engine to break.
  const agent = tls ? new SecureAgent() : new Agent();
  // The modem formats each request for a debug log, even one that is off. That would walk all of the agent's sockets.
  Object.assign(agent, { [inspect.custom]: () => "agent" });
  const options =
    endpoint.kind === "unix"
      ? { socketPath: endpoint.path, agent }
      : { host: endpoint.url.replace("tcp", tls ? "https" : "http"), port: endpoint.port, agent, ...tls };
  // The modem reads DOCKER_HOST whatever its options say: it would override them, or throw.
  const { DOCKER_HOST } = process.env;
  delete process.env.DOCKER_HOST;
  try {
    return new Docker(options);
  } finally {
    if (DOCKER_HOST !== undefined) process.env.DOCKER_HOST = DOCKER_HOST;
  }
}
