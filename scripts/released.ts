import { existsSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { say } from "../cli/output";
import { Failure } from "../core/lib/errors";
import { CACHE_FOLDER, makeScratchFolder, removeFolder } from "./lab/folders";
import { attempt, ROOT, run } from "./tool";

export const UPGRADE_TESTS = ["test/e2e/upgrade.test.ts", "test/faults/state-folder.test.ts"];

/** What users have installed, and whose nodes every later version must adopt. */
const RELEASED_COMMIT = "b5131df547b97d0a2d8cb86be3e4a74dc836bfbc";

/**
 * The released executable, built once from this repository's history. It installs that commit's own dependencies, so
 * the first call needs the network.
 */
export async function releasedBinary(): Promise<string> {
  const binary = join(CACHE_FOLDER, `released-${RELEASED_COMMIT}`, "podwright");
  if (existsSync(binary)) return binary;
  const folder = makeScratchFolder();
  try {
    const archive = join(folder, "source.tar");
    const { ok, stderr } = await attempt("git", "-C", ROOT, "archive", "--output", archive, RELEASED_COMMIT);
    if (!ok) {
      const wayOut = "Use a clone with the whole history, or run `git fetch --unshallow`.";
      throw new Failure(
        "failed",
        `git cannot give the released commit ${RELEASED_COMMIT}: ${stderr.trim()}. ${wayOut}`,
      );
    }
    say(`Building the released podwright into ${dirname(binary)}`);
    await run("tar", "-xf", archive, "-C", folder);
    mkdirSync(dirname(binary), { recursive: true });
    await run("node", join(folder, "cli/tools/bootstrap.js"), "build", "--outfile", binary);
    return binary;
  } finally {
    removeFolder(folder);
  }
}
