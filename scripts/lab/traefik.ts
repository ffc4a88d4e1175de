import { join } from "node:path";
import { Failure } from "../../core/lib/errors";
import { importBusybox, withProgram } from "./busybox";
import { findCondaProgram, installCondaProgram } from "./conda-program";

const VERSION = "3.7.1";
const TRAEFIK = { name: "traefik", version: VERSION };

export const TRAEFIK_IMAGE = `localhost/traefik:${VERSION}`;

export const findTraefik = (): string | undefined => findCondaProgram(TRAEFIK);

export const installTraefik = (): Promise<void> => installCondaProgram(TRAEFIK, "the front door's tests");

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
