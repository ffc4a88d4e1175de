import { afterAll, beforeAll, expect, setDefaultTimeout, test } from "bun:test";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import type { CertificateSigningRequest } from "kubernetes-types/certificates/v1";
import { isReady } from "../../core/model/pod";
import { IMAGE_REPOSITORY } from "../../scripts/lab/cluster-images";
import { addHostAddress } from "../../scripts/lab/control-plane";
import { run } from "../../scripts/tool";
import { CLUSTER_CIDR } from "../support/cluster-host";
import { criContainers } from "../support/cri";
import { containerd } from "../support/engine";
import { eventuallyPasses } from "../support/eventually";
import { type KubeadmMachine, startMachine } from "../support/kubeadm-machine";
import { startLoad } from "../support/load";
import { podwright, type ShownPod } from "../support/node";
import { IDLE, manifestText, shell } from "../support/pods";

setDefaultTimeout(240_000);

const NODE_PORT = 30080;
const CONTROL_PLANE = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
/** kubeadm's checks need a CRI socket. */
const SKIPPED = containerd ? [] : ["--skip-phases=preflight"];
const version = (await run("kubeadm", "version", "-o", "short")).trim();
const etcdVersion = /Version: (\S+)/.exec(await run("etcd", "--version"))?.[1] ?? "";

// Each test goes on from where the last one left the cluster.
const cleanUp = new AsyncDisposableStack();
let first: KubeadmMachine;
let second: KubeadmMachine;
let joinCommand: string[];

const kubectl = (args: string[], stdin = "") =>
  first.run(["kubectl", "--kubeconfig=/etc/kubernetes/admin.conf", ...args], stdin);
const items = async <T>(...args: string[]): Promise<T[]> =>
  JSON.parse(await kubectl(["get", ...args, "-o", "json"])).items;
const soon = (assertions: () => unknown) =>
  eventuallyPasses(assertions, { timeoutMs: 90_000, context: () => first.log() + second.log() });
const socketOf = (machine: KubeadmMachine) => (containerd ? [`--cri-socket=${machine.containerd.endpoint}`] : []);
const wait = (...args: string[]) => kubectl(["wait", "--timeout=120s", ...args]);

async function podCIDROf({ name }: KubeadmMachine) {
  const podCIDR = await kubectl(["get", "node", name, "-o", "jsonpath={.spec.podCIDR}"]);
  expect(podCIDR).toContain("/");
  return podCIDR;
}

function initConfiguration() {
  const apiVersion = "kubeadm.k8s.io/v1beta4";
  return [
    {
      apiVersion,
      kind: "InitConfiguration",
      localAPIEndpoint: { advertiseAddress: first.ip },
      nodeRegistration: { name: first.name, taints: [], criSocket: first.containerd?.endpoint },
      patches: { directory: "/etc/patches" },
      timeouts: { kubeletHealthCheck: "1m", controlPlaneComponentHealthCheck: "2m" },
    },
    {
      apiVersion,
      kind: "ClusterConfiguration",
      kubernetesVersion: version,
      imageRepository: IMAGE_REPOSITORY,
      encryptionAlgorithm: "ECDSA-P256",
      networking: { podSubnet: CLUSTER_CIDR },
      etcd: { local: { imageTag: etcdVersion } },
      // The cache needs progress reports, which the etcd 3.4 of conda-forge does not send.
      apiServer: { extraArgs: [{ name: "watch-cache", value: "false" }] },
    },
    {
      // The default thresholds would refuse every pod on a test machine whose disk is 85% full.
      apiVersion: "kubelet.config.k8s.io/v1beta1",
      kind: "KubeletConfiguration",
      mergeDefaultEvictionSettings: true,
      evictionHard: { "nodefs.available": "0%", "imagefs.available": "0%" },
    },
    {
      // It must change nothing that the whole machine shares.
      apiVersion: "kubeproxy.config.k8s.io/v1alpha1",
      kind: "KubeProxyConfiguration",
      conntrack: { maxPerCore: 0, tcpEstablishedTimeout: "0s", tcpCloseWaitTimeout: "0s" },
      oomScoreAdj: 0,
    },
  ];
}

/** That etcd has neither /livez nor /readyz. */
const ETCD_PATCH = ["liveness", "readiness", "startup"].map((type) => ({
  op: "replace",
  path: `/spec/containers/0/${type}Probe/httpGet/path`,
  value: "/health",
}));

function deployment(text: string) {
  const selector = { matchLabels: { app: "web" } };
  const script = `echo ${text} on $NODE >/www/index.html; httpd -p 8080 -h /www; ${IDLE}`;
  const main = shell("main", script, {
    env: [{ name: "NODE", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } }],
    readinessProbe: { httpGet: { path: "/", port: 8080 }, periodSeconds: 1 },
    // The time that each node's kube-proxy has to hear of its end.
    lifecycle: { preStop: { sleep: { seconds: 5 } } },
  });
  const spread = {
    maxSkew: 1,
    topologyKey: "kubernetes.io/hostname",
    whenUnsatisfiable: "DoNotSchedule",
    labelSelector: selector,
    matchLabelKeys: ["pod-template-hash"],
  };
  const spec = { containers: [main], topologySpreadConstraints: [spread], terminationGracePeriodSeconds: 30 };
  const template = { metadata: { labels: selector.matchLabels }, spec };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "web" },
    spec: { replicas: 2, selector, template },
  };
}

async function rollOut(text: string) {
  await kubectl(["apply", "-f", "-"], manifestText(deployment(text)));
  await kubectl(["rollout", "status", "deployment/web", "--timeout=120s"]);
}

beforeAll(async () => {
  await addHostAddress();
  const images = Object.fromEntries([...CONTROL_PLANE, "kube-proxy"].map((program) => [program, version]));
  const list = [
    "config",
    "images",
    "list",
    `--kubernetes-version=${version}`,
    `--image-repository=${IMAGE_REPOSITORY}`,
  ];
  const unused = (await run("kubeadm", ...list)).match(/^.*\/(coredns|pause):.*$/gm);
  first = await startMachine(3, { ...images, etcd: etcdVersion }, unused, cleanUp);
  second = await startMachine(4, { "kube-proxy": version }, [], cleanUp);
});

afterAll(() => cleanUp.disposeAsync());

test("kubeadm init brings up its control plane on podwright", async () => {
  first.write("/etc/kubeadm.yaml", manifestText(initConfiguration()));
  first.write("/etc/patches/etcd+json.json", JSON.stringify(ETCD_PATCH));
  const printed = await first.run(["kubeadm", "init", "--config=/etc/kubeadm.yaml", ...SKIPPED]);
  joinCommand =
    /^kubeadm join .*\\\n.*/m
      .exec(printed)?.[0]
      .trim()
      .split(/[\s\\]+/) ?? [];
  expect(joinCommand).toContain("--token");

  // kubeadm has seen that the node renews its certificate, and has restarted it on the stored one.
  expect(readFileSync(first.pathTo("/etc/kubernetes/kubelet.conf"), "utf8")).toContain("kubelet-client-current.pem");
  expect(first.log()).not.toContain("is ignored");
});

test("a second node joins with the printed token", async () => {
  const printed = await second.run([...joinCommand, "--node-name", second.name, ...socketOf(second), ...SKIPPED]);
  expect(printed).toContain("This node has joined the cluster");
  expect(await items<CertificateSigningRequest>("csr")).toMatchObject([
    { spec: { username: expect.stringMatching(/^system:bootstrap:/) }, status: { certificate: expect.any(String) } },
  ]);
  expect(existsSync(second.pathTo("/etc/kubernetes/bootstrap-kubelet.conf"))).toBe(false);

  for (const machine of [first, second]) await soon(async () => machine.useNetwork(await podCIDROf(machine)));
  await second.run(["systemctl", "restart", "kubelet"]);
  await soon(() => expect(second.log().match(/is registered with/g)).toHaveLength(2));
  await wait("--for=condition=Ready", "nodes", first.name, second.name);
  expect(await items("csr")).toHaveLength(1);
  expect(await second.run([...podwright, "status", "--node"])).toContain(`https://${first.ip}:6443`);
});

test("kube-proxy carries a rolling update across both, and drops no request", async () => {
  for (const [machine, other] of [
    [first, second],
    [second, first],
  ] as const) {
    await machine.routeTo({ podCIDR: await podCIDROf(other), ip: other.ip });
  }
  await kubectl(["create", "service", "nodeport", "web", "--tcp=80:8080", `--node-port=${NODE_PORT}`]);
  await rollOut("v1");
  await kubectl(["-n", "kube-system", "rollout", "status", "daemonset/kube-proxy", "--timeout=120s"]);
  const clusterIP = await kubectl(["get", "service", "web", "-o", "jsonpath={.spec.clusterIP}"]);
  const answersOf = (text: string) => [first, second].map(({ name }) => `${text} on ${name}`);
  for (const { metadata } of await items<ShownPod>("pods")) {
    const script = `for i in $(seq 30); do timeout 2 wget -qO- ${clusterIP} || exit; done | sort -u`;
    await soon(async () =>
      expect((await kubectl(["exec", metadata.name, "--", "sh", "-c", script])).trim().split("\n")).toEqual(
        answersOf("v1"),
      ),
    );
  }

  await using stack = new AsyncDisposableStack();
  const loads = [first, second].map(({ ip }) =>
    stack.use(startLoad({ url: `http://${ip}:${NODE_PORT}/`, clients: 2, pauseMs: 25, mostRequests: 20_000 })),
  );
  const answered = (text: string) => Promise.all(loads.flatMap((load) => answersOf(text).map(load.answered)));
  await answered("v1");
  const old = (await items<ShownPod>("pods")).map(({ metadata }) => `pod/${metadata.name}`);
  await rollOut("v2");
  await wait("--for=delete", ...old);
  await answered("v2");
  for (const load of loads) expect((await load.stop()).failures).toEqual([]);
});

test("the control plane shows as mirror pods, which no restart of the agent has disturbed", async () => {
  await soon(async () => {
    const pods = await items<ShownPod>("pods", "-n", "kube-system", "-l", "tier=control-plane");
    expect(
      pods.map(({ metadata, status }) => [metadata.name, isReady(status), status.containerStatuses?.[0]?.restartCount]),
    ).toEqual(CONTROL_PLANE.map((name) => [`${name}-${first.name}`, true, 0]));
  });
  expect(await kubectl(["logs", "-n", "kube-system", `etcd-${first.name}`])).toContain(etcdVersion);
});

if (containerd) {
  test("kubeadm reset leaves no container, mount or file of a pod, and none comes back when the node joins again", async () => {
    const reset = async (machine: KubeadmMachine) => {
      await machine.run(["kubeadm", "reset", "--force", ...socketOf(machine)]);
      expect(await criContainers(machine.containerd.client)).toEqual([]);
      expect(readdirSync(machine.pathTo("/var/lib/kubelet"))).toEqual([]);
      expect(await machine.run(["cat", "/proc/mounts"])).not.toMatch(/ \/var\/lib\/(kubelet|podwright)/);
    };
    await reset(second);
    const old = await items<ShownPod>("pods", `--field-selector=spec.nodeName=${second.name}`);
    await kubectl(["delete", "pods", "--all", "--force"]);
    await kubectl(["delete", "node", second.name]);
    const known = second.log().length;
    await second.run([...joinCommand, "--node-name", second.name, ...socketOf(second)]);
    await wait("--for=condition=Ready", "nodes", second.name);
    expect(old.map(({ metadata }) => second.log().includes(metadata.name, known))).toEqual([false]);
    for (const machine of [second, first]) await reset(machine);
  });
}
