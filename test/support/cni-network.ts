import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { isIP } from "node:net";
import { join } from "node:path";
import { CNI_PLUGINS } from "../../scripts/lab/packages";

const EXAMPLE = join(import.meta.dir, "../../examples/cni/10-pods.conflist");

/** The example network, on Debian's plugins, with all its files under `folder`. */
export function cniNetwork(folder: string, { bridge = "cni0", subnet = "usePodCidr" } = {}) {
  const [confDir, dataDir] = [join(folder, "net.d"), join(folder, "addresses")];
  const network = JSON.parse(readFileSync(EXAMPLE, "utf8"));
  Object.assign(network.plugins[0], { bridge });
  Object.assign(network.plugins[0].ipam, { subnet, dataDir });
  return {
    confDir,
    flags: ["--cni-conf-dir", confDir, "--cni-bin-dir", CNI_PLUGINS],
    configure() {
      mkdirSync(confDir, { recursive: true });
      writeFileSync(join(confDir, "10-pods.conflist"), JSON.stringify(network));
    },
    /** The addresses that host-local has given out. */
    leased: () => readdirSync(join(dataDir, network.name)).filter(isIP).sort(),
  };
}
