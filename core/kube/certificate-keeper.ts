import { X509Certificate } from "node:crypto";
import { backoffMs } from "../lib/backoff";
import { type Clock, MINUTE, SECOND, sleep, steadyNow, timestamp } from "../lib/clock";
import { messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { Notifier } from "../lib/notifier";
import { coversHosts, type KeyPair } from "../lib/pem";
import type { KubeClient } from "../model/cluster";
import type { Role } from "./certificate-files";
import { NodeSigningRequest } from "./signing-request";

/** Certificates go by the wall clock, which may be set during a long wait. */
const CHECK_MS = MINUTE;
/** Renewals are at least this far apart, however short-lived a certificate is or however wrong the clock. */
const LEAST_RENEWAL_GAP_MS = MINUTE;
const FIRST_RETRY_MS = SECOND;
const LONGEST_RETRY_MS = 30 * SECOND;
/** The wait after a refusal is long, because each try leaves another request for an administrator to look at. */
const REFUSED_RETRY_MS = 5 * MINUTE;
const NAMES: Record<Role, string> = { client: "client certificate", server: "serving certificate" };

/** A CertificateHolder uses and stores one of the node's certificates. */
export interface CertificateHolder {
  role: Role;
  current(): KeyPair | undefined;
  /** Returns the names and addresses that the certificate must be for. */
  hosts?(): string[];
  /** Returns the client to ask with. */
  requester(): KubeClient | Promise<KubeClient>;
  /** Takes a new certificate into use. */
  use(issued: KeyPair): void;
  /** Stores the current certificate. It is called at every check, so a write that fails is tried again. */
  save(): void;
}

/** A CertificateKeeper gets a certificate from the cluster for its holder, and renews it in time. */
export class CertificateKeeper {
  /** `failures` fires each time that a certificate cannot be got or stored. */
  readonly failures = new Notifier();
  /** As on the kubelet, a certificate is renewed at 70 to 90% of its life, so that nodes do not all ask at once. */
  readonly #renewalShare = 0.7 + 0.2 * Math.random();
  #lastIssuedAt = Number.NEGATIVE_INFINITY;
  #request: NodeSigningRequest | undefined;
  #problem: string | undefined;

  constructor(
    private readonly holder: CertificateHolder,
    private readonly clock: Clock,
  ) {}

  /** Says why the certificate is not yet issued, renewed or stored, if it should be. */
  get obstacle(): string | undefined {
    return this.#problem ?? (this.#request && `it waits for \`kubectl certificate approve ${this.#request.name}\``);
  }

  /** Runs until the signal aborts. */
  async run(nodeName: string, logger: Logger, signal: AbortSignal): Promise<void> {
    const name = NAMES[this.holder.role];
    for (let failures = 0; !signal.aborted; ) {
      let waitMs = CHECK_MS;
      let complaint = `Cannot get a ${name} yet`;
      try {
        if (this.#isDue()) await this.#renew(nodeName, logger, signal);
        else this.#request = undefined;
        complaint = `Cannot store the ${name}, so a restart may need a new one`;
        this.holder.save();
        [failures, this.#problem] = [0, undefined];
      } catch (error) {
        if (signal.aborted) return;
        if (this.#problem !== messageOf(error))
          logger.warn(`${complaint}: ${messageOf(error)}`, { reason: "CertificateFailed" });
        this.#problem = messageOf(error);
        this.failures.notify();
        const isRefused = this.#request?.isDecided;
        if (isRefused) this.#request = undefined;
        waitMs = isRefused ? REFUSED_RETRY_MS : backoffMs(++failures, FIRST_RETRY_MS, LONGEST_RETRY_MS);
      }
      await sleep(this.clock, waitMs, signal);
    }
  }

  #isDue(): boolean {
    const current = this.holder.current();
    if (!current) return true;
    const { from, to } = validityOf(current);
    const isAged = this.clock.now() >= from + (to - from) * this.#renewalShare;
    const isOutdated = isAged || !coversHosts(current, this.holder.hosts?.() ?? []);
    return isOutdated && steadyNow(this.clock) - this.#lastIssuedAt >= LEAST_RENEWAL_GAP_MS;
  }

  async #renew(nodeName: string, logger: Logger, signal: AbortSignal): Promise<void> {
    const { holder } = this;
    const name = NAMES[holder.role];
    const requester = await holder.requester();
    if (!this.#request) {
      this.#request = new NodeSigningRequest(nodeName, holder.role, holder.hosts?.());
      this.#problem = undefined;
      logger.info(`Asking for a ${name} as ${this.#request.name}`, { reason: "CertificateRequested" });
    }
    const issued = await this.#request.signed(requester, signal, () => {
      this.#problem = undefined;
    });
    this.#request = undefined;
    this.#lastIssuedAt = steadyNow(this.clock);
    holder.use(issued);
    logger.info(`Got a ${name} until ${timestamp(validityOf(issued).to)}`, { reason: "CertificateIssued" });
  }
}

export function validityOf({ cert }: KeyPair): { from: number; to: number } {
  const { validFromDate, validToDate } = new X509Certificate(cert);
  return { from: validFromDate.getTime(), to: validToDate.getTime() };
}
