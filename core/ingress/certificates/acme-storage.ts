import {
  closeSync,
  constants,
  fchownSync,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { ifPresent, quietly } from "../../lib/errors";
import { isObject } from "../../lib/json";
import { authorityOf } from "./issuers";
import { type Leaf, leafOf } from "./key-pairs";

const ARCHIVE = "archive";
const LARGEST_FILE = 64 * 1024 * 1024;

/** A StoredCertificate is one that an authority has issued to a resolver. */
export interface StoredCertificate extends Leaf {
  resolver: string;
}

/** AcmeFile is the content of a file in the format of Traefik's `acme.json`. */
export interface AcmeFile {
  /** These are Traefik's own records of its accounts, by resolver. */
  accounts: Map<string, unknown>;
  certificates: StoredCertificate[];
}

export interface FileOwner {
  uid: number;
  gid: number;
}

/**
 * AcmeStorage keeps the files in the proxy's claim. Traefik reads its file once and later overwrites it whole, so two
 * proxies with one file would lose each other's certificates. Each pod therefore has a file named after its UID, and
 * `archive.json` collects what all of them have got.
 */
export class AcmeStorage {
  readonly #files = new Map<string, { stamp: string; content: AcmeFile }>();

  constructor(private readonly folder: string) {}

  /** read returns what a pod holds. While Traefik is in the middle of a write, it returns what it read before. */
  read(podUid: string): AcmeFile {
    const stats = ifPresent(() => lstatSync(this.#pathOf(podUid)));
    if (!stats) return { accounts: new Map(), certificates: [] };
    const stamp = `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
    const known = this.#files.get(podUid);
    if (known?.stamp === stamp) return known.content;
    const content = quietly(() => parse(readOwnFile(this.#pathOf(podUid))));
    if (content) this.#files.set(podUid, { stamp, content });
    return content ?? known?.content ?? { accounts: new Map(), certificates: [] };
  }

  /** all returns the newest unexpired certificate that each authority has issued for a set of names, newest first. */
  all(now: number): AcmeFile {
    const files = [ARCHIVE, ...this.#podFiles()].map((name) => this.read(name));
    const newest = new Map<string, StoredCertificate>();
    for (const one of files.flatMap((file) => file.certificates).sort((a, b) => b.notAfter - a.notAfter))
      if (one.notAfter > now) newest.getOrInsert(`${authorityOf(one.resolver)} ${one.names.toSorted()}`, one);
    return { accounts: new Map(files.flatMap((file) => [...file.accounts])), certificates: [...newest.values()] };
  }

  /** collect brings the archive up to date, and then removes the files of pods that have gone. */
  collect(podUids: string[], now: number): void {
    const [all, archived] = [this.all(now), this.read(ARCHIVE)];
    const essence = ({ accounts, certificates }: AcmeFile) => [
      accounts,
      new Set(certificates.map((one) => one.fingerprint)),
    ];
    if (!Bun.deepEquals(essence(all), essence(archived))) this.write(ARCHIVE, all);
    for (const uid of this.#podFiles().filter((name) => !podUids.includes(name))) {
      rmSync(this.#pathOf(uid), { force: true });
      this.#files.delete(uid);
    }
  }

  /** write replaces a file in one step. It follows no link, since the proxy can write to the folder. */
  write(podUid: string, content: AcmeFile, owner?: FileOwner): void {
    const draft = `${this.#pathOf(podUid)}~`;
    rmSync(draft, { force: true });
    const descriptor = openSync(draft, "wx", 0o600);
    try {
      writeFileSync(descriptor, format(content), { flush: true });
      if (owner) fchownSync(descriptor, owner.uid, owner.gid);
    } finally {
      closeSync(descriptor);
    }
    renameSync(draft, this.#pathOf(podUid));
  }

  #podFiles(): string[] {
    const names = ifPresent(() => readdirSync(this.folder)) ?? [];
    return names.flatMap((name) => /^([\da-f-]+)\.json$/.exec(name)?.[1] ?? []);
  }

  #pathOf(name: string): string {
    return join(this.folder, `${name}.json`);
  }
}

function readOwnFile(path: string): string {
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = fstatSync(descriptor);
    return stats.isFile() && stats.size <= LARGEST_FILE ? readFileSync(descriptor, "utf8") : "";
  } finally {
    closeSync(descriptor);
  }
}

function parse(text: string): AcmeFile {
  const file: AcmeFile = { accounts: new Map(), certificates: [] };
  const decoded = (value: unknown): string => Buffer.from(String(value), "base64").toString();
  for (const [resolver, stored] of Object.entries<unknown>(JSON.parse(text))) {
    if (!isObject(stored)) continue;
    if (stored.Account) file.accounts.set(resolver, stored.Account);
    for (const one of Array.isArray(stored.Certificates) ? stored.Certificates.filter(isObject) : []) {
      const leaf = quietly(() => leafOf({ cert: decoded(one.certificate), key: decoded(one.key) }));
      if (leaf) file.certificates.push({ ...leaf, resolver });
    }
  }
  return file;
}

function format({ accounts, certificates }: AcmeFile): string {
  const byResolver = Map.groupBy(certificates, ({ resolver }) => resolver);
  const entries = [...new Set([...accounts.keys(), ...byResolver.keys()])].map((resolver) => {
    const Certificates = (byResolver.get(resolver) ?? []).map(({ names: [main, ...sans], cert, key }) => ({
      domain: { main, sans: sans.length > 0 ? sans : undefined },
      certificate: Buffer.from(cert).toString("base64"),
      key: Buffer.from(key).toString("base64"),
      Store: "default",
    }));
    return [resolver, { Account: accounts.get(resolver), Certificates }];
  });
  return JSON.stringify(Object.fromEntries(entries));
}
