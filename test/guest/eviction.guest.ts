import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { run } from "../../scripts/tool";
import { IDLE, oneShot } from "../support/pods";
import { ask, CONFIG, containerIdOf, podNamed, waitForPod, write } from "./installed";

const MI = 2 ** 20;

test("when memory runs short the hungriest pod is evicted, and a restart of the unit stops no other", async () => {
  const before = containerIdOf(await podNamed("web"));
  const { availableBytes } = (await ask("/stats/summary")).node.memory;
  const threshold = `memory.available<${availableBytes - 300 * MI}`;
  writeFileSync(CONFIG, `paths: [pods]\neviction-hard: ["${threshold}"]\n`);
  await run("systemctl", "restart", "podwright");

  write("hog", oneShot("hog", `dd if=/dev/zero bs=600M count=1 | sleep 3600 & ${IDLE}`));
  const { status } = await waitForPod("hog", ({ status }) => status.reason === "Evicted");
  expect(status.message).toContain("memory");
  expect(containerIdOf(await waitForPod("web"))).toBe(before);
  await waitForPod("watcher");

  write("hog", []);
  writeFileSync(CONFIG, "paths: [pods]\n");
});
