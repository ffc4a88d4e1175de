import { X509Certificate } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Clock, MINUTE } from "../../lib/clock";
import { Failure, isFailure, messageOf } from "../../lib/errors";
import { coversHosts, type KeyPair, keyPairOf, readCredentialFile, renewable } from "../../lib/pem";
import { issueCertificate } from "../../lib/x509";

export interface CertificateOptions {
  certFile?: string;
  keyFile?: string;
  stateDir: string;
  nodeName: string;
  nodeIP: string;
}

const DAY = 24 * 60 * MINUTE;
const LIFETIME_MS = 365 * DAY;
const RENEW_BEFORE_MS = 30 * DAY;

/** Gives the certificate to serve with now: the given one as it is on disk, or else a self-signed one. */
export function servingCertificate(options: CertificateOptions, clock: Clock): () => KeyPair {
  const { certFile, keyFile } = options;
  if (!certFile || !keyFile) return () => selfSigned(options, clock.now());
  return renewable(
    () => [readCredentialFile("--tls-cert-file", certFile), readCredentialFile("--tls-private-key-file", keyFile)],
    keyPairOf,
  );
}

/** The self-signed certificate is stored, so that a caller who trusts it still does after a restart. */
function selfSigned({ stateDir, nodeName, nodeIP }: CertificateOptions, now: number): KeyPair {
  const folder = join(stateDir, "tls");
  const [certFile, keyFile] = [join(folder, "serving.crt"), join(folder, "serving.key")];
  try {
    const kept = keyPairOf(readCredentialFile(certFile, certFile), readCredentialFile(keyFile, keyFile));
    const certificate = new X509Certificate(kept.cert);
    const current = Date.parse(certificate.validFrom) <= now && now < Date.parse(certificate.validTo) - RENEW_BEFORE_MS;
    if (current && coversHosts(kept, [nodeName, nodeIP])) return kept;
  } catch (error) {
    if (!isFailure(error, "usage")) throw error;
  }
  const issued = issueCertificate({
    commonName: nodeName.slice(0, 64),
    usages: ["server"],
    hosts: [...new Set([nodeName, nodeIP, "localhost", "127.0.0.1"])],
    notBefore: now - DAY,
    notAfter: now + LIFETIME_MS,
  });
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    writeFileSync(keyFile, issued.key, { mode: 0o600 });
    writeFileSync(certFile, issued.cert);
  } catch (error) {
    throw new Failure("failed", `cannot keep a serving certificate in ${folder}: ${messageOf(error)}`);
  }
  return issued;
}
