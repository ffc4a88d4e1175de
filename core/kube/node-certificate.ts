import { X509Certificate } from "node:crypto";
import { existsSync } from "node:fs";
import { type Clock, SECOND, sleep } from "../lib/clock";
import { Failure, isFailure } from "../lib/errors";
import type { KeyPair } from "../lib/pem";
import type { KubeClient } from "../model/cluster";
import { readStoredCertificate, storeCertificate, writeKubeconfig } from "./certificate-files";
import { type CertificateHolder, CertificateKeeper, validityOf } from "./certificate-keeper";
import { createClient } from "./client";
import { type Cluster, openCluster } from "./connect";
import type { Credential } from "./credentials";
import { type Connection, readCurrentContext } from "./kubeconfig";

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
  /** It is absent if someone else renews the node's credential. */
  keeper?: CertificateKeeper;
}

const BOOTSTRAP_FLAG = "--bootstrap-kubeconfig";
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
  const stored = readStoredCertificate(certDir, "client");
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

class NodeCertificate implements CertifiedCluster, CertificateHolder {
  readonly client: KubeClient;
  readonly certificateAuthority: string | undefined;
  readonly role = "client";
  readonly keeper: CertificateKeeper;
  readonly #firstOutcome = new AbortController();
  #own: KeyPair | undefined;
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
    this.keeper = new CertificateKeeper(this, clock);
    this.keeper.failures.listen(() => this.#firstOutcome.abort());
  }

  /** Returns the certificate that was issued last, so that a user can always replace it through the kubeconfig. */
  current(): KeyPair | undefined {
    const [own, given] = [this.#own, this.beginning.given?.()];
    if (!own || !given || own.cert === given.cert) return own ?? given;
    const [ours, theirs] = [new X509Certificate(own.cert), new X509Certificate(given.cert)];
    const isSameUser = ours.toLegacyObject().subject.CN === theirs.toLegacyObject().subject.CN;
    return isSameUser && ours.validFromDate >= theirs.validFromDate ? own : given;
  }

  async #credential(): Promise<Credential> {
    if (!this.current()) await sleep(this.clock, APPROVAL_PATIENCE_MS, this.#firstOutcome.signal);
    const keyPair = this.current();
    if (keyPair) return { keyPair };
    throw new Failure("failed", `the node has no client certificate yet: ${this.keeper.obstacle}`);
  }

  use(issued: KeyPair): void {
    this.#own = issued;
    this.#firstOutcome.abort();
  }

  async requester(): Promise<KubeClient> {
    const current = this.current();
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
  save(): void {
    const { kubeconfig, certDir } = this.sources;
    const current = this.current();
    if (current) storeCertificate(certDir, this.role, current);
    if (this.#kubeconfigIsDue) writeKubeconfig(kubeconfig, this.connection, certDir);
    this.#kubeconfigIsDue = false;
  }
}
