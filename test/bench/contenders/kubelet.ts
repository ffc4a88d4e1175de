import { mkdirSync } from "node:fs";
import { basename, join } from "node:path";
import { freePort, HOST_IP } from "../../../scripts/lab/control-plane";
import { PAUSE_IMAGE } from "../../../scripts/lab/image-archives";
import { shieldSysctls, tolerantConfiguration } from "../../../scripts/lab/kubelet";
import { newerProgram } from "../../../scripts/lab/newer-engine";
import { CNI_PLUGINS } from "../../../scripts/lab/packages";
import { attempt, run } from "../../../scripts/tool";
import { answers } from "../calls";
import { makeCgroup } from "../cgroups";
import { type Lab, writeFile } from "../lab";
import { type ContenderName, isJoined } from "../options";
import type { Contender } from "./contender";
import { throughCluster, throughFolder } from "./kubernetes";

/** The real kubelet, on a containerd of its own that is the same program as Docker's. */
export async function startKubelet(lab: Lab, name: ContenderName): Promise<Contender> {
  if (!Bun.which("kubelet", { PATH: process.env.PATH })) {
    throw new Error("kubelet is not on the PATH. With micromamba there, it comes from conda-forge.");
  }
  const cluster = isJoined(name) ? await lab.cluster() : undefined;
  const [folder, inside] = [lab.folder(), await lab.privateMounts()];
  await shieldSysctls(inside, folder);
  await startContainerd(lab, inside);

  const manifests = join(folder, "pods");
  mkdirSync(manifests);
  const readOnly = { host: "127.0.0.1", port: freePort() } as const;
  const config = {
    ...(await tolerantConfiguration(folder)),
    containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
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

async function startContainerd(lab: Lab, inside: string[]): Promise<void> {
  const config = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${PAUSE_IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "${CNI_PLUGINS}"
conf_dir = ${JSON.stringify(lab.cniConfiguration())}
`;
  await lab.daemon(
    "containerd",
    [...inside, ...newerProgram("containerd"), "--config", writeFile(join(lab.folder(), "containerd.toml"), config)],
    async () => (await attempt(...inside, "ctr", "--connect-timeout=100ms", "version")).ok,
  );
  for (const archive of lab.equipment.images) await run(...inside, "ctr", "-n", "k8s.io", "images", "import", archive);
}
