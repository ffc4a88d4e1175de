import { join } from "node:path";
import { findCondaProgram, installCondaProgram } from "../../../scripts/lab/conda-program";
import { freePort } from "../../../scripts/lab/control-plane";
import { answers } from "../calls";
import { type Lab, writeFile } from "../lab";

const COREDNS = { name: "coredns", version: "1.8.4" };

export const installCoreDns = (): Promise<void> => installCondaProgram(COREDNS, "the benchmark");

export function coreDnsPath(): string {
  const path = findCondaProgram(COREDNS);
  if (path) return path;
  throw new Error("CoreDNS is not installed. With micromamba on the PATH, it comes from conda-forge.");
}

/** Starts one CoreDNS that follows the lab's cluster, as a process with no pod around it. kubeadm would run two pods. */
export async function startClusterDns(lab: Lab): Promise<void> {
  const { kubeconfig } = (await lab.cluster()).plane.admin;
  const ready = { host: "127.0.0.1", port: freePort() } as const;
  const corefile = `.:${freePort()} {
    bind 127.0.0.1
    ready ${ready.host}:${ready.port}
    kubernetes cluster.local in-addr.arpa {
      kubeconfig ${kubeconfig}
      pods insecure
    }
    cache 30
  }`;
  const path = writeFile(join(lab.folder(), "Corefile"), corefile);
  await lab.daemon("CoreDNS", [coreDnsPath(), "-conf", path], () => answers(ready, "/ready"));
}
