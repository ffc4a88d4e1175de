import { Agent, type IncomingMessage } from "node:http";
import { Agent as SecureAgent } from "node:https";
import { Duplex } from "node:stream";
import { inspect } from "node:util";
import Docker from "dockerode";
import type { EngineEndpoint } from "./endpoint";
import { bodyOf, type EngineReply, type EngineTransport, queryOf } from "./request";

const ANY_STATUS = Object.fromEntries(Array.from({ length: 400 }, (_, index) => [200 + index, true]));
const EMPTY_BODY = { contentType: "application/json", content: "" };

/**
 * Any request, by `modem.dial`. For what dockerode's own methods get wrong: `createContainer` copies its body,
 * environment included, into the URL, `attach` sends its options onto the container's stdin, and `logs` parses JSON.
 */
export function openModem(endpoint: EngineEndpoint): EngineTransport {
  const { modem } = createDockerode(endpoint);
  return (request, signal) =>
    new Promise((resolve, reject) => {
      const { method, path, credentials, hijack } = request;
      // A POST with no file would have its query for a body.
      const body = bodyOf(request) ?? (method === "POST" ? EMPTY_BODY : undefined);
      const call = {
        method,
        path: `${path}?`,
        options: queryOf(request),
        file: body && Buffer.from(body.content),
        headers: body && { "Content-Type": body.contentType },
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

function replyOf(stream: IncomingMessage | Duplex): EngineReply {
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

export function createDockerode(endpoint: EngineEndpoint, apiVersion?: string): Docker {
  const tls = endpoint.kind === "tcp" ? endpoint.tls : undefined;
  // An agent of our own uses no proxy, and keeps no idle connection for a restarted engine to break.
  const agent = tls ? new SecureAgent({ rejectUnauthorized: tls.verify }) : new Agent();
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
    return new Docker({ ...options, version: apiVersion && `v${apiVersion}` });
  } finally {
    if (DOCKER_HOST !== undefined) process.env.DOCKER_HOST = DOCKER_HOST;
  }
}
