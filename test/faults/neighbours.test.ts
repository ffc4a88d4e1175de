import { expect, test } from "bun:test";
import { IDLE } from "../support/pods";
import { AuditedNode, idOf, job } from "./audited-node";

test.concurrent("a killed sandbox is rebuilt by the restart policy", async () => {
  await using node = new AuditedNode();
  await node.startHousehold([job("once", IDLE)]);
  await node.until("once", () => node.lines("once").length === 1);
  for (const name of ["keeper", "once"]) await (await node.sandboxOf(name)).kill();
  await node.expectRuns(2);
  await node.until("once", ({ status }) => status.phase === "Failed");
  expect(node.lines("once")).toEqual(["ran"]);
  await node.finish();
}, 90_000);

test.concurrent("a second agent is refused, and two nodes with the same pods on one engine keep to their own", async () => {
  await using one = new AuditedNode();
  await using other = new AuditedNode();
  const keeper = await one.startHousehold();
  await other.startHousehold();
  const refusal = { code: 1, stderr: expect.stringContaining(`another agent is running on ${one.stateDir}`) };
  expect(await one.cli(["run", other.manifestsDir])).toMatchObject(refusal);
  await other.finish();

  // It has the first node's name too, and wants no pod: any that it took for its own would be an orphan.
  const namesake = ["--state-dir", `${other.dir}/namesake`];
  expect((await one.cli(["sync", "--delete", "pod/keeper", ...namesake])).stdout).not.toContain("deleted");
  expect(idOf(await one.expectRuns(1))).toBe(idOf(keeper));
  await one.finish();
}, 90_000);
