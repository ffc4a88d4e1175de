import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { SECOND, withDeadline } from "../../lib/clock";
import type { EngineClient } from "./client";
import { isEngineError } from "./errors";

const NO_SUCH_IMAGE = `sha256:${"0".repeat(64)}`;
const TIMEOUT_MS = 5 * SECOND;

/**
 * Whether the engine finds what we put in a folder. A socket proves nothing: it may be forwarded, or a snap's. The engine
 * checks a container's mounts before it looks for its image, so asking for one with no image makes nothing. An engine that
 * gives no verdict is trusted.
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

/** Another machine may have a folder of the same name, but not this in it. Where we cannot write, the folder must do. */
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
