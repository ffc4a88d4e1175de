import { X509Certificate } from "node:crypto";
import { existsSync } from "node:fs";
import { backoffMs } from "../lib/backoff";
import { type Clock, MINUTE, SECOND, sleep, steadyNow, timestamp } from "../lib/clock";
import { Failure, isFailure, messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import type { KeyPair } from "../lib/pem";
import type { KubeClient } from "../model/cluster";
import { readStoredCertificate, storeCertificate, writeKubeconfig } from "./certificate-files";
import { createClient } from "./client";
import { type Cluster, openCluster } from "./connect";
import type { Credential } from "./credentials";
import { type Connection, readCurrentContext } from "./kubeconfig";
import { NodeSigningRequest } from "./signing-request";

export interface CertificateSources {
  /** The kubeconfig is written if it does not exist. */
  kubeconfig: string;
  /**
   * A node with no valid certificate uses this file. It is read for each try, as kubeadm deletes it and a user may put
   * it back.
   */
  bootstrapKubeconfig?: string;
  certDir: string;
}

export interface CertifiedCluster extends Cluster {
  /** Gets the node a certificate, and renews it in time, until the signal aborts. */
  keepCertified?(nodeName: string, logger: Logger, signal: AbortSignal): Promise<void>;
}

const BOOTSTRAP_FLAG = "--bootstrap-kubeconfig";
/** Certificates go by the wall clock, which may be set during a long wait. */
const CHECK_MS = MINUTE;
/** Renewals are at least this far apart, however short-lived a certificate is or however wrong the clock. */
const LEAST_RENEWAL_GAP_MS = MINUTE;
const FIRST_RETRY_MS = SECOND;
const LONGEST_RETRY_MS = 30 * SECOND;
/** The wait after a refusal is long, because each try leaves another request for an administrator to look at. */
const REFUSED_RETRY_MS = 5 * MINUTE;
/** The first calls wait this long for a certificate before they fail. An approval usually takes less. */
const APPROVAL_PATIENCE_MS = 10 * SECOND;

/** This is `openCluster` for a node that gets its certificate from the cluster. It contacts nothing either. */
export async function openCertifiedCluster(sources: CertificateSources, clock: Clock): Promise<CertifiedCluster> {
  const { kubeconfig, bootstrapKubeconfig, certDir } = sources;
  const canBootstrap = bootstrapKubeconfig !== undefined && existsSync(bootstrapKubeconfig);
  if (bootstrapKubeconfig && !existsSync(kubeconfig)) {
    if (!canBootstrap) {
      const advice = "`kubeadm init` and `kubeadm join` write them";
      throw new Failure("usage", `neither ${kubeconfig} nor ${bootstrapKubeconfig} exists. ${advice}.`);
    }
    const { connection, readUser } = readCurrentContext(bootstrapKubeconfig, BOOTSTRAP_FLAG);
    readUser();
    // A stored certificate is ignored here, because it may be from a cluster that the node has left.
    return new NodeCertificate(sources, connection, clock, { writesKubeconfig: true });
  }
  const { connection, readUser } = readCurrentContext(kubeconfig);
  const stored = readStoredCertificate(certDir);
  try {
    const user = readUser();
    // Whoever gave the node a token or a plugin renews those.
    if (user.type === "exec" || !user.credential().keyPair) return await openCluster(kubeconfig, clock);
    return new NodeCertificate(sources, connection, clock, { stored, given: () => user.credential().keyPair });
  } catch (error) {
    if (!isFailure(error, "usage") || !canBootstrap) throw error;
    return new NodeCertificate(sources, connection, clock, { stored });
  }
}

interface Beginning {
  stored?: KeyPair;
  /** Returns the kubeconfig's own key pair. */
  given?(): KeyPair | undefined;
  writesKubeconfig?: boolean;
}

class NodeCertificate implements CertifiedCluster {
  readonly client: KubeClient;
  readonly certificateAuthority: string | undefined;
  /** As on the kubelet, a certificate is renewed at 70 to 90% of its life, so that nodes do not all ask at once. */
  readonly #renewalShare = 0.7 + 0.2 * Math.random();
  readonly #firstOutcome = new AbortController();
  #own: KeyPair | undefined;
  #lastIssuedAt = Number.NEGATIVE_INFINITY;
  #request: NodeSigningRequest | undefined;
  #problem: string | undefined;
  #kubeconfigIsDue: boolean;

  constructor(
    private readonly sources: CertificateSources,
    private readonly connection: Connection,
    private readonly clock: Clock,
    private readonly beginning: Beginning,
  ) {
    this.#own = beginning.stored;
    this.#kubeconfigIsDue = beginning.writesKubeconfig ?? false;
    this.client = createClient(connection, { current: () => this.#credential() }, clock);
    this.certificateAuthority = connection.authority?.();
  }

  async keepCertified(nodeName: string, logger: Logger, signal: AbortSignal): Promise<void> {
    for (let failures = 0; !signal.aborted; ) {
      let waitMs = CHECK_MS;
      let complaint = "Cannot get a client certificate yet";
      try {
        if (this.#isDue()) await this.#renew(nodeName, logger, signal);
        complaint = "Cannot store the client certificate or its kubeconfig, so a restart may need a new one";
        this.#save();
        [failures, this.#problem] = [0, undefined];
      } catch (error) {
        if (signal.aborted) return;
        if (this.#problem !== messageOf(error))
          logger.warn(`${complaint}: ${messageOf(error)}`, { reason: "CertificateFailed" });
        this.#problem = messageOf(error);
        this.#firstOutcome.abort();
        const isRefused = this.#request?.isDecided;
        if (isRefused) this.#request = undefined;
        waitMs = isRefused ? REFUSED_RETRY_MS : backoffMs(++failures, FIRST_RETRY_MS, LONGEST_RETRY_MS);
      }
      await sleep(this.clock, waitMs, signal);
    }
  }

  /** Returns the certificate that was issued last, so that a user can always replace it through the kubeconfig. */
  #current(): KeyPair | undefined {
    const [own, given] = [this.#own, this.beginning.given?.()];
    if (!own || !given || own.cert === given.cert) return own ?? given;
    const [ours, theirs] = [new X509Certificate(own.cert), new X509Certificate(given.cert)];
    const isSameUser = ours.toLegacyObject().subject.CN === theirs.toLegacyObject().subject.CN;
    return isSameUser && ours.validFromDate >= theirs.validFromDate ? own : given;
  }

  async #credential(): Promise<Credential> {
    if (!this.#current()) await sleep(this.clock, APPROVAL_PATIENCE_MS, this.#firstOutcome.signal);
    const keyPair = this.#current();
    if (keyPair) return { keyPair };
    const waiting = `it waits for \`kubectl certificate approve ${this.#request?.name}\``;
    throw new Failure("failed", `the node has no client certificate yet: ${this.#problem ?? waiting}`);
  }

  #isDue(): boolean {
    const current = this.#current();
    if (!current) return true;
    const { from, to } = validityOf(current);
    const isAged = this.clock.now() >= from + (to - from) * this.#renewalShare;
    return isAged && steadyNow(this.clock) - this.#lastIssuedAt >= LEAST_RENEWAL_GAP_MS;
  }

  async #renew(nodeName: string, logger: Logger, signal: AbortSignal): Promise<void> {
    const requester = await this.#requester();
    if (!this.#request) {
      this.#request = new NodeSigningRequest(nodeName);
      this.#problem = undefined;
      logger.info(`Asking for a client certificate as ${this.#request.name}`, { reason: "CertificateRequested" });
    }
    this.#own = await this.#request.signed(requester, signal);
    this.#request = undefined;
    this.#lastIssuedAt = steadyNow(this.clock);
    this.#firstOutcome.abort();
    logger.info(`Got a client certificate until ${timestamp(validityOf(this.#own).to)}`, {
      reason: "CertificateIssued",
    });
  }

  async #requester(): Promise<KubeClient> {
    const current = this.#current();
    if (current && this.clock.now() < validityOf(current).to) return this.client;
    const { bootstrapKubeconfig } = this.sources;
    if (bootstrapKubeconfig && existsSync(bootstrapKubeconfig))
      return (await openCluster(bootstrapKubeconfig, this.clock, BOOTSTRAP_FLAG)).client;
    const cause = current ? "the last one has expired" : "there is nothing to ask with";
    const advice = bootstrapKubeconfig
      ? `Put a kubeconfig with a bootstrap token at ${bootstrapKubeconfig}`
      : `Start the agent with a new kubeconfig, or with ${BOOTSTRAP_FLAG}`;
    throw new Failure("failed", `${cause}. ${advice}.`);
  }

  /**
   * Stores the current certificate, even the kubeconfig's own: `kubeadm init` takes that as the sign that the node
   * renews it.
   */
  #save(): void {
    const { kubeconfig, certDir } = this.sources;
    const current = this.#current();
    if (current && current.cert !== readStoredCertificate(certDir)?.cert) storeCertificate(certDir, current);
    if (this.#kubeconfigIsDue) writeKubeconfig(kubeconfig, this.connection, certDir);
    this.#kubeconfigIsDue = false;
  }
}

function validityOf({ cert }: KeyPair): { from: number; to: number } {
  const { validFromDate, validToDate } = new X509Certificate(cert);
  return { from: validFromDate.getTime(), to: validToDate.getTime() };
}
