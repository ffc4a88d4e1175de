import { beforeAll, expect, test } from "bun:test";
import { readFileSync, readlinkSync } from "node:fs";
import type { Check } from "../../cli/status/check";
import { systemClock } from "../../core/lib/clock";
import { run } from "../../scripts/tool";
import { IDLE, idle, oneShot, pod, secret, shell, webServer } from "../support/pods";
import { service } from "../support/services";
import { ask, containerIdOf, inPod, patiently, waitForPod, write } from "./installed";

const MI = 2 ** 20;
const limits = { cpu: "200m", memory: "64Mi" };
const cgroupOf = (id: string) => `/system.slice/docker-${id}.scope`;
const read = (id: string, file: string) => readFileSync(`/sys/fs/cgroup${cgroupOf(id)}/${file}`, "utf8").trim();
let web: string;

// The tests after the reboot expect these too.
beforeAll(async () => {
  const volumeMounts = ["key", "data"].map((name) => ({ name, mountPath: `/${name}` }));
  const volumes = [
    { name: "key", secret: { secretName: "key" } },
    { name: "data", persistentVolumeClaim: { claimName: "data" } },
  ];
  const readinessProbe = { httpGet: { port: 8080 }, timeoutSeconds: 30 };
  const server = webServer("main", 8080, { resources: { limits }, volumeMounts, readinessProbe });
  const storage = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } };
  write("web", [
    secret("key", { value: "hidden" }),
    { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: "data" }, spec: storage },
    pod("web", { containers: [server], volumes }, { labels: { app: "web" } }),
    service("web", { type: "NodePort", ports: [{ port: 80, targetPort: 8080, nodePort: 30080 }] }),
    pod("watcher", { containers: [idle("main", { securityContext: { privileged: true } })] }),
  ]);
  web = containerIdOf(await waitForPod("web"));
  await waitForPod("watcher");
});

test("limits and the OOM score reach the container's scope", () => {
  const files = ["memory.max", "memory.swap.max", "cpu.max"];
  expect(files.map((file) => read(web, file))).toEqual([String(64 * MI), "0", "20000 100000"]);
  const [pid] = read(web, "cgroup.procs").split("\n");
  expect(readFileSync(`/proc/${pid}/oom_score_adj`, "utf8")).toBe("-997\n");
});

test("under its unit, the agent keeps a Secret in memory and gives a Service its address", async () => {
  expect(await inPod("web", "stat -f -c %T /key; cat /key/value; echo kept > /data/file")).toBe("tmpfs\nhidden");
  await patiently(async () => (await inPod("watcher", "wget -qO- -T 20 web")) === "hello", "the Service");
});

test("only a privileged container sees the node's cgroups", async () => {
  const script = "readlink /proc/self/ns/cgroup; test -d /sys/fs/cgroup/system.slice && echo all || echo own";
  expect(await inPod("watcher", script)).toBe(`${readlinkSync("/proc/1/ns/cgroup")}\nall`);
  expect(await inPod("web", script)).toEndWith("\nown");
});

test("a container that outgrows its memory is OOMKilled", async () => {
  const containers = [shell("main", "exec dd if=/dev/zero of=/dev/null bs=200M count=1", { resources: { limits } })];
  write("greedy", oneShot("greedy", "", { containers }));
  const { status } = await waitForPod("greedy", ({ status }) => status.phase === "Failed");
  expect(status.containerStatuses?.[0]?.state?.terminated).toMatchObject({ reason: "OOMKilled", exitCode: 137 });
});

test("stats and top give the cgroup's figures", async () => {
  const script = `dd if=/dev/zero bs=20M count=1 | sleep 3600 & while :; do :; done & ${IDLE}`;
  write(
    "busy",
    pod("busy", { containers: [shell("main", script, { resources: { limits: { ...limits, cpu: "50m" } } })] }),
  );
  const id = containerIdOf(await waitForPod("busy"));
  await patiently(async () => Number(read(id, "memory.current")) > 20 * MI, "the memory to be taken");

  const { pods } = await ask("/stats/summary");
  const { memory } = pods.find(({ podRef }: { podRef: { name: string } }) => podRef.name === "busy").containers[0];
  expect(memory.workingSetBytes).toBeWithin(20 * MI, 30 * MI);
  expect(memory.rssBytes).toBeWithin(20 * MI, 30 * MI);

  const [top] = JSON.parse(await run("podwright", "top", "busy", "-o", "json")).items;
  expect(top.memoryBytes.used).toBeWithin(20 * MI, 30 * MI);
  expect(top.cpuMillis.used).toBeWithin(20, 80);
  write("busy", secret("unused", {}));
});

test("the agent and the engine are measured by their units, and no check fails", async () => {
  const { systemContainers, checks } = JSON.parse(await run("podwright", "status", "--node", "-o", "json"));
  const [agent, engine] = systemContainers;
  expect([agent.cgroup, engine.cgroup]).toEqual(["/system.slice/podwright.service", "/system.slice/docker.service"]);
  expect([agent.pid, engine.pid]).toEqual([undefined, undefined]);
  const troubled = (checks as Check[]).filter(({ result }) => result !== "ok");
  expect(troubled.map(({ name }) => name)).toEqual(["Live restore"]);
});

// Only a cluster asks for a resize, so this is the call that the agent would make.
test("a resize reaches the scope, and outlasts a reload of systemd", async () => {
  const owner = await run("docker", "inspect", "--format", '{{index .Config.Labels "io.podwright.owner"}}', web);
  const resources = { memoryLimitBytes: 96 * MI, cpuLimitMillis: 400, cpuShares: 409 };
  // Loading it takes long here.
  const { createDockerRuntime } = await import("../../core/docker/runtime");
  await createDockerRuntime({ owner: owner.trim(), clock: systemClock }).resize(
    { runtime: "docker", id: web },
    resources,
  );
  await run("systemctl", "daemon-reload");
  expect([read(web, "memory.max"), read(web, "cpu.max")]).toEqual([String(96 * MI), "40000 100000"]);
});
