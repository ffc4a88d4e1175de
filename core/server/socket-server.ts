import { once } from "node:events";
import { chmodSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { createServer, type Server } from "node:http";
import { join } from "node:path";
import { Failure, messageOf } from "../lib/errors";
import { type KubeletDeps, kubeletRoutes, kubeletUpgrades } from "./kubelet-routes";
import { type Listener, listenerOf } from "./listener";
import { type PodwrightRoutesDeps, podwrightRoutes } from "./podwright-routes";
import { routeRequests } from "./router";
import { type ShortSocketPath, shortSocketPath } from "./socket-path";
import { MAX_HEADER_BYTES } from "./wire";

export type ServerDeps = KubeletDeps & PodwrightRoutesDeps;

/** Serves every route to the socket's owner. The caller holds the state folder's lock, so a socket found there is stale. */
export async function serveOnSocket(path: string, deps: ServerDeps): Promise<Listener> {
  const route = routeRequests([...kubeletRoutes(deps), ...podwrightRoutes(deps)], deps.logger, deps.clock);
  // A copy into a container is one request, however long it takes.
  const server = createServer({ maxHeaderSize: MAX_HEADER_BYTES, requestTimeout: 0 }, route);
  server.on("upgrade", kubeletUpgrades(deps));
  const listener = listenerOf(server);

  const bound = await listenPrivately(server, path);
  server.on("error", (error) => deps.logger.warn("The agent's socket failed", { error: messageOf(error) }));

  let closed: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    rmSync(path, { force: true });
    await listener.close();
    bound.release();
  };
  return { close: () => (closed ??= close()) };
}

/** Moves the socket into place once its mode is right. Until then a strict umask, which a node has, keeps others out. */
async function listenPrivately(server: Server, path: string): Promise<ShortSocketPath> {
  const draft = `${path}.new`;
  let bound: ShortSocketPath | undefined;
  try {
    rmSync(draft, { recursive: true, force: true });
    const staged = stagingPath(draft);
    try {
      bound = shortSocketPath(staged);
      await once(server.listen(bound.address), "listening");
      chmodSync(staged, 0o600);
      renameSync(staged, path);
      return bound;
    } finally {
      rmSync(draft, { recursive: true, force: true });
    }
  } catch (error) {
    server.close();
    bound?.release();
    throw error instanceof Failure ? error : new Failure("failed", `cannot listen on ${path}: ${messageOf(error)}`);
  }
}

/**
 * Returns where to bind the socket before it is moved. Under a lax umask that is a private folder, made only then
 * because a full disk has no room for one. The umask is not changed, since other threads share it.
 */
function stagingPath(draft: string): string {
  if ((process.umask() & 0o077) === 0o077) return draft;
  mkdirSync(draft, { mode: 0o700 });
  return join(draft, "s");
}
