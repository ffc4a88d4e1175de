import { existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { importBusybox, TEST_IMAGE } from "../../scripts/lab/busybox";
import { importClusterImage } from "../../scripts/lab/cluster-images";
import { removeFolder } from "../../scripts/lab/folders";
import { chosenEngineKind } from "../../scripts/lab/newer-engine";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { ROOT } from "../../scripts/tool";
import { wireHost } from "./cluster-host";
import { podwright } from "./node";
import { TestProcess } from "./process";

export type KubeadmMachine = Awaited<ReturnType<typeof startMachine>>;

/** kubeadm, the agent and hostPath volumes all write beneath these. What they write stays in the folder `$1`. */
const HIDE_THE_MACHINE = `
for path in /etc /usr; do
  mkdir -p "$1$path" "$1/work$path"
  mount -t overlay overlay -o "lowerdir=$path,upperdir=$1$path,workdir=$1/work$path" $path
done
for path in /var/lib /var/log; do
  mkdir -p "$1$path"
  mount --bind "$1$path" $path
done
for path in /etc/docker /etc/kubernetes /etc/cni /etc/default /etc/sysconfig; do
  mkdir -p $path
  mount -t tmpfs tmpfs $path
done
mkdir /etc/kubernetes/manifests
mount --make-rshared /
echo hidden
exec cat`;

/** No systemd runs here. This does for kubelet.service what kubeadm asks of one. */
const systemctl = (folder: string) => `#!/bin/sh
cd '${folder}'
case $1 in stop | restart)
  pid=$(cat pid 2>/dev/null) && kill "$pid" && while grep -qa . "/proc/$pid/cmdline"; do sleep 0.05; done
  rm -f pid
esac 2>/dev/null
case $1 in start | restart)
  sh unit.sh >>log 2>&1 </dev/null &
  echo $! >pid
esac
[ "$1 $2" != 'status firewalld' ] || echo 'Loaded: not-found'
`;

/** The drop-in that podwright ships, as a script. */
function unitScript(file: string) {
  const lines = readFileSync(join(ROOT, "examples", file), "utf8")
    .replaceAll("\\\n", "")
    .split("\n");
  const values = (key: string) => lines.flatMap((line) => (line.startsWith(key) ? line.slice(key.length) : []));
  const command = values("ExecStart=").at(-1)?.replace("/usr/local/bin/podwright", podwright.join(" "));
  return [...values("EnvironmentFile=-").map((file) => `[ ! -e ${file} ] || . ${file}`), `exec ${command}`].join("\n");
}

/**
 * A machine that is ready for kubeadm: network and mount namespaces of its own, an engine that can run privileged pods,
 * these of Kubernetes' programs as images with these tags, and podwright as its kubelet.service. On containerd, kubeadm's
 * preflight also wants the `unusedImages`.
 */
export async function startMachine(
  number: number,
  images: Record<string, string>,
  unusedImages: string[],
  cleanUp: AsyncDisposableStack,
) {
  const folder = mkdtempSync(join(tmpdir(), "machine-"));
  cleanUp.defer(() => removeFolder(folder));
  const host = await wireHost(number, cleanUp);

  const unshare = ["unshare", "--mount", "--propagation=slave"];
  const holder = new TestProcess([...unshare, "sh", "-ec", HIDE_THE_MACHINE, "sh", folder], { stdin: { open: true } });
  cleanUp.defer(async () => void (await holder.stop("SIGKILL")));
  await holder.waitFor(/hidden/);
  const mountns = `/proc/${holder.pid}/ns/mnt`;
  const pathTo = (path: string) => `/proc/${holder.pid}/root${path}`;
  const write = (path: string, content: string, mode = 0o644) => {
    mkdirSync(dirname(pathTo(path)), { recursive: true });
    writeFileSync(pathTo(path), content, { mode });
  };
  const log = () => (existsSync(join(folder, "log")) ? readFileSync(join(folder, "log"), "utf8") : "");

  const kind = chosenEngineKind() === "system" ? "newer" : chosenEngineKind();
  const engine = cleanUp.use(
    await PrivateEngine.create([], { kind, netns: host.netns, mountns, cniFolder: "/etc/cni/net.d" }),
  );
  const { containerd } = engine;
  await host.forwardPods();
  await Promise.all([
    importBusybox(engine.host, TEST_IMAGE),
    ...Object.entries(images).map(([program, tag]) => importClusterImage(engine.host, program, tag)),
    ...(containerd ? unusedImages.map((reference) => importBusybox(engine.host, reference)) : []),
  ]);

  /** Runs a command that must succeed on the machine, and gives its output. */
  async function run(command: string[], stdin = "") {
    const env = { PATH: `${folder}/bin:${process.env.PATH}`, DOCKER_HOST: engine.env.DOCKER_HOST, HOME: folder };
    const entry = ["nsenter", `--net=${host.netns}`, `--mount=${mountns}`];
    const { code, stdout, stderr } = await new TestProcess([...entry, ...command], { env, stdin }).result;
    if (code === 0) return stdout;
    throw new Error(`${command.join(" ")} ended with code ${code}:\n${stdout}${stderr}\nThe agent:\n${log()}`);
  }

  write(join(folder, "bin/systemctl"), systemctl(folder), 0o755);
  write(join(folder, "unit.sh"), unitScript(containerd ? "20-podwright-containerd.conf" : "20-podwright.conf"));
  cleanUp.defer(async () => void (await run(["systemctl", "stop", "kubelet"])));
  // There is no default route to take the address from.
  const cgroupRoot = containerd ? ` --cgroup-root=${engine.cgroup}` : "";
  write("/etc/default/kubelet", `KUBELET_EXTRA_ARGS="--node-ip=${host.ip}${cgroupRoot}"\n`);
  const network = readFileSync(join(ROOT, "examples/cni/10-pods.conflist"), "utf8");
  // containerd does not fill in the node's range, which is left to the cluster's network add-on.
  const useNetwork = (podCIDR: string) =>
    write("/etc/cni/net.d/10-pods.conflist", containerd ? network.replace("usePodCidr", podCIDR) : network);
  if (containerd) await run(["sysctl", "-w", "net.ipv4.ip_forward=1"]);
  return { ...host, containerd, useNetwork, run, write, log, pathTo };
}
