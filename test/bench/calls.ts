// Every wait and call of the benchmark has a deadline, so that one stuck contender costs only its own results.
import { Agent, request } from "node:http";
import { MINUTE, SECOND } from "../../core/lib/clock";

export interface Patience {
  timeoutMs?: number;
  pollMs?: number;
}

/** Resolves with the first truthy answer. */
export async function until<T>(
  what: string,
  answer: () => T | undefined | false | Promise<T | undefined | false>,
  { timeoutMs = 45 * SECOND, pollMs = 50 }: Patience = {},
): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const value = await answer();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`waited ${timeoutMs / SECOND}s for ${what}`);
    await Bun.sleep(pollMs);
  }
}

/** Runs a command that must succeed, and counts its output without keeping it. */
export async function timeCommand(command: string[], timeoutMs = MINUTE): Promise<{ ms: number; bytes: number }> {
  const start = performance.now();
  const child = Bun.spawn(command, { stdio: ["ignore", "pipe", "pipe"], timeout: timeoutMs, killSignal: "SIGKILL" });
  const complaint = new Response(child.stderr).text();
  let bytes = 0;
  for await (const chunk of child.stdout) bytes += chunk.length;
  const code = await child.exited;
  const ms = performance.now() - start;
  if (code === 0) return { ms, bytes };
  throw new Error(`\`${command.join(" ")}\` ended with ${child.signalCode ?? code}: ${(await complaint).trim()}`);
}

export type Endpoint = { socketPath: string } | { host: "127.0.0.1"; port: number };

const connections = new Agent({ keepAlive: true });

/** The answer's text, or undefined for a 404. Unlike `fetch`, it ignores proxies and may have any number open. */
export function call(
  endpoint: Endpoint,
  method: string,
  path: string,
  { body, timeoutMs = 2 * MINUTE }: { body?: object; timeoutMs?: number } = {},
): Promise<string | undefined> {
  return new Promise((resolve, reject) => {
    const headers = { "content-type": "application/json" };
    const signal = AbortSignal.timeout(timeoutMs);
    request({ ...endpoint, method, path, headers, signal, agent: connections }, (response) => {
      const chunks: Buffer[] = [];
      response.on("data", (chunk) => chunks.push(chunk)).on("error", reject);
      response.on("end", () => {
        const [status, text] = [response.statusCode ?? 0, Buffer.concat(chunks).toString()];
        if (status === 404 && method === "GET") resolve(undefined);
        else if (status < 400) resolve(text);
        else reject(new Error(`${method} ${path} gave ${status}: ${text.trim()}`));
      });
    })
      .on("error", reject)
      .end(body && JSON.stringify(body));
  });
}

export async function getJson<T>(endpoint: Endpoint, path: string): Promise<T | undefined> {
  const text = await call(endpoint, "GET", path);
  return text === undefined ? undefined : JSON.parse(text);
}

export function answers(endpoint: Endpoint, path: string): Promise<boolean> {
  return call(endpoint, "GET", path).then(Boolean, () => false);
}
