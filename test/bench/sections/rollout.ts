import { join } from "node:path";
import { HOST_IP } from "../../../scripts/lab/control-plane";
import { startLoad } from "../../support/load";
import { manifestText } from "../../support/pods";
import { service } from "../../support/services";
import { replicated } from "../../support/workloads";
import { timeCommand, until } from "../calls";
import { startClusterDns } from "../contenders/coredns";
import { startOneNodeKubernetes } from "../contenders/one-node";
import { startPodwright } from "../contenders/podwright";
import { type Equipment, Lab, writeFile } from "../lab";
import type { Measure } from "../measures";
import { type ContenderName, isPodwright, type Options } from "../options";
import { containerPids, proportionalMemory, readProc } from "../processes";
import type { Results } from "../results";
import { APP_PORT, benchPod, HTTP_PROBE } from "../workload";
import { settle } from "./pods";

const REPLICAS = 3;
const NODE_PORT = 30080;
/** About 50 requests a second. */
const LOAD = { clients: 2, pauseMs: 40, timeoutMs: 1000 };
/** Kubernetes calls a rollout complete while its last old pod still stops. */
const BETWEEN_UPDATES_MS = 2000;

/** The joined kubelet, with kube-proxy and CoreDNS beside it, stands for one-node Kubernetes. */
export const ONE_NODE = "kubernetes";

/** Three replicas behind a NodePort, with no preStop hook. An update lasts from the command until it says that it is done. */
export async function measureRollout(equipment: Equipment, name: ContenderName, options: Options, results: Results) {
  const rows: Measure[] = ["firstAnswer", "update", "failedRequests", "requests", "nodeMemory"];
  await results.measure(isPodwright(name) ? name : ONE_NODE, rows, async (record) => {
    await using lab = new Lab(equipment, REPLICAS * 4);
    const { address, commands } = await startNode(lab, name);
    const url = `http://${address}:${NODE_PORT}/`;
    // The folder names the app, so each version comes from the same one.
    const path = join(lab.folder(), "web.yaml");
    const deploy = async (version: number): Promise<number> => {
      const file = writeFile(path, manifestText(site(version)));
      const begun = performance.now();
      for (const command of commands(file)) await timeCommand(command);
      return performance.now() - begun;
    };

    const begun = performance.now();
    const answered = async (): Promise<void> => {
      await until("the first answer", () => isAnswering(url), { pollMs: 20 });
      record("firstAnswer", (performance.now() - begun) / 1000);
    };
    await Promise.all([deploy(0), answered()]);

    await using load = startLoad({ url, ...LOAD });
    for (let version = 1; version <= options.rounds; version++) {
      await Bun.sleep(BETWEEN_UPDATES_MS);
      record("update", (await deploy(version)) / 1000);
      await load.answered(`version ${version}`);
    }
    await Bun.sleep(BETWEEN_UPDATES_MS);
    const { requests, failures } = await load.stop();
    record("requests", requests);
    record("failedRequests", failures.length);

    // Both sides run iptables now and then, which may end before it is measured.
    const earlier = new Set(lab.processes());
    await settle(options.windowMs);
    const lasting = earlier.intersection(new Set(lab.processes()));
    const ofApp = containerPids().filter((pid) => !readProc(pid, "cmdline").includes("__name-server"));
    record("nodeMemory", proportionalMemory([...lasting.difference(new Set(ofApp))]));
  });
}

/** `commands` apply a file and wait for its rollout. */
async function startNode(
  lab: Lab,
  name: ContenderName,
): Promise<{ address: string; commands(file: string): string[][] }> {
  if (isPodwright(name)) {
    const { podwright } = await startPodwright(lab, name);
    return { address: "127.0.0.1", commands: (file) => [podwright?.cli("sync", file) ?? []] };
  }
  const kubectl = await startOneNodeKubernetes(lab);
  await startClusterDns(lab);
  const commands = (file: string): string[][] => [
    [...kubectl, "apply", "--filename", file],
    [...kubectl, "rollout", "status", "deployment/web"],
  ];
  return { address: HOST_IP, commands };
}

function site(version: number): object[] {
  const readinessProbe = { ...HTTP_PROBE, periodSeconds: 1 };
  const { spec } = benchPod("web", { readinessProbe }, `echo version ${version} >/www/index.html`);
  return [
    service("web", { type: "NodePort", ports: [{ port: 80, targetPort: APP_PORT, nodePort: NODE_PORT }] }),
    replicated("Deployment", "web", { replicas: REPLICAS }, spec),
  ];
}

function isAnswering(url: string): Promise<boolean> {
  return fetch(url, { keepalive: false, signal: AbortSignal.timeout(LOAD.timeoutMs) }).then(
    ({ ok }) => ok,
    () => false,
  );
}
