import { afterAll, beforeAll, describe, expect, setDefaultTimeout, test } from "bun:test";
import { existsSync, mkdirSync, readFileSync, rmdirSync } from "node:fs";
import { dirname } from "node:path";
import { findCgroups, foldersOf, named } from "../../core/host/cgroups";
import { isReady } from "../../core/model/pod";
import type { NodeReport } from "../../core/model/view";
import { run } from "../../scripts/tool";
import { docker } from "../support/engine";
import { eventually } from "../support/eventually";
import { rootTest } from "../support/needs";
import { type TestNode, testNode } from "../support/node";
import { IDLE, idle, oneShot, pod, shell } from "../support/pods";
import { removeImage, startRegistry } from "../support/registry";
import { replicated } from "../support/workloads";

setDefaultTimeout(90_000);

const cgroupsOf = (pid: number) => readFileSync(`/proc/${pid}/cgroup`, "utf8");
const reportOf = async (node: TestNode): Promise<NodeReport> =>
  JSON.parse((await node.cli(["status", "--node", "-o", "json"])).stdout);
const isRunning = ({ status }: { status: { phase?: string } }) => status.phase === "Running";

describe("a node with reservations and room for two pods", () => {
  let node: TestNode;
  let agentPid: number;
  const hostPort = 20_000 + Math.floor(Math.random() * 10_000);
  const onPort = (name: string) => {
    const resources = { requests: { cpu: "50m", memory: "16Mi" } };
    const ports = [{ containerPort: 80, hostPort, hostIP: "127.0.0.1" }];
    return pod(name, { containers: [idle("main", { ports, resources })] });
  };

  beforeAll(async () => {
    node = testNode();
    node.write("first.yaml", onPort("first"));
    const reservations = ["--system-reserved", "cpu=200m,memory=128Mi", "--kube-reserved", "memory=64Mi"];
    agentPid = (await node.startAgent(["--max-pods", "2", ...reservations])).pid;
    await node.waitForPod("first", isRunning);
  });
  afterAll(() => node.dispose());

  test("leaves the agent in the cgroups that it was started in", () => {
    expect(cgroupsOf(agentPid)).toBe(cgroupsOf(process.pid));
  });

  test("shows what is reserved, requested and used", async () => {
    const { capacity, allocatable, requested, systemContainers } = await reportOf(node);
    expect(capacity.cpuMillis - allocatable.cpuMillis).toBe(200);
    expect(capacity.memoryBytes - allocatable.memoryBytes).toBe(192 * 2 ** 20);
    expect(requested).toEqual({ cpuMillis: 50, memoryBytes: 16 * 2 ** 20, pods: 1 });
    expect(systemContainers).toMatchObject([{ name: "kubelet", pid: agentPid }, { name: "runtime" }, { name: "misc" }]);

    const { stdout } = await node.cli(["status", "--node"]);
    expect(stdout).toMatch(/^ {2}Memory +\S+ +128Mi +64Mi +\S+ +16Mi$/m);
    expect(stdout).toMatch(new RegExp(`^ {2}agent +kube: 64Mi +[\\d.]+Mi +\\S+s +process ${agentPid}\\b`, "m"));
    expect(stdout).toMatch(/^ {2}system +system: 200m CPU, 128Mi .*--system-cgroup$/m);
    for (const type of ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"]) expect(stdout).toContain(type);

    const summary = await (await node.request("/stats/summary")).json();
    const stats = Object.fromEntries(summary.node.systemContainers.map((one: { name: string }) => [one.name, one]));
    expect(stats.kubelet.reserved).toEqual({ name: "kube", memoryBytes: 64 * 2 ** 20 });
    expect(stats.kubelet.cpu.usageNanoCores).toBeGreaterThanOrEqual(0);
    expect(stats.kubelet.memory.workingSetBytes).toBeGreaterThan(2 ** 20);
    expect(stats.misc).toEqual({ name: "misc", reserved: { name: "system", cpuMillis: 200, memoryBytes: 2 ** 27 } });
    expect(stats.pods.memory.workingSetBytes).toBe(summary.pods[0].memory.workingSetBytes);
  });

  test("refuses a taken port and a third pod, and admits each when the cause clears", async () => {
    node.write("rival.yaml", onPort("rival"));
    const refused = await node.waitForPod("rival", ({ status }) => status.reason === "NodePorts");
    expect(refused.status).toMatchObject({ phase: "Pending", message: expect.stringContaining("default/first") });
    node.write("second.yaml", pod("second"));
    await node.waitForPod("second", isRunning);
    node.remove("first.yaml");
    await node.waitForPod("rival", isRunning);

    node.write("third.yaml", pod("third"));
    await node.waitForPod("third", ({ status }) => status.reason === "OutOfpods");
    node.remove("second.yaml");
    await node.waitForPod("third", isRunning);
  });
});

// Eviction and image collection each wait for a round of their own, so the tests run together.
describe.concurrent("a node of its own", () => {
  test.each([
    [["--system-reserved", "cpu=9000"], "come to 9000000m of cpu"],
    [["--runtime-cgroup", "/podwright-no-such-cgroup"], "--runtime-cgroup: there is no cgroup"],
  ])("does not start with %j", async (flags, complaint) => {
    await using node = testNode();
    expect(await node.cli(["run", ...flags])).toMatchObject({ code: 2, stderr: expect.stringContaining(complaint) });
  });

  rootTest("the agent moves itself, and nothing else, into the cgroup that is named for it", async () => {
    const node = testNode();
    const [parent, cgroup] = [`/podwright-${node.name}`, `/podwright-${node.name}/agent`];
    const cgroups = findCgroups("/proc");
    const folders = cgroups ? foldersOf(cgroups, named(cgroup)) : [];
    try {
      const { pid } = await node.startAgent(["--agent-cgroup", cgroup, "--system-cgroup", parent]);
      expect(cgroupsOf(pid)).toContain(`:${cgroup}\n`);
      for (const folder of folders) expect(readFileSync(`${folder}/cgroup.procs`, "utf8")).toBe(`${pid}\n`);
      const [agent, , system] = (await reportOf(node)).systemContainers;
      expect([agent?.cgroup, agent?.pid, system?.cgroup]).toEqual([cgroup, undefined, parent]);
      expect(agent?.usage?.cpuNanoseconds).toBeGreaterThan(0);
      expect(system?.usage?.memory?.workingSetBytes).toBeGreaterThan(0);
    } finally {
      await node.dispose();
      for (const folder of [...folders, ...folders.map(dirname)]) if (existsSync(folder)) rmdirSync(folder);
    }
  });

  test("collects an image that an earlier sync pulled, and none that is the user's or wanted", async () => {
    const registry = await startRegistry();
    const node = testNode();
    const nickname = `${registry.host}/nickname`;
    try {
      const names = ["unused", "own", "renamed", "wanted"];
      const images = await Promise.all(names.map(async (name) => (await registry.push(name, "1")).byTag));
      const [unused = "", own = "", renamed = "", wanted = ""] = images;
      await Array.fromAsync(await docker.pull(own));
      const containers = images.map((image, index) => shell(`c${index}`, "true", { image, imagePullPolicy: "Always" }));
      const file = node.write("../job.yaml", oneShot("job", "", { containers }));
      expect(await node.cli(["sync", file, "--wait", "completed"])).toMatchObject({ code: 0 });
      expect(await node.cli(["sync", file, "--delete"])).toMatchObject({ code: 0 });
      await docker.getImage(renamed).tag({ repo: nickname });

      const waiting = { containers: [idle("main", { image: wanted })], nodeSelector: { absent: "label" } };
      node.write("waiting.yaml", pod("waiting", waiting));
      const agent = await node.startAgent(["--image-gc-high-threshold", "0", "--minimum-image-ttl-duration", "0"]);
      await agent.waitFor(/no more of the images that podwright pulled can go/);
      const tags = (await docker.listImages()).flatMap(({ RepoTags }) => RepoTags ?? []);
      expect(images.filter((image) => tags.includes(image))).toEqual([own, renamed, wanted]);
      expect(agent.log()).toContain(`Removed the unused image ${unused}`);
    } finally {
      await node.dispose();
      await removeImage(nickname);
      await registry.dispose();
    }
  });

  rootTest("the pod that fills the disk is evicted, which frees it, and then returns", async () => {
    await using node = testNode();
    mkdirSync(node.stateDir, { mode: 0o700 });
    await run("mount", "-t", "tmpfs", "-o", "size=64m,mode=700", "tmpfs", node.stateDir);
    const thresholds = ["--eviction-hard", "nodefs.available<50%", "--low-diskspace-threshold-mb", "1"];
    const agent = await node.startAgent([...thresholds, "--eviction-pressure-transition-period", "2s"]);
    const withScratch = {
      containers: [shell("main", IDLE, { volumeMounts: [{ name: "v", mountPath: "/v" }] })],
      volumes: [{ name: "v", emptyDir: {} }],
    };
    node.write(
      "apps.yaml",
      ["bystander", "hog"].map((name) => replicated("Deployment", name, {}, withScratch)),
    );
    const [bystander, hog] = await Promise.all(
      ["bystander-0", "hog-0"].map((name) => node.waitForPod(name, ({ status }) => isReady(status))),
    );

    await node.cli(["exec", "hog-0", "--", "dd", "if=/dev/zero", "of=/v/f", "bs=1M", "count=40"]);
    await eventually(() => agent.log().includes("The node was low on resource: ephemeral-storage"));
    await node.waitForPod("hog-0", ({ metadata, status }) => metadata.uid !== hog.metadata.uid && isReady(status));
    expect((await node.cli(["exec", "hog-0", "--", "ls", "/v"])).stdout).toBe("");
    expect((await node.pod("bystander-0")).status).toEqual(bystander.status);
  });
});
