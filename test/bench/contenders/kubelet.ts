import { mkdirSync } from "node:fs";
import { basename, join } from "node:path";
import { freePort, HOST_IP } from "../../../scripts/lab/control-plane";
import { shieldSysctls, tolerantConfiguration } from "../../../scripts/lab/kubelet";
import { answers } from "../calls";
import { makeCgroup } from "../cgroups";
import { type Lab, writeFile } from "../lab";
import { type ContenderName, isJoined } from "../options";
import type { Contender } from "./contender";
import { startContainerd } from "./cri";
import { throughCluster, throughFolder } from "./kubernetes";

/** The real kubelet, on a containerd of its own that is the same program as Docker's. */
export async function startKubelet(lab: Lab, name: ContenderName): Promise<Contender> {
  if (!Bun.which("kubelet", { PATH: process.env.PATH })) {
    throw new Error("kubelet is not on the PATH. With micromamba there, it comes from conda-forge.");
  }
  const cluster = isJoined(name) ? await lab.cluster() : undefined;
  const [folder, inside] = [lab.folder(), await lab.privateMounts()];
  await shieldSysctls(inside, folder);
  const { endpoint } = await startContainerd(lab, inside);

  const manifests = join(folder, "pods");
  mkdirSync(manifests);
  const readOnly = { host: "127.0.0.1", port: freePort() } as const;
  const config = {
    ...(await tolerantConfiguration(folder)),
    containerRuntimeEndpoint: endpoint,
    clusterDomain: "cluster.local",
    maxPods: lab.maxPods,
    port: freePort(),
    healthzPort: freePort(),
    readOnlyPort: readOnly.port,
    ...(cluster
      ? { authentication: { x509: { clientCAFile: cluster.plane.caFile } } }
      : {
          staticPodPath: manifests,
          authentication: { webhook: { enabled: false } },
          authorization: { mode: "AlwaysAllow" },
        }),
    cgroupRoot: makeCgroup(basename(folder)),
  };
  const flags = [
    `--config=${writeFile(join(folder, "kubelet.json"), JSON.stringify(config))}`,
    `--root-dir=${folder}/root`,
    `--cert-dir=${folder}/pki`,
    `--hostname-override=${name}`,
    ...(cluster ? [`--kubeconfig=${cluster.nodeKubeconfig(name)}`, `--node-ip=${HOST_IP}`] : []),
  ];
  return {
    agentPid: await lab.daemon(name, [...inside, "kubelet", ...flags], () => answers(readOnly, "/healthz")),
    ...(cluster ? await throughCluster(cluster, name) : throughFolder(manifests, readOnly)),
  };
}
