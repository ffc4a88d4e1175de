import { existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { say } from "../../cli/output";
import { Failure } from "../../core/lib/errors";
import { run } from "../tool";
import { importBusybox, withProgram } from "./busybox";
import { CACHE_FOLDER, fillCache } from "./folders";
import { findProgram } from "./packages";

const VERSION = "3.7.1";
const CACHE = join(CACHE_FOLDER, `traefik-${VERSION}`);

export const TRAEFIK_IMAGE = `localhost/traefik:${VERSION}`;

/** Returns the path of the program, if this machine has it. */
export function findTraefik(): string | undefined {
  const cached = join(CACHE, "bin/traefik");
  return existsSync(cached) ? cached : (findProgram("traefik") ?? undefined);
}

/** Installs it from conda-forge if it is missing and micromamba is not. It needs the network, so it comes before isolation. */
export async function installTraefik(): Promise<void> {
  const micromamba = findProgram("micromamba");
  if (existsSync(CACHE) || !micromamba) return;
  say(`The front door's tests need Traefik ${VERSION}, which micromamba will install from conda-forge into ${CACHE}`);
  const channel = ["--override-channels", "--channel", "conda-forge"];
  await fillCache(CACHE, async (draft) => {
    await run(
      micromamba,
      "create",
      "--yes",
      "--quiet",
      "--prefix",
      join(draft, "env"),
      ...channel,
      `traefik=${VERSION}`,
    );
    mkdirSync(join(draft, "bin"));
    renameSync(join(draft, "env/bin/traefik"), join(draft, "bin/traefik"));
    rmSync(join(draft, "env"), { recursive: true });
  });
}

/** Makes an image of busybox and Traefik, unless the engine has it. `trusted` has its authorities, in PEM. */
export function importTraefik(host: string, reference = TRAEFIK_IMAGE, trusted = ""): Promise<AsyncDisposable> {
  const program = findTraefik();
  if (!program) {
    const wayOut = "Put it on the PATH, or install micromamba, with which `npm test` gets it from conda-forge.";
    throw new Failure("failed", `Traefik ${VERSION} is not installed. ${wayOut}`);
  }
  return importBusybox(host, reference, async (root) => {
    await withProgram(program)(root);
    await Bun.write(join(root, "etc/ssl/certs/ca-certificates.crt"), trusted);
  });
}
