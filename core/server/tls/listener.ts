import { once } from "node:events";
import { createServer, type Server } from "node:https";
import { isIPv6 } from "node:net";
import { SECOND, sleep } from "../../lib/clock";
import { codeOf, Failure, messageOf } from "../../lib/errors";
import type { Loops } from "../../lib/loops";
import { certificatesIn, type KeyPair, readCredentialFile, renewable } from "../../lib/pem";
import type { IssuedCertificate, KubeClient } from "../../model/cluster";
import { type KubeletDeps, kubeletRoutes, kubeletUpgrades } from "../kubelet-routes";
import { type Listener, listenerOf } from "../listener";
import { refuseUpgrade } from "../raw-response";
import { routeRequests } from "../router";
import { MAX_HEADER_BYTES } from "../wire";
import { createAuthorizer } from "./auth";
import { servingCertificate } from "./certificate";
import { withOwnUid } from "./mirror-uid";
import { clusterReviews } from "./reviews";

/** `ServingOptions` holds the flags of the TLS port. */
export interface ServingOptions {
  address: string;
  port: number;
  certFile?: string;
  keyFile?: string;
  clientCAFile?: string;
}

export interface PortOptions extends ServingOptions {
  /** `clusterCA` is the cluster's authority in PEM. It stands in for `clientCAFile`. */
  clusterCA?: string;
  stateDir: string;
  nodeName: string;
  nodeIP: string;
  /** `client` is absent on a node with no cluster. */
  client?: Pick<KubeClient, "request">;
  /** Once the cluster has issued a certificate, it is served in place of the given or self-signed one. */
  issued?: IssuedCertificate;
}

type Certificates = KeyPair & { ca?: string };

const RENEWAL_CHECK_MS = 30 * SECOND;
const GREETING_TIMEOUT_MS = 10 * SECOND;
const REFUSAL_HEADERS = {
  connection: "close",
  "content-type": "text/plain; charset=utf-8",
  "x-content-type-options": "nosniff",
};

/** Serves the kubelet's routes over TLS, to callers who are known and allowed. */
export async function serveOnPort(options: PortOptions, deps: KubeletDeps, loops: Loops): Promise<Listener> {
  const { client, nodeName, issued } = options;
  const { clock, logger } = deps;
  const authorities = clientAuthorities(options);
  if (!authorities && !client)
    throw new Failure("usage", "with no cluster, --port needs --client-ca-file", { flags: ["--port"] });
  if (!authorities) {
    const advice = "kubectl logs and exec need --client-ca-file, as the kubeconfig names no certificate authority";
    logger.warn(`Only tokens are accepted on port ${options.port}: ${advice}`, { reason: "NoClientCA" });
  }
  const keyPair = servingCertificate(options, clock);
  const certificates = (): Certificates => ({ ...(issued?.current() ?? keyPair()), ca: authorities?.() });
  const first = certificates();
  const server = createServer({
    ...first,
    minVersion: "TLSv1.2",
    // Certificates are asked for only with an authority to check them against, or TLS would trust the system's.
    requestCert: authorities !== undefined,
    // The authorizer refuses callers, not TLS, since one with no certificate may have a token.
    rejectUnauthorized: false,
    handshakeTimeout: GREETING_TIMEOUT_MS,
    headersTimeout: GREETING_TIMEOUT_MS,
    maxHeaderSize: MAX_HEADER_BYTES,
  });

  const guard = createAuthorizer(client && clusterReviews(client, nodeName, clock), deps);
  const [route, upgrade] = [routeRequests(kubeletRoutes(deps), logger), kubeletUpgrades(deps)];
  server.on("request", async (request, response) => {
    const refusal = await guard(request, "plain");
    // The router would never hear that this caller has left, and would follow a log for nobody.
    if (request.socket.destroyed) return;
    if (refusal) response.writeHead(refusal.status, REFUSAL_HEADERS).end(`${refusal.message}\n`);
    else route(request, response);
  });
  server.on("upgrade", async (request, socket, head) => {
    socket.on("error", () => socket.destroy());
    const refusal = await guard(request, "upgrade");
    if (refusal) return refuseUpgrade(socket, refusal.status, refusal.message);
    if (client) request.url = await withOwnUid(request.url ?? "", client);
    if (!socket.destroyed) await upgrade(request, socket, head);
  });
  const listener = listenerOf(server);

  await listen(server, options);
  server.on("error", (error) => logger.warn("The TLS port failed", { error: messageOf(error) }));
  const closing = new AbortController();
  const renew = renewerOf(server, first, certificates, deps);
  issued?.changes.listen(renew, closing.signal);
  loops.keep("renews the certificates", closing.signal, async () => {
    while (!closing.signal.aborted) {
      renew();
      await sleep(clock, RENEWAL_CHECK_MS, closing.signal);
    }
  });

  let closed: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    closing.abort();
    await listener.close();
  };
  return { close: () => (closed ??= close()) };
}

function clientAuthorities({ clientCAFile, clusterCA }: PortOptions): (() => string) | undefined {
  if (clientCAFile) return renewable(() => [readCredentialFile("--client-ca-file", clientCAFile)], certificatesIn);
  return clusterCA ? () => clusterCA : undefined;
}

async function listen(server: Server, { address, port, nodeIP }: PortOptions): Promise<void> {
  // For the kubelet too, 0.0.0.0 takes in IPv6.
  const host = address === "0.0.0.0" && isIPv6(nodeIP) ? "::" : address;
  try {
    await once(server.listen(port, host), "listening");
  } catch (error) {
    const reasons: Record<string, string> = {
      EADDRINUSE: "it is in use, perhaps by a kubelet or another agent. Stop that, or choose another --port.",
      EACCES: "permission denied. Choose a --port above 1023.",
      EADDRNOTAVAIL: "this machine does not have that --address",
    };
    throw new Failure(
      "failed",
      `cannot listen on ${host} port ${port}: ${reasons[codeOf(error) ?? ""] ?? messageOf(error)}`,
    );
  }
}

/** Returns a function that gives the server the latest certificates, if they have changed. */
function renewerOf(server: Server, first: Certificates, read: () => Certificates, { logger }: KubeletDeps): () => void {
  let inUse = first;
  return () => {
    try {
      const latest = read();
      if (latest.cert === inUse.cert && latest.ca === inUse.ca) return;
      server.setSecureContext({ ...latest, minVersion: "TLSv1.2" });
      inUse = latest;
      logger.info("The TLS port uses renewed certificates", { reason: "CertificatesRenewed" });
    } catch (error) {
      logger.warn(`The TLS port keeps its old certificates: ${messageOf(error)}`, { reason: "RenewalFailed" });
    }
  };
}
