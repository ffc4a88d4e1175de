import { expect, test } from "bun:test";
import { idle, pod } from "../support/pods";
import { startWorld } from "../support/world";

test("a limit that the engine drops is not in the status, and the pod says so", async () => {
  await using world = await startWorld();
  world.runtime.facts.ignoredLimits = ["cpu"];
  const limited = idle("main", { resources: { limits: { cpu: "1", memory: "64Mi" } } });
  await world.sync([pod("web", { containers: [limited] }), pod("free")]);
  expect((await world.container("web")).resources.limits).toEqual({ memory: "64Mi" });
  expect((await world.view("web")).warnings).toEqual([expect.stringContaining("without its cpu limit")]);
  expect((await world.reasons("web")).filter((reason) => reason === "LimitIgnored")).toHaveLength(1);
  expect(await world.reasons("free")).not.toContain("LimitIgnored");
});
