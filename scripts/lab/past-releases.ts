import { existsSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { say } from "../../cli/output";
import { Failure } from "../../core/lib/errors";
import { attempt, ROOT, run } from "../tool";
import { CACHE_FOLDER, makeScratchFolder, removeFolder } from "./folders";

/** Users have installed these versions, so every later one must adopt their nodes. */
const RELEASES = {
  "0.1.0": { commit: "b5131df547b97d0a2d8cb86be3e4a74dc836bfbc", bootstrap: "cli/tools/bootstrap.js" },
  "0.2.0": { commit: "056a0b1ee1993fe3c0e86809e6a045db76d0f7c2", bootstrap: "scripts/bootstrap.js" },
};

export type ReleasedVersion = keyof typeof RELEASES;

export const RELEASED_VERSIONS = Object.keys(RELEASES) as ReleasedVersion[];
export const LATEST_RELEASE: ReleasedVersion = "0.2.0";

/** These tests call `releasedBinary` where there is no network, so `npm test` calls it first. */
export const UPGRADE_TESTS = [
  "test/e2e/upgrade.test.ts",
  "test/e2e/data.test.ts",
  "test/e2e/front-door.test.ts",
  "test/e2e/reach.test.ts",
  "test/faults/state-folder.test.ts",
];

/**
 * Returns the path of a release's executable, which is built once from this repository's history. The build installs
 * that commit's own dependencies, so the first call needs the network.
 */
export async function releasedBinary(version: ReleasedVersion): Promise<string> {
  const { commit, bootstrap } = RELEASES[version];
  const binary = join(CACHE_FOLDER, `released-${commit}`, "podwright");
  if (existsSync(binary)) return binary;
  const folder = makeScratchFolder();
  try {
    const archive = join(folder, "source.tar");
    const { ok, stderr } = await attempt("git", "-C", ROOT, "archive", "--output", archive, commit);
    if (!ok) {
      const wayOut = "Use a clone with the whole history, or run `git fetch --unshallow`.";
      throw new Failure(
        "failed",
        `git cannot give commit ${commit} of podwright ${version}: ${stderr.trim()}. ${wayOut}`,
      );
    }
    say(`Building podwright ${version} into ${dirname(binary)}`);
    await run("tar", "-xf", archive, "-C", folder);
    mkdirSync(dirname(binary), { recursive: true });
    await run("node", join(folder, bootstrap), "build", "--outfile", binary);
    return binary;
  } finally {
    removeFolder(folder);
  }
}
