import type { HTTPGetAction } from "kubernetes-types/core/v1";
import type { HandlerTarget } from "../model/probe";
import { dialTargetOf, exchangeWith, hostAndPort, withConnection } from "./connection";
import { type HandlerDeps, NoResponse, PROBE_USER_AGENT, type ProbeResult, portOf } from "./handler";
import { getHttp1, getSecure, type HttpRequest } from "./http-exchange";
import type { ReplyHead } from "./http-reply";

const MAX_REQUESTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];

export interface HttpGet {
  action: HTTPGetAction;
  target: HandlerTarget;
  userAgent: string;
}

/** Where a request goes. A URL object would tidy the path, and servers must see it as it was written. */
interface RequestUrl {
  secure: boolean;
  host: string;
  port: number;
  path: string;
}

export async function probeHttp(
  tools: HandlerDeps,
  action: HTTPGetAction,
  target: HandlerTarget,
  signal: AbortSignal,
): Promise<ProbeResult> {
  const { status, body } = await httpGet(tools, { action, target, userAgent: PROBE_USER_AGENT }, signal);
  if (status < 200 || status >= 400) {
    return { result: "failure", output: `HTTP probe failed with statuscode: ${status}`, body };
  }
  if (status < 300) return { result: "success", output: body };
  return { result: "success", output: `Probe terminated redirects, Response body: ${body}`, suspect: true };
}

export function urlOf(action: HTTPGetAction, target: HandlerTarget): string {
  return formatUrl(requestUrlOf(action, target));
}

/** Follows redirects within the host. One to another host is the final reply. */
export async function httpGet(
  tools: HandlerDeps,
  { action, target, userAgent }: HttpGet,
  signal: AbortSignal,
): Promise<{ status: number; body: string }> {
  const headers = headersOf(action, userAgent);
  let virtualHost = headers.get("host")?.[0];
  headers.delete("host");
  let current = requestUrlOf(action, target);
  for (let sent = 1; ; sent++) {
    const { secure, host, path } = current;
    const endpoint = dialTargetOf(target, current);
    const request: HttpRequest = {
      authority: virtualHost || hostAndPort(current),
      path,
      headers,
      wantsBody: (head) => !nextUrl(current, head),
    };
    try {
      const reply = await (secure
        ? withConnection(tools, endpoint, signal, (connection) => getSecure(connection, host, request, signal))
        : getHttp1(request, (exchange) => exchangeWith(tools, endpoint, signal, exchange)));
      const next = nextUrl(current, reply);
      if (!next) return reply;
      if (sent === MAX_REQUESTS) throw new NoResponse(`stopped after ${MAX_REQUESTS} redirects`);
      if (URL.canParse(reply.location ?? "")) virtualHost = undefined;
      current = next;
    } catch (error) {
      if (error instanceof NoResponse) error.message = `Get "${formatUrl(current)}": ${error.message}`;
      throw error;
    }
  }
}

function requestUrlOf(
  { scheme, host, port, path = "" }: HTTPGetAction,
  { container, podIP }: HandlerTarget,
): RequestUrl {
  // If the probe's path is a whole URL, only its path and query count.
  const written = path.replace(/#.*/s, "").replace(/^(https?:)?\/\/[^/?]*/i, "");
  return {
    secure: scheme?.toUpperCase() === "HTTPS",
    host: host || podIP,
    port: portOf(container, port),
    path: `${written.startsWith("/") ? "" : "/"}${written.toWellFormed().replace(/[^!-~]+/g, encodeURIComponent)}`,
  };
}

function formatUrl(current: RequestUrl): string {
  return `${current.secure ? "https" : "http"}://${hostAndPort(current)}${current.path}`;
}

/** Returns the URL that a reply redirects to, if that is on the same host. */
function nextUrl(from: RequestUrl, { status, location }: ReplyHead): RequestUrl | undefined {
  if (!location || !REDIRECTS.includes(status)) return undefined;
  const url = URL.parse(location, formatUrl(from));
  if (!url) throw new NoResponse(`failed to parse Location header "${location}"`);
  const secure = url.protocol === "https:";
  const host = url.hostname.replace(/^\[|\]$/g, "");
  if (host !== from.host.toLowerCase()) return undefined;
  if (!secure && url.protocol !== "http:") {
    throw new NoResponse(`unsupported protocol scheme "${url.protocol.slice(0, -1)}"`);
  }
  return { secure, host, port: Number(url.port || (secure ? 443 : 80)), path: url.pathname + url.search };
}

/** An empty `User-Agent` or `Accept` removes the default. */
function headersOf({ httpHeaders = [] }: HTTPGetAction, userAgent: string): Map<string, string[]> {
  const headers = new Map<string, string[]>();
  for (const { name, value = "" } of httpHeaders) headers.getOrInsert(name.toLowerCase(), []).push(value);
  for (const [name, fallback] of Object.entries({ "user-agent": userAgent, accept: "*/*" })) {
    if (!headers.has(name)) headers.set(name, [fallback]);
    else if (headers.get(name)?.[0] === "") headers.delete(name);
  }
  return headers;
}
