import { MINUTE } from "../../lib/clock";
import type { KeyPair } from "../../lib/pem";
import { issueCertificate } from "../../lib/x509";
import { type Leaf, leafOf, lifeLeft } from "./key-pairs";

const DAY = 24 * 60 * MINUTE;
/** Apple's systems accept no longer lifetime, even from an authority that the user has added. */
const LIFETIME_MS = 825 * DAY;

/** A Signer makes the default certificate and those of `ca` and `selfSigned` issuers, and keeps them while they last. */
export class Signer {
  readonly #leaves: Map<string, Leaf>;

  constructor(stored: Record<string, KeyPair> = {}) {
    this.#leaves = new Map(Object.entries(stored).map(([key, pair]) => [key, leafOf(pair)]));
  }

  /** The default certificate has no `name`, so that Traefik takes no host to be covered by it. */
  find(name: string | undefined, authority?: Leaf): Leaf | undefined {
    return this.#leaves.get(keyOf(name, authority));
  }

  /** sign returns the certificate that it made before, until half of that one's life is over. */
  sign(name: string | undefined, authority: Leaf | undefined, now: number): Leaf {
    const kept = this.find(name, authority);
    if (kept && kept.notBefore <= now && lifeLeft(kept, now) > 1 / 2) return kept;
    const { cert, key } = issueCertificate({
      commonName: name && name.length <= 64 ? name : "podwright front door",
      usages: ["server"],
      hosts: name ? [name] : [],
      notBefore: now - DAY,
      notAfter: now - DAY + LIFETIME_MS,
      issuer: authority,
    });
    const leaf = leafOf({ cert: `${cert.trim()}\n${authority?.cert ?? ""}`, key });
    this.#leaves.set(keyOf(name, authority), leaf);
    return leaf;
  }

  /** keepOnly forgets all other certificates, and returns what is to be stored. */
  keepOnly(used: Leaf[]): Record<string, KeyPair> {
    for (const [key, leaf] of this.#leaves) if (!used.includes(leaf)) this.#leaves.delete(key);
    return Object.fromEntries([...this.#leaves].map(([name, { cert, key }]) => [name, { cert, key }]));
  }
}

function keyOf(name: string | undefined, authority: Leaf | undefined): string {
  return `${name ?? ""} ${authority?.fingerprint ?? ""}`;
}
