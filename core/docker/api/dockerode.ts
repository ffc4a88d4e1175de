import { Agent } from "node:http";
import { Agent as SecureAgent } from "node:https";
import { Duplex, type Readable } from "node:stream";
import { callbackify, inspect } from "node:util";
import Docker from "dockerode";
import { Failure } from "../../lib/errors";
import type { EngineEndpoint } from "./endpoint";
import { checkStatus, parseJson, readText, replyOf } from "./reply";
import { bodyOf, type EngineTransport, queryOf } from "./request";

type Modem = Docker["modem"];
type ModemCall = Parameters<Modem["dial"]>[0];

const ANY_STATUS = Object.fromEntries(Array.from({ length: 400 }, (_, index) => [200 + index, true]));
/** The modem sends a POST's query as its body too, unless it is given a file. */
const EMPTY_BODY = { file: Buffer.alloc(0), headers: { "Content-Type": "application/json" } };

/**
 * Returns dockerode, with its replies read by `reply.ts`. Its errors are then the same as those of `EngineClient.json`,
 * and a reply that is cut off is an error, where dockerode alone would wait for ever.
 */
export function openDockerode(endpoint: EngineEndpoint, apiVersion: string, onReply: () => void): Docker {
  const modem = createModem(endpoint, apiVersion);
  const dial = async (call: ModemCall): Promise<unknown> => {
    // The body of an attach would reach the container's stdin.
    const stream = await send(modem, { ...call, ...(call.path.endsWith("/attach?") && EMPTY_BODY) });
    const reply = replyOf(stream);
    onReply();
    await checkStatus(reply, endpoint);
    if (call.hijack && !(stream instanceof Duplex)) {
      reply.close();
      throw new Failure(
        "failed",
        "cannot reach the process: something between here and the engine does not pass upgrades",
      );
    }
    if (call.isStream) return stream;
    const text = await readText(reply, endpoint);
    return text || call.method === "GET" ? parseJson(text) : undefined;
  };
  return new Docker({ modem: { dial: callbackify(dial) } } as Docker.DockerOptions);
}

/** Returns a transport that sends requests by dockerode's modem, for those that `fetch` does not take. */
export function openModem(endpoint: EngineEndpoint): EngineTransport {
  const modem = createModem(endpoint);
  return async (request, abortSignal) => {
    const { method, path } = request;
    const body = bodyOf(request);
    const file = body && { file: Buffer.from(body.content), headers: { "Content-Type": body.contentType } };
    const call = { method, path: `${path}?`, options: queryOf(request), abortSignal };
    return replyOf(await send(modem, { ...call, ...(file ?? (method === "POST" && EMPTY_BODY)) }));
  };
}

/** Resolves with the unread response, whatever its status, or with the connection if the call hijacks it. */
function send(modem: Modem, call: ModemCall): Promise<Readable> {
  // The modem adds to the headers that it is given.
  const options = { ...call, headers: { ...call.headers }, isStream: true, openStdin: false, statusCodes: ANY_STATUS };
  return new Promise((resolve, reject) =>
    modem.dial(options, (error, stream) => (error ? reject(error) : resolve(stream as Readable))),
  );
}

function createModem(endpoint: EngineEndpoint, apiVersion?: string): Modem {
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
    return new Docker({ ...options, version: apiVersion && `v${apiVersion}` }).modem;
  } finally {
    if (DOCKER_HOST !== undefined) process.env.DOCKER_HOST = DOCKER_HOST;
  }
}
