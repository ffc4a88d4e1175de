import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { codeOf, Failure, messageOf } from "../lib/errors";
import type { Exchange, ExchangeEnd } from "../lib/exchange";
import type { HandlerTarget } from "../model/probe";
import type { DialRequest } from "../model/runtime";
import { type HandlerDeps, NoResponse } from "./handler";

export type DialTarget = Omit<DialRequest, "signal">;
type Address = Pick<DialTarget, "host" | "port">;

export function dialTargetOf({ sandbox, asKubelet }: HandlerTarget, { host, port }: Address): DialTarget {
  return { sandbox, host, port, ...(asKubelet && { asKubelet }) };
}

/**
 * These error codes are the peer's fault, and get the kubelet's words. Others, such as EMFILE, are the agent's own
 * trouble.
 */
const PEER_FAULTS: Record<string, string> = {
  ECONNREFUSED: "connection refused",
  ECONNRESET: "connection reset by peer",
  EHOSTUNREACH: "no route to host",
  ENETUNREACH: "network is unreachable",
  ETIMEDOUT: "connection timed out",
};

export function hostAndPort({ host, port }: Address): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

async function dialling<T>(
  endpoint: DialTarget,
  signal: AbortSignal,
  dial: (request: DialRequest) => Promise<T>,
): Promise<T> {
  const request = { ...endpoint, host: await resolveHost(endpoint.host), signal };
  signal.throwIfAborted();
  try {
    return await dial(request);
  } catch (error) {
    throw peerFault(error, `dial tcp ${hostAndPort(request)}: connect: `) ?? error;
  }
}

/** Connects and runs the exchange. If none is given, it only connects. */
export function exchangeWith(
  { runtime }: HandlerDeps,
  endpoint: DialTarget,
  signal: AbortSignal,
  exchange?: Exchange,
): Promise<ExchangeEnd> {
  return dialling(endpoint, signal, (request) => runtime.exchange(request, exchange));
}

/** Lends `use` a connection, and closes it however that ends. An abort ends it at once. */
export async function withConnection<T>(
  { runtime }: HandlerDeps,
  endpoint: DialTarget,
  signal: AbortSignal,
  use: (connection: Duplex) => Promise<T>,
): Promise<T> {
  const connection = await dialling(endpoint, signal, (request) => runtime.dial(request));
  const broken = Promise.withResolvers<never>();
  const onAbort = (): void => broken.reject(signal.reason);
  connection.on("error", (error) => broken.reject(asNoResponse(error)));
  signal.addEventListener("abort", onAbort);
  try {
    signal.throwIfAborted();
    return await Promise.race([use(connection), broken.promise]);
  } finally {
    signal.removeEventListener("abort", onAbort);
    connection.destroy();
  }
}

/**
 * Turns an error on an open connection into a `NoResponse`. A Failure stays as it is: it comes from the engine, not the
 * peer.
 */
export function asNoResponse(error: unknown): Error {
  if (error instanceof Failure || error instanceof NoResponse) return error;
  return peerFault(error) ?? new NoResponse(messageOf(error), { cause: error });
}

function peerFault(cause: unknown, prefix = ""): NoResponse | undefined {
  const errno = codeOf(cause) ?? "";
  const code = errno === "ECONNREFUSED" ? "connection-refused" : undefined;
  return PEER_FAULTS[errno] ? new NoResponse(prefix + PEER_FAULTS[errno], { cause, code }) : undefined;
}

/** A name is looked up on the node, as the kubelet does. */
async function resolveHost(host: string): Promise<string> {
  if (host === "") throw new Error("the pod has no IP address");
  if (isIP(host)) return host;
  const { lookup } = await import("node:dns/promises");
  try {
    return (await lookup(host, { order: "ipv4first" })).address;
  } catch {
    throw new NoResponse(`dial tcp: lookup ${host}: no such host`);
  }
}
