import { Failure } from "../../core/lib/errors";
import { importBusybox, withProgram } from "./busybox";
import { type DebianImage, importDebianImage } from "./debian-image";
import { findProgram } from "./packages";

export const KUBEADM_TEST = "test/cluster/kubeadm.test.ts";
/** For kubeadm's `imageRepository`. Nothing answers there, so no pull leaves the machine. */
export const IMAGE_REPOSITORY = "localhost/kubernetes";

/** What kube-proxy runs. Debian makes the links as it installs the package. */
export const IPTABLES: Omit<DebianImage, "reference"> = {
  packages: ["iptables", "conntrack"],
  folders: ["/run"],
  links: Object.fromEntries(
    ["iptables", "ip6tables"]
      .flatMap((name) => [name, `${name}-save`, `${name}-restore`])
      .map((name) => [`/usr/sbin/${name}`, "xtables-nft-multi"]),
  ),
};

/** Makes the image that kubeadm names for one of Kubernetes' programs, from the one on the PATH. */
export function importClusterImage(host: string, program: string, tag: string): Promise<AsyncDisposable> {
  const source = findProgram(program);
  if (!source) throw new Failure("failed", `${program} is not on the PATH`);
  const reference = `${IMAGE_REPOSITORY}/${program}:${tag}`;
  const addProgram = withProgram(source);
  return program === "kube-proxy"
    ? importDebianImage(host, { ...IPTABLES, reference }, addProgram)
    : importBusybox(host, reference, addProgram);
}
