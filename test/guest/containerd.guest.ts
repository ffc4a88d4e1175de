import { beforeAll, expect, test } from "bun:test";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Check } from "../../cli/status/check";
import { PAUSE_IMAGE, writeImages } from "../../scripts/lab/image-archives";
import { CNI_PLUGINS } from "../../scripts/lab/packages";
import { run } from "../../scripts/tool";
import type { ShownPod } from "../support/node";
import { IDLE, idle, pod, shell, webServer } from "../support/pods";
import { CONFIG, containerIdOf, inPod, isGone, MANIFESTS, patiently, waitForPod, write } from "./installed";

const MI = 2 ** 20;
const CONTAINERD_CONFIG = `version = 3
[plugins."io.containerd.cri.v1.images"]
pinned_images.sandbox = "${PAUSE_IMAGE}"
[plugins."io.containerd.cri.v1.runtime"]
cni.bin_dirs = ["${CNI_PLUGINS}"]
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
`;

const TOP = "/sys/fs/cgroup/kubepods.slice";
const folder = mkdtempSync(join(tmpdir(), "containerd-"));
const read = (cgroup: string, ...files: string[]) =>
  files.map((file) => readFileSync(join(cgroup, file), "utf8").trim());
const limitsOf = (cgroup: string) => read(cgroup, "memory.max", "cpu.max", "cpu.weight");
const podSlices = () => run("systemctl", "list-units", "--all", "--plain", "--no-legend", "kubepods*-pod*.slice");
let guaranteed: ShownPod;
let burstable: ShownPod;

/** Returns the folder that the kubelet would give a pod's cgroup. */
function sliceOf({ metadata, status }: ShownPod) {
  const name = `pod${metadata.uid.replaceAll("-", "_")}.slice`;
  const qos = status.qosClass?.toLowerCase();
  return qos === "guaranteed" ? `${TOP}/kubepods-${name}` : `${TOP}/kubepods-${qos}.slice/kubepods-${qos}-${name}`;
}

beforeAll(async () => {
  // The machine becomes one with no Docker, and a new node. Empty folders cover the old node's.
  await run("systemctl", "stop", "podwright", "docker.socket", "docker");
  await run("systemctl", "mask", "--runtime", "docker.socket", "docker");
  for (const path of ["/var/lib/podwright", MANIFESTS]) await run("mount", "--bind", mkdtempSync(`${path}-`), path);
  mkdirSync("/etc/containerd", { recursive: true });
  writeFileSync("/etc/containerd/config.toml", CONTAINERD_CONFIG);
  await run("systemctl", "restart", "containerd");
  for (const archive of await writeImages(join(folder, "images")))
    await run("ctr", "--namespace", "k8s.io", "images", "import", archive);

  const probes = {
    startupProbe: { exec: { command: ["test", "-d", "/www"] }, timeoutSeconds: 60, failureThreshold: 10 },
    readinessProbe: { httpGet: { port: 8080 }, timeoutSeconds: 30 },
  };
  const server = webServer("main", 8080, { resources: { limits: { cpu: "200m", memory: "64Mi" } }, ...probes });
  write("guaranteed", pod("guaranteed", { containers: [server] }));
  const busy = shell("main", `dd if=/dev/zero bs=20M count=1 | sleep 3600 & while :; do :; done & ${IDLE}`, {
    resources: { requests: { cpu: "40m" }, limits: { cpu: "50m", memory: "64Mi" } },
  });
  const beside = idle("beside", { resources: { limits: { cpu: "100m", memory: "32Mi" } } });
  write("burstable", pod("burstable", { containers: [beside, busy] }));
  writeFileSync(CONFIG, "paths: [pods]\nroot-dir: /var/lib/kubelet\n");
  await run("systemctl", "start", "podwright");
  guaranteed = await waitForPod("guaranteed");
  burstable = await waitForPod("burstable");
});

test("pods have the kubelet's slices, whose limits outlast a reload of systemd", async () => {
  const expectLimits = () => {
    expect(limitsOf(sliceOf(guaranteed))).toEqual([String(64 * MI), "20000 100000", "8"]);
    expect(limitsOf(sliceOf(burstable))).toEqual([String(96 * MI), "15000 100000", "6"]);
    expect(limitsOf(`${TOP}/kubepods-burstable.slice`)).toEqual(["max", "max 100000", "6"]);
    expect(limitsOf(TOP)).toEqual(["max", "max 100000", "39"]);
  };
  expectLimits();
  await run("systemctl", "daemon-reload");
  expectLimits();
});

test("a container's scope is in its pod's slice, with its own limits and OOM score", () => {
  const scopeOf = (one: ShownPod) => `${sliceOf(one)}/cri-containerd-${containerIdOf(one)}.scope`;
  const files = ["memory.max", "memory.swap.max", "cpu.max"];
  expect(read(scopeOf(guaranteed), ...files)).toEqual([String(64 * MI), "0", "20000 100000"]);
  expect(read(scopeOf(burstable), ...files)).toEqual([String(32 * MI), "0", "10000 100000"]);
  const [pid] = read(scopeOf(guaranteed), "cgroup.procs")[0].split("\n");
  expect(readFileSync(`/proc/${pid}/oom_score_adj`, "utf8")).toBe("-997\n");
});

test("top gives the cgroups' figures", async () => {
  const taken = async () => Number(read(sliceOf(burstable), "memory.current")[0]) > 20 * MI;
  await patiently(taken, "the memory to be taken");
  const [top] = JSON.parse(await run("podwright", "top", "burstable", "-o", "json")).items;
  expect(top.memoryBytes.used).toBeWithin(20 * MI, 32 * MI);
  expect(top.cpuMillis.used).toBeWithin(20, 80);
});

test("under its unit, the agent copies files into a container and out of it", async () => {
  writeFileSync(join(folder, "sent"), "there and back");
  await run("podwright", "cp", join(folder, "sent"), "guaranteed:/www/copied");
  expect(await inPod("guaranteed", "cat /www/copied")).toBe("there and back");
  await run("podwright", "cp", "guaranteed:/www/copied", join(folder, "received"));
  expect(readFileSync(join(folder, "received"), "utf8")).toBe("there and back");
});

test("the agent and containerd are measured by their units, and no check fails", async () => {
  const { systemContainers, checks } = JSON.parse(await run("podwright", "status", "--node", "-o", "json"));
  expect(systemContainers.slice(0, 2).map(({ cgroup }) => cgroup)).toEqual([
    "/system.slice/podwright.service",
    "/system.slice/containerd.service",
  ]);
  expect((checks as Check[]).filter(({ result }) => !["ok", "skipped"].includes(result))).toEqual([]);
});

test("a restarted agent deletes a pod with its slice, and leaves the other's", async () => {
  await run("systemctl", "restart", "podwright");
  rmSync(`${MANIFESTS}/burstable.yaml`);
  await isGone("burstable");
  expect([existsSync(sliceOf(burstable)), existsSync(sliceOf(guaranteed))]).toEqual([false, true]);
  expect((await podSlices()).match(/^\S+/gm)).toEqual([sliceOf(guaranteed).replace(`${TOP}/`, "")]);
  expect(containerIdOf(await waitForPod("guaranteed"))).toBe(containerIdOf(guaranteed));
});
