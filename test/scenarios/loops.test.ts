import { expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { World } from "../support/world";

test("a background loop that dies fails the health check, and comes back", async () => {
  await using world = new World();
  let broken = false;
  const memory = () => {
    if (broken) throw new Error("cannot read meminfo");
  };
  await world.start({ pressure: { disk: () => world.lowDisk, memory, pids: () => undefined } });
  broken = true;
  await world.advance(MINUTE);
  expect(world.agent.health()).toBe("the loop that checks the node's conditions failed: cannot read meminfo");
  broken = false;
  world.lowDisk = "the disk is low";
  await world.advance(2 * MINUTE + 30 * SECOND);
  expect(world.agent.health()).toBeUndefined();
  expect(world.log).toContain("the disk is low");
});
