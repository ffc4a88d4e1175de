import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Node } from "kubernetes-types/core/v1";
import { importBusybox, TEST_IMAGE } from "../../scripts/lab/busybox";
import { HOST_IP } from "../../scripts/lab/control-plane";
import { removeFolder } from "../../scripts/lab/folders";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { run } from "../../scripts/tool";
import type { TestCluster } from "./cluster";
import { cniNetwork } from "./cni-network";
import { eventually } from "./eventually";
import { podwright } from "./node";
import { TestProcess } from "./process";

/** The control plane's bridge, which has its address. */
const SWITCH = "node0";
export const CLUSTER_CIDR = "10.244.0.0/16";

export type ClusterHost = Awaited<ReturnType<typeof startHost>>;

/** A network namespace of its own, wired to the control plane's. */
export async function wireHost(number: number, cleanUp: AsyncDisposableStack) {
  const name = `host-${number}`;
  const ip = HOST_IP.replace(/\d+$/, `1${number}`);
  const netns = `/run/netns/${name}`;
  const entry = ["nsenter", `--net=${netns}`];
  const inside = (...command: string[]) => run(...entry, ...command);

  await run("ip", "netns", "add", name);
  cleanUp.defer(async () => void (await run("ip", "netns", "delete", name)));
  await run("ip", "link", "add", name, "up", "master", SWITCH, "type", "veth", "peer", "eth0", "netns", name);
  await inside("ip", "address", "add", `${ip}/24`, "dev", "eth0");
  for (const link of ["lo", "eth0"]) await inside("ip", "link", "set", link, "up");
  // The tests' shared engine has the switch drop what passes through.
  const passage = ["FORWARD", "-i", SWITCH, "-o", SWITCH, "-j", "ACCEPT"];
  await run("iptables", "--wait", "--insert", ...passage);
  cleanUp.defer(async () => void (await run("iptables", "--wait", "--delete", ...passage)));
  return {
    name,
    ip,
    netns,
    entry,
    /** The host's own engine would drop the pods' traffic too. */
    async forwardPods() {
      for (const end of ["-s", "-d"])
        await inside("iptables", "--wait", "-A", "FORWARD", end, CLUSTER_CIDR, "-j", "ACCEPT");
    },
    routeTo: (other: { podCIDR: string; ip: string }) => inside("ip", "route", "add", other.podCIDR, "via", other.ip),
  };
}

/**
 * A node as if on a machine of its own: a `wireHost`, an engine, and an agent with CNI. It resolves once the Node exists,
 * which has no podCIDR yet.
 */
export async function startHost(cluster: TestCluster, number: number, cleanUp: AsyncDisposableStack) {
  const dir = mkdtempSync(join(tmpdir(), "host-"));
  cleanUp.defer(() => removeFolder(dir));
  const { name, ip, netns, entry, forwardPods, routeTo } = await wireHost(number, cleanUp);
  const podCIDR = `10.244.${number}.0/24`;

  cleanUp.defer(() => cluster.forget(name));
  const engine = cleanUp.use(await PrivateEngine.create([], { netns }));
  await importBusybox(engine.host, TEST_IMAGE);
  await forwardPods();

  const network = cniNetwork(dir);
  network.configure();
  const { certFile, keyFile } = cluster.identity(`system:node:${name}`, ["system:nodes"]);
  const kubeconfig = cluster.plane.kubeconfig(
    { "client-certificate": certFile, "client-key": keyFile },
    { server: `https://${HOST_IP}:${cluster.plane.port}` },
  );
  const agent = new TestProcess(
    [...entry, ...podwright, "run", "--kubeconfig", kubeconfig, "--node-ip", ip, ...network.flags],
    { env: { DOCKER_HOST: engine.host, PODWRIGHT_NODE_NAME: name, PODWRIGHT_STATE_DIR: join(dir, "state") } },
  );
  cleanUp.defer(async () => void (await agent.stop("SIGKILL")));

  const node = () => cluster.admin.request<Node>({ method: "GET", path: `/api/v1/nodes/${name}` });
  await eventually(node, { what: `${name} to register`, context: () => agent.log() });
  return {
    name,
    ip,
    podCIDR,
    agent,
    engine,
    leased: network.leased,
    readiness: async () => (await node()).status?.conditions?.find(({ type }) => type === "Ready"),
    routeTo,
  };
}
