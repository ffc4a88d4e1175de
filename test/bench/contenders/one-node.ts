import { freePort } from "../../../scripts/lab/control-plane";
import { answers } from "../calls";
import type { Lab } from "../lab";
import { startKubelet } from "./kubelet";
import { kubectlOf } from "./kubernetes";

const NODE = "kubelet-joined";

/** A control plane, a kubelet on containerd, and kube-proxy. Returns the words that run kubectl. */
export async function startOneNodeKubernetes(lab: Lab): Promise<string[]> {
  await startKubelet(lab, NODE);
  const cluster = await lab.cluster();
  const health = { host: "127.0.0.1", port: freePort() } as const;
  const flags = [
    `--kubeconfig=${cluster.plane.admin.kubeconfig}`,
    `--hostname-override=${NODE}`,
    `--healthz-bind-address=${health.host}:${health.port}`,
    `--metrics-bind-address=${health.host}:${freePort()}`,
    // With these it changes no setting of the whole machine.
    "--oom-score-adj=0",
    "--conntrack-max-per-core=0",
    "--conntrack-tcp-timeout-established=0",
    "--conntrack-tcp-timeout-close-wait=0",
  ];
  await lab.daemon("kube-proxy", ["kube-proxy", ...flags], () => answers(health, "/healthz"));
  return kubectlOf(cluster);
}
