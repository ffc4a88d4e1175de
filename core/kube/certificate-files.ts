import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { stringify } from "yaml";
import { digest } from "../lib/digest";
import { isFailure } from "../lib/errors";
import { type KeyPair, keyPairOf, readCredentialFile } from "../lib/pem";
import { type Connection, clusterEntry } from "./kubeconfig";

/** A node is the API server's client, and the server of its own port. It has a certificate for each role. */
export type Role = "client" | "server";

/** The files are laid out as the kubelet's: kubeadm looks for the link, and a kubelet can take the node over. */
function currentLink(certDir: string, role: Role): string {
  return join(certDir, `kubelet-${role}-current.pem`);
}

/** Returns nothing if the certificate is missing or damaged. */
export function readStoredCertificate(certDir: string, role: Role): KeyPair | undefined {
  try {
    const file = readCredentialFile("--cert-dir", currentLink(certDir, role));
    return keyPairOf(file, file);
  } catch (error) {
    if (isFailure(error, "usage")) return undefined;
    throw error;
  }
}

/** Makes a certificate the current one, unless it already is. */
export function storeCertificate(certDir: string, role: Role, { cert, key }: KeyPair): void {
  if (cert === readStoredCertificate(certDir, role)?.cert) return;
  const path = join(certDir, `kubelet-${role}-${digest(cert).slice(0, 16)}.pem`);
  writePrivately(path, cert + key);
  const draft = `${currentLink(certDir, role)}~`;
  rmSync(draft, { force: true });
  symlinkSync(basename(path), draft);
  renameSync(draft, currentLink(certDir, role));
}

/** Writes a kubeconfig that follows the stored certificate. */
export function writeKubeconfig(path: string, connection: Connection, certDir: string): void {
  const current = currentLink(certDir, "client");
  const config = {
    apiVersion: "v1",
    kind: "Config",
    "current-context": "default",
    contexts: [{ name: "default", context: { cluster: "default", user: "default" } }],
    clusters: [{ name: "default", cluster: clusterEntry(connection) }],
    users: [{ name: "default", user: { "client-certificate": current, "client-key": current } }],
  };
  writePrivately(path, stringify(config, { lineWidth: 0 }));
}

/** Writes a file that only its owner can read. It appears whole or not at all, even after a power cut. */
function writePrivately(path: string, content: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(`${path}~`, content, { mode: 0o600, flush: true });
  renameSync(`${path}~`, path);
}
