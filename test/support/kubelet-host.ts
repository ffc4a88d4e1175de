import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { importBusybox, TEST_IMAGE } from "../../scripts/lab/busybox";
import { HOST_IP } from "../../scripts/lab/control-plane";
import { removeFolder } from "../../scripts/lab/folders";
import { shieldSysctls, tolerantConfiguration } from "../../scripts/lab/kubelet";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { makeCgroup } from "../bench/cgroups";
import type { TestCluster } from "./cluster";
import { wireHost } from "./cluster-host";
import { cniNetwork } from "./cni-network";
import { eventually } from "./eventually";
import { podwright } from "./node";
import { TestProcess } from "./process";

const OWN_FOLDERS = `
for path in /var/lib /var/log; do mkdir -p "$1$path"; mount --bind "$1$path" $path; done
mount --make-rshared /
echo hidden
exec cat`;

/** A machine with containerd, on which the real kubelet and podwright take turns with the same flags. */
export async function kubeletHost(cluster: TestCluster, number: number, cleanUp: AsyncDisposableStack) {
  const folder = mkdtempSync(join(tmpdir(), "kubelet-"));
  cleanUp.defer(() => removeFolder(folder));
  const { name, ip, netns } = await wireHost(number, cleanUp);
  cleanUp.defer(() => cluster.forget(name));
  const unshare = ["unshare", "--mount", "--propagation=slave"];
  const holder = new TestProcess([...unshare, "sh", "-ec", OWN_FOLDERS, "sh", folder], { stdin: { open: true } });
  cleanUp.defer(async () => void (await holder.stop("SIGKILL")));
  await holder.waitFor(/hidden/);
  const mountns = `/proc/${holder.pid}/ns/mnt`;
  const entry = ["nsenter", `--net=${netns}`, `--mount=${mountns}`];
  await shieldSysctls(entry, folder);

  const network = cniNetwork(folder, { subnet: `10.244.${number}.0/24` });
  network.configure();
  const engine = cleanUp.use(
    await PrivateEngine.create([], { kind: "cri", netns, mountns, cniFolder: network.confDir }),
  );
  await importBusybox(engine.host, TEST_IMAGE);

  const [manifests, cgroupRoot] = [join(folder, "manifests"), makeCgroup(basename(folder))];
  mkdirSync(manifests);
  const config = {
    ...(await tolerantConfiguration(folder)),
    containerRuntimeEndpoint: engine.containerd.endpoint,
    authentication: { x509: { clientCAFile: cluster.plane.caFile } },
    staticPodPath: manifests,
    syncFrequency: "2s",
    cgroupRoot,
  };
  writeFileSync(join(folder, "config.json"), JSON.stringify(config));
  const { certFile, keyFile } = cluster.identity(`system:node:${name}`, ["system:nodes"]);
  const server = `https://${HOST_IP}:${cluster.plane.port}`;
  const flags = [
    `--config=${folder}/config.json`,
    `--kubeconfig=${cluster.plane.kubeconfig({ "client-certificate": certFile, "client-key": keyFile }, { server })}`,
    "--root-dir=/var/lib/kubelet",
    "--cert-dir=/var/lib/kubelet/pki",
    `--hostname-override=${name}`,
    `--node-ip=${ip}`,
  ];
  const start = (command: string[]) => {
    const started = new TestProcess([...entry, ...command], { env: { DOCKER_HOST: "" }, stdin: "" });
    cleanUp.defer(async () => void (await started.stop("SIGKILL")));
    return started;
  };
  const serving = async (agent: TestProcess) => {
    const ask = () => start(["curl", "-sf", "http://127.0.0.1:10248/healthz"]).result;
    await eventually(async () => (await ask()).code === 0, { what: "/healthz", context: () => agent.log() });
    return agent;
  };
  return {
    name,
    entry,
    folder,
    manifests,
    cgroupRoot,
    containerd: engine.containerd,
    /** Returns a path by which the test reaches one of the machine's. */
    pathTo: (path: string) => `/proc/${holder.pid}/root${path}`,
    startKubelet: () => serving(start(["kubelet", ...flags])),
    startPodwright: () => serving(start([...podwright, "run", ...flags])),
    /** For a start that is to be refused. */
    tryPodwright: () => start([...podwright, "run", ...flags]).result,
    cli: (...args: string[]) => start([...podwright, ...args]).result,
  };
}
