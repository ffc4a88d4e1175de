import { resolve } from "node:path";
import { flagError } from "../../core/lib/errors";
import type { CniFolders } from "../../core/model/node";
import { type Flags, type FlagValues, pathArg } from "../args/flag";

/** Where the plugins' own releases, Debian and Fedora put them. */
const USUAL_BIN_DIRS = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"];

export const cniFlags = {
  "cni-conf-dir": pathArg(
    "folder",
    "Network pods by the first CNI configuration in this folder (default: Docker's bridge)",
  ),
  "cni-bin-dir": pathArg("folders", `Where the CNI plugins are (default: ${USUAL_BIN_DIRS.join(", ")})`, {
    multiple: true,
  }),
} as const satisfies Flags;

/** Undefined when pods go on Docker's bridge. */
export function cniOptions(flags: FlagValues<typeof cniFlags>): CniFolders | undefined {
  const confDir = flags["cni-conf-dir"];
  const binDirs = flags["cni-bin-dir"].flatMap((list) => list.split(/[,:]/));
  if (confDir === undefined) {
    if (binDirs.length === 0) return undefined;
    throw flagError("--cni-bin-dir", "needs a --cni-conf-dir, such as /etc/cni/net.d");
  }
  if (confDir === "") throw flagError("--cni-conf-dir", "takes a folder, such as /etc/cni/net.d");
  if (binDirs.includes("")) throw flagError("--cni-bin-dir", "takes folders, such as /opt/cni/bin");
  return {
    confDir: resolve(confDir),
    binDirs: binDirs.length > 0 ? binDirs.map((folder) => resolve(folder)) : USUAL_BIN_DIRS,
  };
}
