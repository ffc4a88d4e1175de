import { mkdirSync } from "node:fs";
import { basename, join } from "node:path";
import { agentSocket } from "../../../core/host/state-folder";
import { freePort, HOST_IP } from "../../../scripts/lab/control-plane";
import { CNI_PLUGINS } from "../../../scripts/lab/packages";
import type { TestCluster } from "../../support/cluster";
import { answers } from "../calls";
import { makeCgroup } from "../cgroups";
import type { Lab } from "../lab";
import { type ContenderName, isJoined } from "../options";
import { APP_PORT } from "../workload";
import type { Contender } from "./contender";
import { startContainerd } from "./cri";
import { throughCluster, throughFolder } from "./kubernetes";

/** With default settings but for its network, which is CNI when it is joined, as the kubelet's is. */
export async function startPodwright(lab: Lab, name: ContenderName, extraFlags: string[] = []): Promise<Contender> {
  const [folder, host] = [lab.folder(), await lab.engine()];
  const cluster = isJoined(name) ? await lab.cluster() : undefined;
  const [manifests, stateDir] = [join(folder, "pods"), join(folder, "state")];
  mkdirSync(manifests);
  const socket = { socketPath: agentSocket(stateDir) };
  const common = [`--state-dir=${stateDir}`, `--node-name=${name}`, `--docker-host=${host}`];
  const binary = name === "released" ? lab.equipment.released : lab.equipment.binary;
  if (!binary) throw new Error("the released podwright was not built");
  const cli = (...args: string[]): string[] => [binary, ...args, ...common];

  const source = cluster ? joinFlags(cluster, name) : [manifests];
  const network =
    name === "podwright-bridge" ? [] : [`--cni-conf-dir=${lab.cniConfiguration()}`, `--cni-bin-dir=${CNI_PLUGINS}`];
  const command = cli("run", ...source, ...network, `--max-pods=${lab.maxPods}`, ...extraFlags);
  return {
    agentPid: await lab.daemon(name, command, () => answers(socket, "/healthz")),
    podwright: { socket, manifests, cli, docker: (...args) => ["docker", `--host=${host}`, ...args] },
    portForward: (pod, localPort) => cli("port-forward", pod, `${localPort}:${APP_PORT}`),
    ...(cluster ? await throughCluster(cluster, name) : throughFolder(manifests, socket)),
  };
}

/** On a containerd that is set up as the kubelet's is. */
export async function startPodwrightOnCri(lab: Lab, name: ContenderName): Promise<Contender> {
  const [folder, inside] = [lab.folder(), await lab.privateMounts()];
  const { endpoint } = await startContainerd(lab, inside);
  const cluster = isJoined(name) ? await lab.cluster() : undefined;
  const [manifests, stateDir] = [join(folder, "pods"), join(folder, "state")];
  mkdirSync(manifests);
  const socket = { socketPath: agentSocket(stateDir) };
  const flags = [
    ...(cluster ? joinFlags(cluster, name) : [manifests]),
    `--state-dir=${stateDir}`,
    `--node-name=${name}`,
    `--container-runtime-endpoint=${endpoint}`,
    `--cgroup-root=${makeCgroup(basename(folder))}`,
    `--max-pods=${lab.maxPods}`,
  ];
  const { binary } = lab.equipment;
  return {
    agentPid: await lab.daemon(name, [...inside, binary, "run", ...flags], () => answers(socket, "/healthz")),
    portForward: (pod, localPort) => [
      binary,
      "port-forward",
      pod,
      `${localPort}:${APP_PORT}`,
      `--state-dir=${stateDir}`,
    ],
    ...(cluster ? await throughCluster(cluster, name) : throughFolder(manifests, socket)),
  };
}

function joinFlags(cluster: TestCluster, name: string): string[] {
  return [`--kubeconfig=${cluster.nodeKubeconfig(name)}`, `--node-ip=${HOST_IP}`, `--port=${freePort()}`];
}
