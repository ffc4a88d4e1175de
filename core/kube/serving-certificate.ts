import type { Clock } from "../lib/clock";
import { Notifier } from "../lib/notifier";
import type { KeyPair } from "../lib/pem";
import type { IssuedCertificate, KubeClient } from "../model/cluster";
import { readStoredCertificate, storeCertificate } from "./certificate-files";
import { type CertificateHolder, CertificateKeeper } from "./certificate-keeper";

export interface ServingCertificateOptions {
  certDir: string;
  client: KubeClient;
  /** Returns the Node's names and addresses. */
  hosts(): string[];
  clock: Clock;
}

/** ServingCertificate is the certificate that the cluster signs for the node's TLS port. */
export class ServingCertificate implements CertificateHolder, IssuedCertificate {
  readonly role = "server";
  readonly changes = new Notifier();
  readonly keeper: CertificateKeeper;
  #current: KeyPair | undefined;

  constructor(private readonly options: ServingCertificateOptions) {
    this.#current = readStoredCertificate(options.certDir, this.role);
    this.keeper = new CertificateKeeper(this, options.clock);
  }

  current(): KeyPair | undefined {
    return this.#current;
  }

  hosts(): string[] {
    return this.options.hosts();
  }

  requester(): KubeClient {
    return this.options.client;
  }

  use(issued: KeyPair): void {
    this.#current = issued;
    this.changes.notify();
  }

  save(): void {
    if (this.#current) storeCertificate(this.options.certDir, this.role, this.#current);
  }
}
