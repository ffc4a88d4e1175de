import { afterAll, beforeAll, expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Event, Node } from "kubernetes-types/core/v1";
import { isFinished, isReady, type Pod } from "../../core/model/pod";
import { type JoinedNode, testCluster } from "../support/cluster";
import { BUSYBOX } from "../support/engine";
import { eventually, eventuallyPasses } from "../support/eventually";
import { IDLE, oneShot, pod, shell } from "../support/pods";

const cluster = await testCluster();
const { admin } = cluster;
const PODS = "/api/v1/namespaces/default/pods";
const MI = 2 ** 20;
let node: JoinedNode;
let watched: Pod;

const get = <T>(path: string, query = {}) => admin.request<T>({ method: "GET", path, query });
const ofNode = (path: string) => cluster.kubectlOutput(["get", "--raw", `/api/v1/nodes/${node.name}/proxy${path}`]);
const place = (body) =>
  admin.request<Pod>({ method: "POST", path: PODS, body: { ...body, spec: { ...body.spec, nodeName: node.name } } });
const once = (name: string, condition) =>
  eventually(async () => {
    const found = await get<Pod>(`${PODS}/${name}`);
    return condition(found.status) && found;
  });
const eventsOf = async (name: string) =>
  (await get<{ items: Event[] }>("/api/v1/events", { fieldSelector: `involvedObject.name=${name}` })).items;
const write = (path: string, mebibytes: number) => `dd if=/dev/zero of=${path} bs=1M count=${mebibytes} 2>/dev/null`;

function writer(name: string, script: string, emptyDir: object, more: object = {}) {
  const volumeMounts = [{ name: "v", mountPath: "/v" }];
  return pod(name, {
    containers: [shell("main", `${script}; echo hello; ${IDLE}`, { volumeMounts, ...more })],
    volumes: [{ name: "v", emptyDir }],
  });
}

beforeAll(async () => {
  node = await cluster.joinNode(["--max-pods", "17", "--eviction-hard", "nodefs.available<1Mi"]);
  const limits = { cpu: "500m", memory: "64Mi", "ephemeral-storage": "5Mi" };
  const readinessProbe = { exec: { command: ["test", "-e", "/done"] }, periodSeconds: 1 };
  await place(writer("over-rootfs", write("/f", 10), {}, { resources: { limits } }));
  await place(writer("over-volume", write("/v/f", 10), { sizeLimit: "5Mi" }));
  const script = `${write("/f", 1)}; ${write("/v/f", 2)}; touch /done`;
  await place(
    writer("watched", script, {}, { readinessProbe, resources: { limits: { cpu: "500m", memory: "64Mi" } } }),
  );
  watched = await once("watched", isReady);
});
afterAll(() => node?.dispose());

test("a collector finds a pod's log under /var/log", async () => {
  const id = watched.status.containerStatuses[0].containerID.replace("docker://", "");
  const log = await eventually(
    () => readFileSync(`/var/log/containers/watched_default_main-${id}.log`, "utf8") || false,
  );
  expect(JSON.parse(log)).toMatchObject({ log: "hello\n", stream: "stdout" });
  expect(readFileSync(`/var/log/pods/default_watched_${watched.metadata.uid}/main/0.log`, "utf8")).toBe(log);
});

test("the summary has what a pod has on disk", async () => {
  const { pods } = JSON.parse(await ofNode("/stats/summary"));
  const stats = pods.find(({ podRef }) => podRef.name === "watched");
  const [{ rootfs, logs }] = stats.containers;
  const parts = [rootfs, logs, stats.volume.find(({ name }) => name === "v"), stats["ephemeral-storage"]];
  expect(parts.map(({ usedBytes }) => Math.floor(usedBytes / MI))).toEqual([1, 0, 2, 3]);
  expect(rootfs.capacityBytes).toBeGreaterThan(rootfs.availableBytes);
});

test("the metrics have what the usual dashboards select", async () => {
  const lines = (await ofNode("/metrics/cadvisor")).split("\n").filter((line) => line.includes('pod="watched"'));
  const values = (name: string, selector = /container="main"/) =>
    lines
      .filter((line) => line.startsWith(`container_${name}{`) && selector.test(line))
      .map((line) => Number(line.split(" ")[1]));
  for (const name of ["cpu_usage_seconds_total", "cpu_cfs_periods_total", "memory_working_set_bytes", "fs_usage_bytes"])
    expect([name, values(name).map(Math.sign)]).toEqual([name, [1]]);
  expect([values("spec_cpu_quota"), values("spec_memory_limit_bytes")]).toEqual([[50_000], [64 * MI]]);
  expect(values("network_receive_packets_total", /interface="eth0"/)).toEqual([expect.any(Number)]);
  expect(await ofNode("/metrics/probes")).toMatch(
    /^prober_probe_total\{container="main",.*pod="watched".*"successful"\} [1-9]/m,
  );
});

test("/configz has the settings", async () => {
  expect(JSON.parse(await ofNode("/configz")).kubeletconfig).toMatchObject({
    maxPods: 17,
    podLogsDir: "/var/log/pods",
    evictionHard: { "nodefs.available": "1Mi" },
  });
});

test("the Node has its images and events", async () => {
  const { status } = await get<Node>(`/api/v1/nodes/${node.name}`);
  expect(status.images).toContainEqual({ names: expect.arrayContaining([BUSYBOX]), sizeBytes: expect.any(Number) });
  await cluster.kubectlOutput(["cordon", node.name]);
  await eventuallyPasses(async () => {
    const described = await cluster.kubectlOutput(["describe", "node", node.name]);
    for (const reason of ["Starting", "NodeHasNoDiskPressure", "NodeReady", "NodeNotSchedulable"])
      expect(described).toMatch(new RegExp(`Normal +${reason} .* kubelet`));
  });
});

test.each([
  ["over-rootfs", "Pod ephemeral local storage usage exceeds the total limit of containers 5Mi. "],
  ["over-volume", 'Usage of EmptyDir volume "v" exceeds the limit "5Mi". '],
])("the pod %s is evicted, and its files go", async (name, message) => {
  const { status, metadata } = await once(name, isFinished);
  expect(status).toMatchObject({ phase: "Failed", reason: "Evicted", message });
  await eventuallyPasses(async () => {
    expect(await eventsOf(name)).toContainEqual(expect.objectContaining({ type: "Warning", reason: "Evicted" }));
    expect(existsSync(join(node.stateDir, "pods", metadata.uid))).toBe(false);
    expect(readdirSync("/var/log/pods").filter((folder) => folder.endsWith(metadata.uid))).toEqual([]);
  });
});

test("under pressure a pod is evicted as a disruption, and a new one is rejected", async () => {
  await node.agent.stop();
  // Every machine has less than that free.
  await node.startAgent(["--eviction-hard", "memory.available<99.99%"]);
  await place(oneShot("latecomer", "true"));
  expect((await once("latecomer", isFinished)).status).toMatchObject({
    reason: "Evicted",
    message: "Pod was rejected: The node had condition: [MemoryPressure]. ",
  });
  const { status } = await once("watched", isFinished);
  expect(status.message).toStartWith("The node was low on resource: memory.");
  expect(status.conditions).toContainEqual(
    expect.objectContaining({ type: "DisruptionTarget", status: "True", reason: "TerminationByKubelet" }),
  );
  expect((await eventsOf(node.name)).map(({ reason }) => reason)).toEqual(
    expect.arrayContaining(["NodeHasInsufficientMemory", "EvictionThresholdMet"]),
  );
});
