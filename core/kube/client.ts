import type { IncomingMessage } from "node:http";
import { type Clock, MINUTE, SECOND, sleep, TimeoutError, withDeadline } from "../lib/clock";
import { codeOf, Failure, messageOf, quietly } from "../lib/errors";
import { readBounded } from "../lib/streams";
import { printable, truncate } from "../lib/text";
import { type ApiCall, ApiError, type KubeClient } from "../model/cluster";
import type { Credential, Credentials } from "./credentials";
import { follow, type Watchable } from "./follow";
import type { Connection } from "./kubeconfig";
import { ApiServerTransport } from "./transport";

const REQUEST_TIMEOUT_MS = 15 * SECOND;
const MAX_BODY_BYTES = 64 * 1024 * 1024;
const MAX_MESSAGE_LENGTH = 2000;
/** client-go retries as often. */
const MAX_RETRIES = 10;
const LONGEST_RETRY_AFTER_MS = 5 * MINUTE;

/** The API server is busy or starting. It has done nothing, and has said when to ask again. */
class AskLater extends ApiError {
  constructor(
    { status, message }: ApiError,
    readonly afterMs: number,
  ) {
    super(status, message);
  }
}

export function createClient(config: Connection, credentials: Credentials, clock: Clock): KubeClient {
  const server = config.server.href.replace(/\/+$/, "");
  const transport = new ApiServerTransport(config);

  async function exchange<T>(call: ApiCall, read: (response: IncomingMessage) => T | Promise<T>): Promise<T> {
    for (let retries = 0; ; retries++) {
      try {
        return await attempt(call, read);
      } catch (error) {
        if (!(error instanceof AskLater)) throw error;
        // The wait comes after the last try too, so that the caller's own retry does not come early.
        await sleep(clock, error.afterMs, call.signal);
        if (retries === MAX_RETRIES || call.signal?.aborted) throw error;
      }
    }
  }

  /** `read` runs under the deadline too. */
  async function attempt<T>(call: ApiCall, read: (response: IncomingMessage) => T | Promise<T>): Promise<T> {
    const { signal } = call;
    try {
      const deadline = { what: "the answer", timeoutMs: REQUEST_TIMEOUT_MS, signal };
      // A plugin has a deadline of its own, and a slow one must not look like a slow server.
      const noDeadline = { what: "the credential", timeoutMs: Number.POSITIVE_INFINITY, signal };
      const credential = await withDeadline(clock, noDeadline, async () => credentials.current());
      return await withDeadline(clock, deadline, async (timed) => {
        const response = await transport.send(call, credential, timed);
        const status = response.statusCode ?? 0;
        if (status >= 200 && status < 300) return read(response);
        if (status === 401) credentials.refused?.(credential);
        const refusal = apiErrorOf(status, await readBody(response), credential);
        const afterMs = retryAfterMs(response);
        throw afterMs === undefined ? refusal : new AskLater(refusal, afterMs);
      });
    } catch (error) {
      if (error instanceof Failure) throw error;
      if (error instanceof TimeoutError && !signal?.aborted) transport.reset();
      throw new Failure("failed", `cannot reach the API server at ${server}: ${reasonOf(error)}`);
    }
  }

  const api: Watchable = {
    request: <T>(call: ApiCall) =>
      exchange(call, async (response) => {
        const text = await readBody(response);
        try {
          return (text === "" ? undefined : JSON.parse(text)) as T;
        } catch {
          throw new Failure("failed", `${server} did not answer with JSON. Is it an API server?`);
        }
      }),
    stream: (call) => exchange(call, (response) => response),
    reconnect: () => transport.reset(),
  };
  return { server, request: api.request, follow: (follower) => follow(api, follower, clock) };
}

async function readBody(response: IncomingMessage): Promise<string> {
  const body = await readBounded(response, MAX_BODY_BYTES);
  if (body.length > MAX_BODY_BYTES) throw new Failure("failed", "the API server's answer is larger than 64 MiB");
  return body.toString();
}

function retryAfterMs({ statusCode, headers }: IncomingMessage): number | undefined {
  const seconds = headers["retry-after"] ?? "";
  if ((statusCode !== 429 && statusCode !== 503) || !/^\d+$/.test(seconds)) return undefined;
  return Math.min(Math.max(1, Number(seconds)) * SECOND, LONGEST_RETRY_AFTER_MS);
}

function apiErrorOf(status: number, body: string, { token }: Credential): ApiError {
  if (status === 401) {
    return new ApiError(401, "the API server does not accept the kubeconfig's credentials. Have they expired?");
  }
  const message = statusMessage(body) ?? `the API server answered with status ${status}`;
  return new ApiError(
    status,
    printable(truncate(token ? message.replaceAll(token, "***") : message, MAX_MESSAGE_LENGTH)),
  );
}

/** Only a Status object's message is shown. Any other body is a proxy's, and may repeat the request. */
function statusMessage(body: string): string | undefined {
  const { kind, message } = quietly(() => JSON.parse(body)) ?? {};
  return kind === "Status" && typeof message === "string" ? message : undefined;
}

function reasonOf(error: unknown): string {
  const code = codeOf(error) ?? "";
  if (code === "ECONNREFUSED") return "connection refused";
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") {
    return `${printable(messageOf(error))}. Correct the kubeconfig's server, or set its tls-server-name.`;
  }
  const advice = /SELF_SIGNED|UNABLE_TO_|CERT_SIGNATURE/.test(code)
    ? ". Check the kubeconfig's certificate-authority."
    : "";
  return (messageOf(error) || code) + advice;
}
