// The program behind `startLoad`. It asks for a URL until its input ends, and prints what came of it.

import { request as http } from "node:http";
import { request as https } from "node:https";
import { keptAliveClient } from "./kept-alive-client";

export interface LoadOptions {
  url: string;
  /** Each has one request under way, on a connection of its own. */
  clients?: number;
  /** Each client's wait between requests. */
  pauseMs?: number;
  /** Between connecting and asking, as with a distant client. A server that stops meanwhile fails the request. */
  lagMs?: number;
  timeoutMs?: number;
  /** It ends by itself after this many. */
  mostRequests?: number;
  /** Each client sends POSTs for this host over one connection. A connection that closes fails the next request. */
  keptAlive?: { host: string };
  /** The certificate to trust, and the name in it, which is also the host that is asked for. */
  tls?: { ca: string; servername: string };
}

export interface LoadResult {
  requests: number;
  /** How many requests got each body, with status 200. */
  answers: Record<string, number>;
  /** When and how each of the others failed. */
  failures: string[];
  slowestMs: number;
}

const {
  url,
  clients = 4,
  pauseMs = 10,
  lagMs = 0,
  timeoutMs = 5000,
  mostRequests = 100_000,
  tls,
  keptAlive,
}: LoadOptions = JSON.parse(process.argv[2] ?? "");
const result: LoadResult = { requests: 0, answers: {}, failures: [], slowestMs: 0 };
let ended = false;
void Bun.stdin.text().finally(() => (ended = true));

function ask() {
  return new Promise<string>((resolve, reject) => {
    const options = {
      agent: false,
      signal: AbortSignal.timeout(timeoutMs),
      ...tls,
      headers: tls && { host: tls.servername },
    };
    const request = (url.startsWith("https:") ? https : http)(url, options, (response) => {
      response.toArray().then((chunks) => {
        if (response.statusCode === 200) resolve(Buffer.concat(chunks).toString().trim());
        else reject(new Error(`status ${response.statusCode}`));
      }, reject);
    }).on("error", reject);
    if (lagMs === 0) request.end();
    else request.on("socket", (socket) => socket.once("connect", () => setTimeout(() => request.end(), lagMs)));
  });
}

async function client() {
  const send = keptAlive ? keptAliveClient(new URL(url), keptAlive.host, timeoutMs, tls) : ask;
  while (!ended && result.requests < mostRequests) {
    result.requests++;
    const begun = performance.now();
    try {
      const body = await send();
      // A line for each new answer lets a test wait for it.
      if (!result.answers[body]) console.error(`answer: ${body}`);
      result.answers[body] = (result.answers[body] ?? 0) + 1;
    } catch (error) {
      result.failures.push(`${new Date().toISOString()} after ${Math.round(performance.now() - begun)} ms: ${error}`);
      console.error(`failure: ${result.failures.at(-1)}`);
    }
    result.slowestMs = Math.max(result.slowestMs, Math.round(performance.now() - begun));
    if (pauseMs > 0) await Bun.sleep(pauseMs);
  }
}

await Promise.all(Array.from({ length: clients }, client));
await Bun.write(Bun.stdout, JSON.stringify(result));
process.exit();
