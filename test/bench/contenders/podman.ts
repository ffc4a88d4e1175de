import { join } from "node:path";
import { MINUTE, SECOND } from "../../../core/lib/clock";
import { PAUSE_IMAGE } from "../../../scripts/lab/image-archives";
import { openFilesLimit } from "../../../scripts/lab/kubelet";
import { findProgram } from "../../../scripts/lab/packages";
import { manifestText } from "../../support/pods";
import { answers, timeCommand } from "../calls";
import { podmanPrefix } from "../install";
import { type Lab, writeFile } from "../lab";
import type { Contender } from "./contender";
import { engineStatus } from "./docker";

/** `kube play` has no flag for another. */
export const PODMAN_CGROUP = "libpod_parent";

/** `podman kube play` on one file, with the same runc as the others. Its service runs only to be asked for status. */
export async function startPodman(lab: Lab): Promise<Contender> {
  const [prefix, folder, inside] = [podmanPrefix(), lab.folder(), await lab.privateMounts()];
  const files = await openFilesLimit();
  const settings = `[containers]
default_ulimits = ["nofile=${files}:${files}", "nproc=4096:4096"]
log_driver = "k8s-file"
[network]
network_config_dir = ${JSON.stringify(lab.folder())}
firewall_driver = "iptables"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
infra_image = "${PAUSE_IMAGE}"
runtime = "runc"
conmon_path = [${JSON.stringify(join(prefix, "bin/conmon"))}]
helper_binaries_dir = [${JSON.stringify(join(prefix, "lib/podman"))}]
[engine.runtimes]
runc = [${JSON.stringify(findProgram("runc"))}]
`;
  const storage = `[storage]
driver = "overlay"
graphroot = "/var/lib/containers/storage"
runroot = "/run/containers/storage"
`;
  writeFile(join(folder, ".config/containers/policy.json"), '{"default":[{"type":"insecureAcceptAnything"}]}');
  const podman = [
    ...inside,
    "env",
    `HOME=${folder}`,
    `CONTAINERS_CONF=${writeFile(join(folder, "containers.conf"), settings)}`,
    `CONTAINERS_STORAGE_CONF=${writeFile(join(folder, "storage.conf"), storage)}`,
    `CONTAINERS_REGISTRIES_CONF=${writeFile(join(folder, "registries.conf"), "unqualified-search-registries = []\n")}`,
    "PODMAN_IGNORE_CGROUPSV1_WARNING=1",
    join(prefix, "bin/podman"),
  ];
  // conda-forge has no aardvark-dns.
  await timeCommand([...podman, "network", "create", "--disable-dns", "podman-default-kube-network"]);
  for (const archive of lab.equipment.images) await timeCommand([...podman, "load", "--input", archive]);
  const service = { socketPath: join(folder, "podman.sock") };
  const serve = [...podman, "system", "service", "--time=0", `unix://${service.socketPath}`];
  await lab.daemon("podman", serve, () => answers(service, "/_ping"));

  return {
    ...engineStatus(service),
    stage(pods) {
      const file = writeFile(join(lab.folder(), "pods.yaml"), manifestText(pods));
      const kube = async (verb: string): Promise<void> => {
        await timeCommand([...podman, "kube", verb, file], MINUTE + pods.length * SECOND);
      };
      return { submit: () => kube("play"), withdraw: () => kube("down") };
    },
  };
}
