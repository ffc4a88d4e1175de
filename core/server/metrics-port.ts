import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { Socket } from "node:net";
import { networkInterfaces } from "node:os";
import { inRange, parseCidr } from "../lib/address-range";
import type { Cancel } from "../lib/clock";
import { codeOf, Failure, messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { nodeTargets, podTargets } from "../stats/discovery";
import { type Listener, listenerOf } from "./listener";
import { queryBoolean } from "./log-query";
import { type MetricsDeps, metricsRoutes } from "./metrics-routes";
import { type Route, routeRequests } from "./router";

export interface MetricsPortOptions {
  port: number;
  /** Anyone who can reach this address is answered. Without it, only the machine and the node's pods are. */
  address?: string;
}

/** PodAddresses has the addresses of the running pods that have a network of their own on this machine. */
export interface PodAddresses {
  all(): string[];
  /** Calls the listener with the address of each such pod that starts from now on. */
  onNew(listener: (address: string) => void): Cancel;
}

export interface MetricsPortDeps extends MetricsDeps {
  /** It is absent when the pods run on another machine. */
  podAddresses?: PodAddresses;
  logger: Logger;
}

const LOOPBACK = "127.0.0.1";
const REFUSAL = "only this machine and its node's pods may read these metrics. See --metrics-address.\n";

/**
 * Serves metrics and service discovery, and nothing else, over plain HTTP. By default it listens on 127.0.0.1 and on the
 * machine's address in each pod network, such as 172.17.0.1. It changes no firewall rule.
 */
export async function serveMetrics({ port, address }: MetricsPortOptions, deps: MetricsPortDeps): Promise<Listener> {
  const { logger, podAddresses } = deps;
  const answer = routeRequests([...metricsRoutes(deps), discoveryRoute(deps)], logger, deps.clock);
  if (address) return listen(answer, address, port, logger);

  // Linux takes a packet for any of its addresses on any interface, so a neighbour can reach a bridge's address too.
  const guarded: RequestListener = (request, response) => {
    if (isLocal(request.socket, podAddresses)) return answer(request, response);
    response.writeHead(403, { connection: "close", "content-type": "text/plain" }).end(REFUSAL);
  };
  const listeners = new Map<string, Promise<Listener | undefined>>();
  listeners.set(LOOPBACK, Promise.resolve(await listen(guarded, LOOPBACK, port, logger)));
  const listenBeside = (podAddress: string): void => {
    const own = ownAddressBeside(podAddress);
    if (!own || listeners.has(own)) return;
    const opening = listen(guarded, own, port, logger).catch((error) => {
      logger.warn(messageOf(error), { reason: "NoMetricsPort" });
      // The next pod that starts brings another try.
      listeners.delete(own);
      return undefined;
    });
    listeners.set(own, opening);
  };
  const stopFollowing = podAddresses?.onNew(listenBeside);
  podAddresses?.all().forEach(listenBeside);
  return {
    async close() {
      stopFollowing?.();
      for (const listener of listeners.values()) await (await listener)?.close();
    },
  };
}

function discoveryRoute({ view, nodeName }: MetricsPortDeps): Route {
  return {
    methods: ["GET"],
    path: "/discovery",
    async handle({ request, query }) {
      // Prometheus is told to scrape the agent at the address by which it has just reached it.
      const { host } = request.headers;
      if (!host) throw new Failure("usage", "the request has no Host header");
      const { pods } = await view.snapshot();
      return { json: [...nodeTargets(host, nodeName, queryBoolean(query, "cadvisor")), ...podTargets(pods)] };
    },
  };
}

/** A program on this machine connects from the address that it dials, or from a loopback address. */
function isLocal({ remoteAddress, localAddress }: Socket, pods: PodAddresses | undefined): boolean {
  if (!remoteAddress) return false;
  return remoteAddress === localAddress || remoteAddress.startsWith("127.") || !!pods?.all().includes(remoteAddress);
}

/** Returns the machine's address in the subnet of a pod. It has none where a network plugin only routes to its pods. */
function ownAddressBeside(podAddress: string): string | undefined {
  const interfaces = Object.values(networkInterfaces()).flatMap((list) => list ?? []);
  const subnets = interfaces.flatMap(({ address, cidr }) => {
    const range = parseCidr(cidr ?? "");
    return range && inRange(range, podAddress) ? { address, size: range.last - range.first } : [];
  });
  return subnets.sort((a, b) => Number(a.size - b.size))[0]?.address;
}

async function listen(handler: RequestListener, address: string, port: number, logger: Logger): Promise<Listener> {
  const server = createServer(handler);
  const listener = listenerOf(server);
  try {
    await once(server.listen(port, address), "listening");
  } catch (error) {
    const causes: Record<string, string> = {
      EADDRINUSE: "it is in use. Choose another --metrics-port",
      EADDRNOTAVAIL: "this machine has no such address. Choose another --metrics-address",
      EACCES: "only root may open it. Choose a --metrics-port above 1023",
    };
    const cause = causes[codeOf(error) ?? ""] ?? messageOf(error);
    throw new Failure("failed", `metrics cannot be served on ${address} port ${port}: ${cause}.`);
  }
  server.on("error", (error) => logger.warn("The metrics port failed", { error: messageOf(error) }));
  logger.info(`Metrics are served on ${address} port ${port}`, { reason: "ServingMetrics" });
  return listener;
}
