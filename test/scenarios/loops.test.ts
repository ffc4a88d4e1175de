import { expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { World } from "../support/world";

test("a background loop that dies fails the health check, and comes back", async () => {
  await using world = new World();
  let broken = false;
  const readGauges = () => {
    if (broken) throw new Error("cannot read meminfo");
    return world.gauges;
  };
  await world.start({ readGauges });
  broken = true;
  await world.advance(MINUTE);
  expect(world.agent.health()).toBe("the loop that checks the node's conditions failed: cannot read meminfo");
  broken = false;
  world.leaveDiskFree(2 ** 20);
  await world.advance(2 * MINUTE + 30 * SECOND);
  expect(world.agent.health()).toBeUndefined();
  expect(world.log).toContainEqual(expect.stringContaining("/state has less than 256Mi free"));
});
