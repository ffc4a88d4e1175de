import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
import { SECOND } from "../lib/clock";
import { codeOf } from "../lib/errors";
import type { KeyPair } from "../lib/pem";
import { VERSION } from "../lib/version";
import type { ApiCall } from "../model/cluster";
import type { Credential } from "./credentials";
import type { Connection } from "./kubeconfig";

const PATCH_TYPES = {
  strategic: "application/strategic-merge-patch+json",
  merge: "application/merge-patch+json",
  json: "application/json-patch+json",
};
const MAX_IDLE_CONNECTIONS = 4;
const TCP_KEEP_ALIVE_MS = 15 * SECOND;

/** ApiServerTransport keeps connections to an API server alive. It makes new ones when a certificate changes. */
export class ApiServerTransport {
  #pool: { agent: Agent; ca?: string; cert?: string } | undefined;

  constructor(private readonly config: Connection) {}

  /** Resolves when the headers have come. The signal also cuts the body. */
  send(call: ApiCall, credential: Credential, signal: AbortSignal): Promise<IncomingMessage> {
    signal.throwIfAborted();
    const { server } = this.config;
    const query = new URLSearchParams(call.query).toString();
    const body = call.body === undefined ? undefined : JSON.stringify(call.body);
    const contentType = call.method === "PATCH" ? PATCH_TYPES[call.patchType ?? "strategic"] : "application/json";
    const { promise, resolve, reject } = Promise.withResolvers<IncomingMessage>();
    const outgoing = request({
      agent: this.#agentFor(credential.keyPair),
      host: hostOf(server),
      port: server.port || 443,
      method: call.method,
      path: `${server.pathname.replace(/\/+$/, "")}${call.path}${query && `?${query}`}`,
      headers: {
        accept: "application/json",
        "user-agent": `podwright/${VERSION}`,
        ...(credential.token && { authorization: `Bearer ${credential.token}` }),
        ...(body !== undefined && { "content-type": contentType, "content-length": Buffer.byteLength(body) }),
      },
    });
    const abort = (): void => void outgoing.destroy(new Error("the request was given up"));
    signal.addEventListener("abort", abort);
    outgoing.once("close", () => signal.removeEventListener("abort", abort));
    let answered = false;
    outgoing.once("response", (response) => {
      answered = true;
      // Errors of the body are reported to whoever reads it.
      response.on("error", () => {});
      resolve(response);
    });
    outgoing.on("error", (error) => {
      // The server may close an idle connection just as it is picked. A GET is safe to send again.
      const stale = outgoing.reusedSocket && codeOf(error) === "ECONNRESET" && call.method === "GET";
      if (!stale || answered || signal.aborted) return reject(error);
      this.reset();
      resolve(this.send(call, credential, signal));
    });
    outgoing.end(body);
    return promise;
  }

  /** Closes the idle connections, since they have probably died if one has. Those in use are left to finish. */
  reset(): void {
    if (!this.#pool) return;
    const { agent } = this.#pool;
    this.#pool = undefined;
    agent.maxFreeSockets = 0;
    for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
  }

  #agentFor(keyPair: KeyPair | undefined): Agent {
    const { server, serverName = hostOf(server), insecure, authority } = this.config;
    const ca = authority?.();
    if (this.#pool && this.#pool.ca === ca && this.#pool.cert === keyPair?.cert) return this.#pool.agent;
    this.reset();
    const agent = new Agent({
      ...keyPair,
      ca,
      servername: isIP(serverName) ? "" : serverName,
      checkServerIdentity: (_host, certificate) => checkServerIdentity(serverName, certificate),
      rejectUnauthorized: !insecure,
      keepAlive: true,
      keepAliveMsecs: TCP_KEEP_ALIVE_MS,
      maxFreeSockets: MAX_IDLE_CONNECTIONS,
    });
    this.#pool = { agent, ca, cert: keyPair?.cert };
    return agent;
  }
}

function hostOf({ hostname }: URL): string {
  return hostname.replace(/^\[|\]$/g, "");
}
