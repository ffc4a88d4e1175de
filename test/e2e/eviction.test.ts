import { expect } from "bun:test";
import { mkdirSync } from "node:fs";
import { isReady } from "../../core/model/pod";
import { run } from "../../scripts/tool";
import { eventually } from "../support/eventually";
import { rootTest } from "../support/needs";
import { testNode } from "../support/node";
import { IDLE, shell } from "../support/pods";
import { replicated } from "../support/workloads";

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
