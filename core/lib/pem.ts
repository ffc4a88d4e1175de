import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { isIP } from "node:net";
import { codeOf, Failure, flagError } from "./errors";

const MAX_FILE_BYTES = 4 * 1024 * 1024;
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;
const REASONS: Record<string, string> = { ENOENT: "it does not exist", EACCES: "permission denied" };

/** Named is text that may be secret, with the flag or field that it came from. Messages show only the `name`. */
export interface Named {
  name: string;
  text: string;
}

export interface KeyPair {
  cert: string;
  key: string;
}

/** Reads a certificate, key or token. `name` is the flag or field that gave the path. */
export function readCredentialFile(name: string, path: string): Named {
  let reason: string;
  try {
    const stats = statSync(path);
    if (stats.isFile() && stats.size <= MAX_FILE_BYTES) return { name, text: readFileSync(path, "utf8") };
    reason = stats.isFile() ? "it is larger than 4 MiB" : "it is not a file";
  } catch (error) {
    reason = REASONS[codeOf(error) ?? ""] ?? codeOf(error) ?? "it is not a valid path";
  }
  const looksPasted = path.length > 255 || /\n|-----|^(.*\/)?(LS0t|eyJ)/.test(path);
  if (looksPasted) throw flagError(name, "takes a file's path, not its content");
  throw new Failure("usage", `${name}: cannot read ${path}: ${reason}`, { flags: [name] });
}

/** Returns only the certificates in a text, since a key may share their file. */
export function certificatesIn({ name, text }: Named): string {
  const blocks = text.match(CERTIFICATE) ?? [];
  if (blocks.length === 0) throw flagError(name, "holds no PEM certificate");
  for (const block of blocks) parsed(() => new X509Certificate(block), name, "holds a damaged certificate");
  return `${blocks.join("\n")}\n`;
}

export function keyPairOf(certificate: Named, key: Named): KeyPair {
  const cert = certificatesIn(certificate);
  const privateKey = parsed(() => createPrivateKey(key.text), key.name, "holds no unencrypted PEM private key");
  if (!new X509Certificate(cert).checkPrivateKey(privateKey)) {
    throw flagError(key.name, "is not the key of the certificate that goes with it");
  }
  return { cert, key: privateKey.export({ type: "pkcs8", format: "pem" }).toString() };
}

/** Tells whether a certificate is for all of these DNS names and IP addresses. */
export function coversHosts({ cert }: KeyPair, hosts: string[]): boolean {
  const certificate = new X509Certificate(cert);
  return hosts.every((host) => (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host)));
}

function parsed<T>(parse: () => T, name: string, complaint: string): T {
  try {
    return parse();
  } catch {
    throw flagError(name, complaint);
  }
}

/**
 * Follows files that are renewed in place. The first reading throws; later, a file that is missing or half replaced
 * leaves the last good value in use. The value is the same object until the files change.
 */
export function renewable<const Sources extends Named[], T>(
  read: () => Sources,
  parse: (...sources: Sources) => T,
): () => T {
  let seen = read();
  let value = parse(...seen);
  return () => {
    try {
      const sources = read();
      if (sources.every(({ text }, index) => text === seen[index]?.text)) return value;
      seen = sources;
      value = parse(...sources);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
    }
    return value;
  };
}
