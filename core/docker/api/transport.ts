import { type EngineEndpoint, unreachable } from "./endpoint";
import { bodyOf, type EngineReply, type EngineRequest, type EngineTransport, queryOf } from "./request";

/** `fetch` has 256 places for a whole process, and holds back what comes when they are taken. */
export const MOST_FETCHES = 128;
const fetches = new Set<AbortController>();

/**
 * Requests to a socket go by `fetch`, for a fifth of the CPU time. dockerode has TCP, hijacked connections and the
 * overflow, and is loaded on first use.
 */
export function openTransport(endpoint: EngineEndpoint): EngineTransport {
  let modem: Promise<EngineTransport> | undefined;
  return async (request, signal) => {
    try {
      if (endpoint.kind === "unix" && !request.hijack && fetches.size < MOST_FETCHES)
        return await fetchReply(endpoint.path, request, signal);
      modem ??= import("./dockerode").then(({ openModem }) => openModem(endpoint));
      return await (await modem)(request, signal);
    } catch (error) {
      throw signal.aborted ? signal.reason : unreachable(endpoint, error);
    }
  };
}

async function fetchReply(socket: string, request: EngineRequest, signal: AbortSignal): Promise<EngineReply> {
  const { method, path, credentials } = request;
  const body = bodyOf(request);
  signal.throwIfAborted();
  const closing = new AbortController();
  const close = (): void => {
    if (fetches.delete(closing)) closing.abort();
  };
  fetches.add(closing);
  signal.addEventListener("abort", close);
  const response = await fetch(`http://localhost${path}?${new URLSearchParams(queryOf(request))}`, {
    // No idle connection is kept for a restarted engine to break.
    ...{ unix: socket, proxy: false, keepalive: false, timeout: false, redirect: "manual", decompress: false },
    method,
    headers: {
      ...(body && { "content-type": body.contentType }),
      ...(credentials && { "x-registry-auth": paddedBase64url(JSON.stringify(credentials)) }),
    },
    body: body?.content,
    signal: closing.signal,
  }).catch((error) => {
    close();
    throw error;
  });
  return {
    status: response.status,
    text: () => response.text().finally(() => fetches.delete(closing)),
    chunks: () => response.body ?? new Blob().stream(),
    close,
  };
}

function paddedBase64url(text: string): string {
  return Buffer.from(text).toBase64({ alphabet: "base64url" });
}
