import { once } from "node:events";
import { createServer } from "node:http";
import { codeOf, Failure, messageOf } from "../lib/errors";
import { type KubeletDeps, kubeletRoutes } from "./kubelet-routes";
import { type Listener, listenerOf } from "./listener";
import { routeRequests } from "./router";

export interface HealthPortOptions {
  address: string;
  port: number;
  /** `isDefault` means that no flag asked for this port, so the node runs without it if it cannot be opened. */
  isDefault: boolean;
}

/** Serves /healthz and nothing else, over plain HTTP, to anyone who can reach the address. */
export async function serveHealth(options: HealthPortOptions, deps: KubeletDeps): Promise<Listener | undefined> {
  const { address, port, isDefault } = options;
  const { logger } = deps;
  const routes = kubeletRoutes(deps).filter(({ path }) => path === "/healthz");
  const server = createServer(routeRequests(routes, logger));
  const listener = listenerOf(server);
  try {
    await once(server.listen(port, address), "listening");
  } catch (error) {
    const cause = codeOf(error) === "EADDRINUSE" ? "it is in use, perhaps by a kubelet" : messageOf(error);
    const problem = `/healthz is not served on ${address} port ${port}: ${cause}. Choose another --healthz-port, or 0 for none.`;
    if (!isDefault) throw new Failure("failed", problem);
    logger.warn(problem, { reason: "NoHealthzPort" });
    return undefined;
  }
  server.on("error", (error) => logger.warn("The /healthz port failed", { error: messageOf(error) }));
  return listener;
}
