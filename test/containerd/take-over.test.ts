import { afterAll, beforeAll, expect, setDefaultTimeout, test } from "bun:test";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { allContainerStatuses, isFinished, isReady } from "../../core/model/pod";
import { testCluster } from "../support/cluster";
import { criContainer, criContainers } from "../support/cri";
import { eventuallyPasses } from "../support/eventually";
import { kubeletHost } from "../support/kubelet-host";
import { startLoad } from "../support/load";
import { configMap, IDLE, idle, manifestText, oneShot, pod, secret, shell, webServer } from "../support/pods";
import type { TestProcess } from "../support/process";

setDefaultTimeout(180_000);

// Each test goes on from where the last one left the node.
const cluster = await testCluster();
const cleanUp = new AsyncDisposableStack();
const NAMESPACE = "take-over";
let host: Awaited<ReturnType<typeof kubeletHost>>;
let agent: TestProcess;
let load: ReturnType<typeof startLoad>;

const kubectl = (...args: string[]) => cluster.kubectlOutput(["-n", NAMESPACE, ...args]);
const apply = (objects) =>
  cluster.kubectlOutput(["-n", NAMESPACE, "apply", "-f", "-"], { stdin: manifestText(objects) });
const onHost = (one) => ({ ...one, spec: { ...one.spec, nodeName: host.name, terminationGracePeriodSeconds: 2 } });
const pods = async () =>
  Object.fromEntries(
    JSON.parse(await kubectl("get", "pods", "-o", "json")).items.map((one) => [one.metadata.name, one]),
  );
const soon = (assertions) =>
  eventuallyPasses(assertions, { timeoutMs: 60_000, context: () => agent.log().slice(-6000) });
const inPod = async (name: string, script: string) =>
  (await kubectl("exec", name, "-c", "main", "--", "sh", "-c", script)).trim();
const podFolder = ({ metadata }) => host.pathTo(`/var/lib/kubelet/pods/${metadata.uid}`);

const probe = { httpGet: { path: "/", port: 8080 }, periodSeconds: 2, timeoutSeconds: 10 };
const sized = (requests, limits) => ({ resources: { requests, limits } });
const web = (name, more = {}) =>
  pod(name, { containers: [webServer("main", 8080, { readinessProbe: probe, ...more })] });

/** It has every kind of volume, and counts how often its init container and its hook have run. */
function stateful(name: string) {
  const volumes = [
    { name: "disk", emptyDir: {} },
    { name: "memory", emptyDir: { medium: "Memory" } },
    { name: "settings", configMap: { name: "settings" } },
    { name: "keys", secret: { secretName: "keys" } },
    { name: "facts", downwardAPI: { items: [{ path: "labels", fieldRef: { fieldPath: "metadata.labels" } }] } },
    { name: "host", hostPath: { path: join(host.folder, "data"), type: "DirectoryOrCreate" } },
  ];
  const volumeMounts = volumes.map(({ name: volume }) => ({
    name: volume,
    mountPath: `/${volume}`,
    ...(volume === "host" && { subPath: name }),
  }));
  const postStart = { exec: { command: ["sh", "-c", "echo hook >>/memory/runs"] } };
  return pod(name, {
    volumes,
    initContainers: [
      shell("init", "echo init >>/disk/runs; echo kept >/host/file", { volumeMounts }),
      idle("sidecar", { restartPolicy: "Always" }),
    ],
    containers: [shell("main", `echo ${name} runs; ${IDLE}`, { volumeMounts, lifecycle: { postStart } })],
  });
}

/** Returns all that a restart would change, by what containerd runs and by what the API server is told. */
async function fingerprint() {
  const running = (await criContainers(host.containerd.client)).filter(({ State }) => State === "running");
  const reported = Object.values(await pods()).map(({ metadata, status }) => [
    metadata.name,
    metadata.uid,
    status.phase,
    // A kubelet that restarts forgets the address of a pod that has ended.
    isFinished(status) || status.podIP,
    allContainerStatuses(status).map(({ containerID, restartCount }) => `${containerID} ${restartCount}`),
  ]);
  return { running: running.map(({ Id }) => Id).sort(), reported };
}

async function allReady(count: number) {
  await soon(async () => {
    const settled = Object.values(await pods()).filter(({ status }) => isReady(status) || status.phase === "Succeeded");
    expect(settled).toHaveLength(count);
  });
}

/** An agent that gets a new ConfigMap into these pods has been through all of its pods. */
async function reachedByEdit(version: string, names: string[]) {
  await apply([configMap("settings", { version }), secret("keys", { version })]);
  for (const name of names)
    await soon(async () => expect(await inPod(name, "cat /settings/version /keys/version")).toBe(version + version));
}

beforeAll(async () => {
  host = await kubeletHost(cluster, 5, cleanUp);
  await cluster.kubectlOutput(["create", "namespace", NAMESPACE]);
  writeFileSync(
    join(host.manifests, "static.yaml"),
    manifestText({ ...web("static"), metadata: { name: "static", namespace: NAMESPACE } }),
  );
  agent = await host.startKubelet();
  await apply([configMap("settings", { version: "1" }), secret("keys", { version: "1" })]);
  await soon(() => kubectl("get", "serviceaccount", "default"));
  await apply(
    [
      ...["a", "b", "c"].map(stateful),
      oneShot("done", "echo finished >/dev/termination-log"),
      pod("host-network", { hostNetwork: true }),
      pod("shared", { shareProcessNamespace: true, containers: [idle("main"), idle("other")] }),
      web("guaranteed", sized({ cpu: "20m", memory: "32Mi" }, { cpu: "20m", memory: "32Mi" })),
      ...Array.from({ length: 11 }, (_, index) => web(`burstable-${index}`, sized({ cpu: "10m" }, { memory: "32Mi" }))),
      ...Array.from({ length: 11 }, (_, index) => web(`web-${index}`, { startupProbe: probe })),
    ].map(onHost),
  );
  await allReady(30);
  await criContainer(
    host.containerd.client,
    (await pods())["web-1"].status.containerStatuses[0].containerID.split("//")[1],
  ).kill();
  await soon(async () =>
    expect((await pods())["web-1"].status.containerStatuses[0]).toMatchObject({ restartCount: 1, ready: true }),
  );
  const url = `http://${(await pods())["web-0"].status.podIP}:8080/`;
  load = cleanUp.use(startLoad({ url, clients: 2, pauseMs: 50, timeoutMs: 20_000, mostRequests: 20_000 }, host));
});

afterAll(() => cleanUp.disposeAsync());

test("it refuses beside a running kubelet, and names a pod that needs what it lacks", async () => {
  const before = await fingerprint();
  expect(await host.tryPodwright()).toMatchObject({ code: 1, stderr: expect.stringContaining("a kubelet is running") });
  await agent.stop();
  const csi = join(podFolder((await pods()).b), "volumes/kubernetes.io~csi");
  mkdirSync(join(csi, "pvc-1"), { recursive: true });
  const cpus = host.pathTo("/var/lib/kubelet/cpu_manager_state");
  writeFileSync(cpus, JSON.stringify({ entries: { [(await pods()).a.metadata.uid]: { main: "1" } } }));
  const { code, stderr } = await host.tryPodwright();
  expect([code, stderr.match(/take-over\/.*/g).sort()]).toEqual([
    1,
    ["take-over/a uses CPUs of its own from the CPU manager", 'take-over/b uses the CSI volume "pvc-1"'],
  ]);
  rmSync(cpus);
  rmSync(csi, { recursive: true });
  expect(await fingerprint()).toEqual(before);
});

test("podwright takes the kubelet's 30 pods with no restart, and none stops being ready", async () => {
  const before = await fingerprint();
  const readySince = async () =>
    Object.values(await pods()).map(({ status }) => [
      status.startTime,
      status.conditions.find(({ type }) => type === "Ready").lastTransitionTime,
    ]);
  const since = await readySince();
  const token = "cat /var/run/secrets/kubernetes.io/serviceaccount/token";
  const containerOfA = criContainer(
    host.containerd.client,
    (await pods()).a.status.containerStatuses[0].containerID.split("//")[1],
  );
  const kubeletsToken = await containerOfA.run(["sh", "-c", token]);

  agent = await host.startPodwright();
  await reachedByEdit("2", ["a", "b", "c"]);
  expect(await fingerprint()).toEqual(before);
  expect(await readySince()).toEqual(since);
  expect(await inPod("a", "cat /disk/runs /memory/runs /host/file")).toBe("init\nhook\nkept");
  expect(await inPod("a", token)).toMatch(/^ey/);
  expect(await inPod("a", token)).not.toBe(kubeletsToken);
  expect(await kubectl("logs", "a", "-c", "main")).toBe("a runs\n");
  expect((await pods()).done.status.containerStatuses[0].state.terminated.message).toBe("finished\n");
  expect(await host.cli("status", "--check")).toMatchObject({ code: 0 });
});

test("it restarts and deletes those pods, and makes new ones", async () => {
  const { b, c } = await pods();
  await criContainer(host.containerd.client, b.status.containerStatuses[0].containerID.split("//")[1]).kill();
  await kubectl("delete", "pod", "c");
  await apply(
    [stateful("d"), stateful("e"), web("later", sized({ cpu: "10m" }, { cpu: "500m", memory: "32Mi" }))].map(onHost),
  );
  await soon(async () =>
    expect((await pods()).b.status.containerStatuses[0]).toMatchObject({ restartCount: 1, ready: true }),
  );
  await allReady(32);
  expect(await inPod("b", "cat /disk/runs /memory/runs")).toBe("init\nhook\nhook");

  const memoryCgroup = (qos: string, { metadata }) =>
    ["memory", ""]
      .map((tree) => join("/sys/fs/cgroup", tree, host.cgroupRoot, "kubepods", qos, `pod${metadata.uid}`))
      .find(existsSync);
  await soon(() => expect([existsSync(podFolder(c)), memoryCgroup("besteffort", c)]).toEqual([false, undefined]));
  expect(readFileSync(join(host.folder, "data/c/file"), "utf8")).toBe("kept\n");
  const { later } = await pods();
  const limit = ["memory.limit_in_bytes", "memory.max"]
    .map((file) => join(memoryCgroup("burstable", later), file))
    .find(existsSync);
  expect(Number(readFileSync(limit, "utf8"))).toBe(32 * 2 ** 20);
  const id = later.status.containerStatuses[0].containerID.split("//")[1];
  expect(existsSync(host.pathTo(`/var/log/pods/${NAMESPACE}_later_${later.metadata.uid}/main/0.log`))).toBe(true);
  expect(
    await Bun.$`readlink ${host.pathTo(`/var/log/containers/later_${NAMESPACE}_main-${id}.log`)}`.text(),
  ).toEndWith("/main/0.log\n");
});

test("the kubelet takes the node back with no restart, and cleans up after podwright's pods", async () => {
  const before = await fingerprint();
  await agent.stop("SIGKILL");
  agent = await host.startKubelet();
  await reachedByEdit("3", ["a", "b", "d", "e"]);
  await allReady(32);
  expect(await fingerprint()).toEqual(before);
  expect(await inPod("d", "cat /disk/runs /memory/runs")).toBe("init\nhook");
  expect(await kubectl("logs", "d", "-c", "main")).toBe("d runs\n");

  const { e } = await pods();
  await kubectl("delete", "pod", "e");
  await soon(() => expect(existsSync(podFolder(e))).toBe(false));
  expect(readFileSync(join(host.folder, "data/e/file"), "utf8")).toBe("kept\n");
});

test("podwright takes it a second time, and a pod that went meanwhile stays away", async () => {
  const before = await fingerprint();
  await agent.stop();
  agent = await host.startPodwright();
  await reachedByEdit("4", ["a", "d"]);
  expect(await fingerprint()).toEqual(before);
  expect(agent.log()).not.toContain(`${NAMESPACE}/e`);
  const { failures, answers } = await load.stop();
  expect([failures, Object.keys(answers)]).toEqual([[], ["hello"]]);
});

test("an edit to a static pod that it has taken over replaces that pod", async () => {
  const edited = { ...web("static"), metadata: { name: "static", namespace: NAMESPACE, labels: { edited: "yes" } } };
  writeFileSync(join(host.manifests, "static.yaml"), manifestText(edited));
  await soon(async () => {
    const mirror = (await pods())[`static-${host.name}`];
    expect([mirror.metadata.labels, isReady(mirror.status)]).toEqual([{ edited: "yes" }, true]);
  });
});
