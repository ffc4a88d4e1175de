import { expect, test } from "bun:test";
import { readFileSync, writeFileSync } from "node:fs";
import { run } from "../../scripts/tool";
import { IDLE, secret, shell } from "../support/pods";
import { replicated } from "../support/workloads";
import { CONFIG, containerIdOf, patiently, podNamed, waitForPod, write } from "./installed";

const availableKi = () => Number(/^MemAvailable:\s*(\d+)/m.exec(readFileSync("/proc/meminfo", "utf8"))?.[1]);

test("when memory runs short a workload's pod is evicted, and a restart of the unit stops no other", async () => {
  const before = containerIdOf(await podNamed("web"));
  const thresholdKi = availableKi() - 200 * 1024;
  writeFileSync(CONFIG, `paths: [pods]\neviction-hard: ["memory.available<${thresholdKi}Ki"]\n`);
  await run("systemctl", "restart", "podwright");
  writeFileSync(CONFIG, "paths: [pods]\n");

  const containers = [shell("main", `dd if=/dev/zero bs=500M count=1 | sleep 3600 & ${IDLE}`)];
  write("hog", replicated("Deployment", "hog", {}, { containers }));
  const log = () => run("journalctl", "--unit=podwright", "--output=cat");
  await patiently(async () => /hog-0.*The node was low on resource: memory/.test(await log()), "the eviction");
  await patiently(async () => availableKi() > thresholdKi, "the memory to come back");
  expect(containerIdOf(await waitForPod("web"))).toBe(before);
  write("hog", secret("unused-too", {}));
});
