import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { digest } from "../../core/lib/digest";
import { Failure } from "../../core/lib/errors";
import { attempt, run } from "../tool";
import { type Furnish, importBusybox } from "./busybox";
import { CACHE_FOLDER, fillCache } from "./folders";
import { downloadPackages } from "./packages";

/** An image of busybox and some of Debian's packages. They are unpacked, never installed, so no service starts here. */
export interface DebianImage {
  reference: string;
  packages: string[];
  /** Made for anyone to write to. */
  folders?: string[];
  /** Globs of what is large and not needed. The libraries that only these load are left out too. */
  omitted?: string[];
  /** More files, by their path in the image. */
  files?: Record<string, string>;
  /** Symbolic links and their targets. */
  links?: Record<string, string>;
}

export const NGINX: DebianImage = {
  reference: "localhost/debian-nginx:1",
  packages: ["nginx", "nginx-common", "libnginx-mod-stream"],
  folders: ["/run", "/var/lib/nginx", "/var/log/nginx"],
};

/** Programs with resolvers of their own. `hey` is written in Go, and tcc compiles a program for musl. */
export const RESOLVERS: DebianImage = {
  reference: "localhost/debian-resolvers:1",
  packages: ["nginx", "nginx-common", "hey", "musl", "tcc"],
  folders: NGINX.folders,
};

/** Those of the guide's app, in one image. PostgreSQL's packages have its version in their names. */
export const SERVERS: DebianImage = {
  reference: "localhost/debian-servers:1",
  packages: [
    ...NGINX.packages,
    "?name(^postgresql-[0-9]+$)",
    "?name(^postgresql-client-[0-9]+$)",
    "redis-server",
    "redis-tools",
  ],
  folders: [...(NGINX.folders ?? []), "/var/run/postgresql", "/var/lib/postgresql/data"],
  omitted: ["usr/lib/postgresql/*/lib/{llvmjit.so,bitcode}", "usr/share/locale"],
};

/** pebble is an ACME server for tests, and Knot a DNS server that takes updates by RFC 2136. */
export const ACME_SERVERS = { packages: ["pebble", "knot"] };

/** The package has Prometheus and promtool. */
export const PROMETHEUS = { packages: ["prometheus"] };

/** The tests of `--host` log in with these. */
export const SSH_PROGRAMS = { packages: ["openssh-server", "openssh-client", "sudo"] };

const USERS = {
  "/etc/passwd": "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
  "/etc/group": "root:x:0:\nnogroup:x:65534:\n",
};

function cacheOf({ packages }: Pick<DebianImage, "packages">): string {
  return join(CACHE_FOLDER, `debs-${digest(packages.join(" ")).slice(0, 12)}`);
}

export function isDownloaded(image: Pick<DebianImage, "packages">): boolean {
  return existsSync(cacheOf(image));
}

/** Call it as root, while there is a network. The packages stay in the cache. */
export function downloadDebianImage(image: Pick<DebianImage, "packages">): Promise<void> {
  return fillCache(cacheOf(image), (draft) => downloadPackages(image.packages, draft));
}

export async function unpackPackages(image: Pick<DebianImage, "packages">, root: string): Promise<void> {
  if (!isDownloaded(image)) throw new Failure("failed", `${image.packages.join(", ")} have not been downloaded`);
  for (const name of readdirSync(cacheOf(image)).filter((name) => name.endsWith(".deb")))
    await run("dpkg-deb", "--extract", join(cacheOf(image), name), root);
}

/** Makes the image from the downloaded packages, with the libraries of this machine that their programs load. */
export function importDebianImage(host: string, image: DebianImage, furnish?: Furnish): Promise<AsyncDisposable> {
  return importBusybox(host, image.reference, async (root) => {
    await unpackPackages(image, root);
    for (const glob of ["usr/share/doc", ...(image.omitted ?? [])])
      for (const path of [...new Bun.Glob(glob).scanSync({ cwd: root, absolute: true, onlyFiles: false })])
        rmSync(path, { recursive: true, force: true });
    const place = (path: string): string => {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      return join(root, path);
    };
    for (const library of await librariesFor(root)) copyFileSync(library, place(library));
    for (const folder of image.folders ?? []) {
      mkdirSync(join(root, folder), { recursive: true });
      chmodSync(join(root, folder), 0o1777);
    }
    for (const [path, text] of Object.entries({ ...USERS, ...image.files })) writeFileSync(place(path), text);
    for (const [path, target] of Object.entries(image.links ?? {})) symlinkSync(target, place(path));
    await furnish?.(root);
  });
}

/** Those that the programs beneath `root` load from outside it. */
async function librariesFor(root: string): Promise<Set<string>> {
  const found = (pattern: string): string[] => [...new Bun.Glob(pattern).scanSync({ cwd: root, absolute: true })];
  const own = found("**/*.so*");
  const path = [...new Set(own.map(dirname))].join(":");
  // ldd fails for a script, and still lists what the others load.
  const { stdout } = await attempt("env", `LD_LIBRARY_PATH=${path}`, "ldd", ...found("**/{bin,sbin}/*"), ...own);
  return new Set(stdout.match(/\/\S+(?= \(0x)/g)?.filter((library) => !library.startsWith(root)));
}
