import { chmodSync, copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { Failure } from "../../core/lib/errors";
import { attempt, run } from "../tool";
import { engineRequest } from "./engine-api";
import { makeScratchFolder, removeFolder } from "./folders";
import { findProgram } from "./packages";

/** Has every busybox applet, and `/www/index.html` that says "hello". */
export const TEST_IMAGE = "localhost/busybox:1";

/** Adds files beneath an image's root. */
export type Furnish = (root: string) => Promise<void>;

/** Puts a program into `/usr/local/bin`, with the libraries that it loads. conda-forge's load none, but name the loader. */
export function withProgram(source: string): Furnish {
  return async (root) => {
    const loaders = (await run("ldd", "/bin/sh")).match(/\/\S*\/ld-linux\S+/g) ?? [];
    const libraries = (await attempt("ldd", source)).stdout.match(/\/\S+(?= \(0x)/g) ?? [];
    const inPlace = [...loaders, ...libraries].map((path) => [path, path] as const);
    for (const [path, from] of new Map([[`/usr/local/bin/${basename(source)}`, source], ...inPlace])) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      copyFileSync(from, join(root, path));
    }
  };
}

/**
 * Makes an image from this machine's static busybox, unless the engine has one of that name. Disposing of the result
 * removes the image, and only if it was made here.
 */
export async function importBusybox(host: string, reference: string, furnish?: Furnish): Promise<AsyncDisposable> {
  const imageId = async (): Promise<string | undefined> => {
    const response = await engineRequest(host, "GET", `/images/${reference}/json`);
    return ((await response.json()) as { Id?: string }).Id;
  };
  if (await imageId()) return { async [Symbol.asyncDispose]() {} };

  const folder = makeScratchFolder();
  try {
    const query = new URLSearchParams([
      ["fromSrc", "-"],
      ["repo", reference],
      ["changes", `ENV PATH=${furnish ? "/usr/local/bin:/usr/sbin:/usr/bin:" : ""}/bin`],
      ["changes", 'CMD ["/bin/sh"]'],
    ]);
    const archive = Bun.file(await archiveBusybox(folder, furnish));
    const answer = await (await engineRequest(host, "POST", `/images/create?${query}`, archive)).text();
    const imported = await imageId();
    if (!imported) throw new Failure("failed", `the engine did not import ${reference}: ${answer}`);
    return {
      async [Symbol.asyncDispose]() {
        if ((await imageId()) === imported) await engineRequest(host, "DELETE", `/images/${reference}`);
      },
    };
  } finally {
    removeFolder(folder);
  }
}

/** Writes the image's files as a tar archive in the folder, and returns its path. */
export async function archiveBusybox(folder: string, furnish?: Furnish): Promise<string> {
  const busybox = findProgram("busybox");
  if (!busybox) throw new Failure("failed", "busybox is not installed. On Debian or Ubuntu it is in busybox-static.");
  const root = join(folder, "root");
  for (const name of ["bin", "etc", "tmp", "www"]) mkdirSync(join(root, name), { recursive: true });
  chmodSync(join(root, "tmp"), 0o1777);
  writeFileSync(join(root, "www/index.html"), "hello\n");
  copyFileSync(busybox, join(root, "bin/busybox"));
  for (const applet of (await run(busybox, "--list")).trim().split("\n")) {
    if (applet !== "busybox") symlinkSync("busybox", join(root, "bin", applet));
  }
  await furnish?.(root);
  const archive = join(folder, "root.tar");
  await run("tar", "--create", "--file", archive, "--owner=0", "--group=0", "--mode=a+rX", "--directory", root, ".");
  return archive;
}
