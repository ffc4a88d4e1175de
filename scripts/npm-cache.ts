import { complain } from "../cli/output";
import { makeScratchFolder, removeFolder } from "./lab/folders";
import { attempt, ROOT } from "./tool";

export const INSTALL_TEST = "test/e2e/install.test.ts";

/** The scripts would compile native addons that podwright does not use. */
export const NPM_INSTALL = ["npm", "install", "--global", "--ignore-scripts", "--no-audit", "--no-fund"];

/**
 * The install test runs with no network, from npm's cache. A user's install reads no lock file, so it may want other
 * versions than the checkout has: this one fetches them.
 */
export async function fillNpmCache(): Promise<void> {
  const prefix = makeScratchFolder();
  try {
    const { ok, stderr } = await attempt(
      ...NPM_INSTALL,
      "--prefix",
      prefix,
      "--prefer-offline",
      "--install-links",
      ROOT,
    );
    if (!ok) complain("warning", `npm could not fetch what ${INSTALL_TEST} needs: ${stderr.trim()}`);
  } finally {
    removeFolder(prefix);
  }
}
