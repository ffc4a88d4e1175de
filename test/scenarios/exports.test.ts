import { expect, test } from "bun:test";
import { MINUTE } from "../../core/lib/clock";
import { pod } from "../support/pods";
import { replicated } from "../support/workloads";
import { startWorld } from "../support/world";

test("a followed pod is left to the workload that made it, while another file has that", async () => {
  await using world = await startWorld();
  const names = async () => (await world.agent.view.snapshot()).pods.map(({ pod }) => pod.metadata.name);
  const ownerReferences = [{ apiVersion: "apps/v1", kind: "DaemonSet", name: "agent", controller: true }];
  await world.write("pods.yaml", pod("agent-x2k4q", {}, { ownerReferences }));
  expect(await names()).toEqual(["agent-x2k4q"]);
  await world.write("sets.yaml", replicated("DaemonSet", "agent"));
  await world.advance(MINUTE);
  expect(await names()).toEqual(["agent-0"]);
  await world.restart();
  await world.advance(MINUTE);
  expect(await names()).toEqual(["agent-0"]);
});
