import { MINUTE } from "../../core/lib/clock";
import type { KeyPair } from "../../core/lib/pem";
import { type CertificateRequest, issueCertificate } from "../../core/lib/x509";

const DAY = 24 * 60 * MINUTE;

/** A certificate authority that lasts a day. */
export class TestAuthority {
  readonly cert: string;
  readonly key: string;

  constructor(readonly commonName = "test-ca") {
    ({ cert: this.cert, key: this.key } = issueCertificate({ commonName, usages: ["authority"], ...today() }));
  }

  /** A client's certificate, unless `more` has other usages. */
  issue(commonName: string, organizations: string[] = [], more: Partial<CertificateRequest> = {}): KeyPair {
    return issueCertificate({ commonName, organizations, usages: ["client"], issuer: this, ...today(), ...more });
  }
}

function today(): { notBefore: number; notAfter: number } {
  return { notBefore: Date.now() - MINUTE, notAfter: Date.now() + DAY };
}
