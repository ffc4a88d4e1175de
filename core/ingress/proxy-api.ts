import { backoffMs } from "../lib/backoff";
import { type Clock, sleep } from "../lib/clock";
import { codeOf } from "../lib/errors";
import type { ContainerID } from "../model/container-id";
import type { Runtime } from "../model/runtime";
import { ENTRY_POINTS } from "./plan";
import { VERSION_HEADER } from "./proxy-file";

const POLL_MS = { first: 2, most: 20 };
const DROPPED_ROUTERS = "/api/http/routers?status=disabled&per_page=1000";

export interface ProxyApiDeps {
  runtime: Pick<Runtime, "exchange">;
  clock: Clock;
}

/**
 * awaitVersion resolves when the proxy serves the file of this version. It returns the routers that Traefik has dropped,
 * with its reasons. It returns undefined for a proxy that does not listen yet, which reads the file after it does.
 */
export async function awaitVersion(
  { runtime, clock }: ProxyApiDeps,
  sandbox: ContainerID,
  version: string,
  signal: AbortSignal,
): Promise<Record<string, string> | undefined> {
  // With HTTP/1.0 the reply has no chunks, and ends with the connection.
  const send = Buffer.from(`GET ${DROPPED_ROUTERS} HTTP/1.0\r\n${VERSION_HEADER}: ${version}\r\n\r\n`);
  for (let polls = 1; ; polls++) {
    const chunks: Buffer[] = [];
    const receive = (chunk: Buffer): boolean => {
      chunks.push(Buffer.from(chunk));
      return false;
    };
    try {
      await runtime.exchange({ sandbox, host: "127.0.0.1", port: ENTRY_POINTS.internal, signal }, { send, receive });
    } catch (error) {
      if (codeOf(error) === "ECONNREFUSED") return undefined;
      throw error;
    }
    const [, body] = /^HTTP\/1\.\d 200 .*?\r\n\r\n(.*)$/s.exec(Buffer.concat(chunks).toString()) ?? [];
    if (body !== undefined) return reasonsIn(JSON.parse(body));
    await sleep(clock, backoffMs(polls, POLL_MS.first, POLL_MS.most), signal);
    signal.throwIfAborted();
  }
}

function reasonsIn(routers: { name: string; error?: string[] }[]): Record<string, string> {
  return Object.fromEntries(routers.map(({ name, error = [] }) => [name.replace(/@file$/, ""), error.join("; ")]));
}
