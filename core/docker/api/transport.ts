import { type EngineEndpoint, unreachable } from "./endpoint";
import type { EngineReply } from "./reply";
import { bodyOf, type EngineRequest, type EngineTransport, queryOf } from "./request";

/** Bun runs at most 256 `fetch` requests in a process, and queues the rest. The engine gets half of them. */
export const MOST_FETCHES = 128;
const fetches = new Set<AbortController>();

/**
 * Sends requests to a Unix socket by `fetch`, which takes a fifth of the CPU time of dockerode's modem. The modem is
 * loaded only for TCP, and for requests beyond `MOST_FETCHES`, so that stalled logs or calls hold up no others.
 */
export function openTransport(endpoint: EngineEndpoint): EngineTransport {
  let modem: Promise<EngineTransport> | undefined;
  return async (request, signal) => {
    try {
      if (endpoint.kind === "unix" && fetches.size < MOST_FETCHES)
        return await fetchReply(endpoint.path, request, signal);
      modem ??= import("./dockerode").then(({ openModem }) => openModem(endpoint));
      return await (await modem)(request, signal);
    } catch (error) {
      throw signal.aborted ? signal.reason : unreachable(endpoint, error);
    }
  };
}

async function fetchReply(socket: string, request: EngineRequest, signal: AbortSignal): Promise<EngineReply> {
  const { method, path } = request;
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
    headers: body && { "content-type": body.contentType },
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
