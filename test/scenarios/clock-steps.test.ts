import { describe, expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { idle, pod } from "../support/pods";
import { startWorld, type World } from "../support/world";

const HOUR = 60 * MINUTE;

/** Leaves it at the beginning of a back-off of 10 s. */
async function crashTwice(world: World) {
  await world.sync(pod("web"));
  for (const _ of [1, 2]) await world.exit("web", "main", 1);
}

/** `happened` must turn true after that long, and no sooner. */
async function expectAfter(world: World, ms: number, happened: () => boolean | Promise<boolean>) {
  await world.advance(ms - SECOND);
  expect(await happened()).toBe(false);
  await world.advance(SECOND);
  expect(await happened()).toBe(true);
}

describe.each([
  ["back", -HOUR],
  ["forward", HOUR],
])("with the clock set %s", (_, stepMs) => {
  const step = async (world: World) => {
    world.clock.step(stepMs);
    // The return of the engine wakes every worker, before its wait is over.
    world.runtime.setAway(true);
    await world.advance(2 * SECOND);
    world.runtime.setAway(false);
  };

  test("a back-off keeps its length", async () => {
    await using world = await startWorld();
    await crashTwice(world);
    await step(world);
    await expectAfter(world, 8 * SECOND, () => world.running().length === 1);
  });

  test.each(["before", "after"])("a grace period that begins %s that keeps its length", async (when) => {
    await using world = await startWorld();
    world.runtime.behave("main", { ignoresStop: true });
    await world.sync(pod("web"));
    if (when === "after") world.clock.step(stepMs);
    await world.delete(pod("web"));
    await (when === "before" ? step(world) : world.advance(2 * SECOND));
    await expectAfter(world, 28 * SECOND, () => world.running().length === 0);
  });

  test("activeDeadlineSeconds keeps its length", async () => {
    await using world = await startWorld();
    await world.sync(pod("web", { activeDeadlineSeconds: 600 }));
    await step(world);
    await expectAfter(world, 598 * SECOND, async () => (await world.status("web")).phase === "Failed");
  });

  test("a failed action is tried again on time", async () => {
    await using world = await startWorld();
    await world.sync(pod("web"));
    world.runtime.failNext("signal");
    await world.delete(pod("web"));
    world.clock.step(stepMs);
    await expectAfter(world, 10 * SECOND, () => world.running().length === 0);
  });

  test("a new container's probes begin", async () => {
    await using world = await startWorld();
    const livenessProbe = { exec: { command: ["true"] }, initialDelaySeconds: 0 };
    await world.sync(pod("web", { containers: [idle("main", { livenessProbe })] }));
    await world.advance(SECOND);
    await world.restart();
    world.clock.step(stepMs);
    world.runtime.intercept((call, phase) => {
      if (call.method === "start" && phase === "after") world.find("web").startedAt -= SECOND;
    });
    await world.exit("web", "main", 1);
    const before = world.count("runCommand");
    await world.advance(35 * SECOND);
    expect(world.count("runCommand") - before).toBeGreaterThanOrEqual(3);
  });
});

test("a clock that was set back while no agent ran makes no wait longer than it can be", async () => {
  await using world = await startWorld();
  await crashTwice(world);
  world.crash();
  world.clock.step(-HOUR);
  await world.start();
  await expectAfter(world, 10 * SECOND, () => world.running().length === 1);
});
