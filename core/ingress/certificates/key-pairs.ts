import { X509Certificate } from "node:crypto";
import { messageOf } from "../../lib/errors";
import { type KeyPair, keyPairOf } from "../../lib/pem";
import type { Secret } from "../../model/manifest";
import { fullName } from "../../model/pod";

/** A Leaf is a certificate with its chain and key, and what the front door needs to know of it. */
export interface Leaf extends KeyPair {
  /** The proxy serves the certificate for these names. Like the proxy, they count the common name. */
  names: string[];
  notBefore: number;
  notAfter: number;
  fingerprint: string;
}

export interface Problem {
  problem: string;
}

const secrets = new WeakMap<Secret, Leaf | Problem>();

/** leafOf throws if the certificate does not parse. */
export function leafOf({ cert, key }: KeyPair): Leaf {
  const parsed = new X509Certificate(cert);
  const alternatives = (parsed.subjectAltName ?? "").matchAll(/(?:^|, )(?:DNS|IP Address):([^,]+)/g);
  const names = [...alternatives, ...(parsed.subject ?? "").matchAll(/^CN=(.+)$/gm)].flatMap(([, name = ""]) =>
    // The proxy splits a name at its commas, and ignores its final dots.
    name.split(/\\?,|\\u002c/).map((part) => part.toLowerCase().replace(/\.+$/, "")),
  );
  return {
    cert,
    key,
    names: [...new Set(names)],
    notBefore: Date.parse(parsed.validFrom),
    notAfter: Date.parse(parsed.validTo),
    fingerprint: parsed.fingerprint256,
  };
}

/** leafIn returns a TLS Secret's certificate, once it has checked that the key belongs to it. */
export function leafIn(secret: Secret): Leaf | Problem {
  return secrets.getOrInsertComputed(secret, () => {
    const part = (name: string) => ({ name, text: Buffer.from(secret.data?.[name] ?? "", "base64").toString() });
    try {
      return leafOf(keyPairOf(part("tls.crt"), part("tls.key")));
    } catch (error) {
      return { problem: `Secret ${fullName(secret.metadata)}: ${messageOf(error)}` };
    }
  });
}

/** lifeLeft returns the share of a certificate's lifetime that is left. It is negative once that has expired. */
export function lifeLeft({ notBefore, notAfter }: Leaf, now: number): number {
  return (notAfter - now) / (notAfter - notBefore);
}
