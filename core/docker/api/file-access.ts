import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { SECOND, withDeadline } from "../../lib/clock";
import type { EngineClient } from "./client";
import { isEngineError } from "./errors";

const NO_SUCH_IMAGE = `sha256:${"0".repeat(64)}`;
const TIMEOUT_MS = 5 * SECOND;

/**
 * Tells whether the engine sees our files in `folder`. A local socket does not prove that: it may be forwarded, or a
 * snap's. So this asks for a container that mounts the folder and has no image. The engine checks mounts first, so its
 * error gives the answer and nothing is created. Any other error counts as yes.
 */
export async function seesFolder(engine: EngineClient, folder: string): Promise<boolean> {
  using witness = witnessIn(folder);
  const what = "trying a mount";
  const Mounts = [{ Type: "bind", Source: witness.path, Target: "/folder" }];
  const body = { Image: NO_SUCH_IMAGE, Cmd: ["none"], HostConfig: { Mounts } };
  return await withDeadline(engine.clock, { what, timeoutMs: TIMEOUT_MS }, (signal) =>
    engine.send({ what, method: "POST", path: "/containers/create", body, signal }),
  ).then(
    () => true,
    (error) => !(isEngineError(error, 400) && error.message.includes("invalid mount config")),
  );
}

/**
 * Makes a subfolder with a random name, since another machine may have a folder at the same path. If that fails, it
 * returns the folder itself or its nearest existing parent.
 */
function witnessIn(folder: string): Disposable & { path: string } {
  try {
    const path = mkdtempSync(join(folder, ".mount-"));
    return { path, [Symbol.dispose]: () => rmSync(path, { recursive: true, force: true }) };
  } catch {
    let path = folder;
    while (!existsSync(path)) path = dirname(path);
    return { path, [Symbol.dispose]() {} };
  }
}
