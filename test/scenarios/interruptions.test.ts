import { describe, expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { engineTimeout } from "../../core/lib/errors";
import { SANDBOX_NAME } from "../../core/model/container-config";
import { idle, pod } from "../support/pods";
import { startWorld, type World } from "../support/world";

/** Ends the containers of `job` at these times after a shutdown begins, while the engine cannot be asked. */
async function shutDown(world: World, exits: [container: string, afterMs: number, code: number][]) {
  world.runtime.setAway(true);
  for (const [container, afterMs, code] of exits) {
    const { id } = world.find("job", container);
    world.clock.after(afterMs, () => world.runtime.exit(id, code));
  }
  await world.advance(2 * MINUTE);
  world.runtime.setAway(false);
  await world.advance(2 * SECOND);
}

/** Runs something just before the first call that fits. */
function beforeCall(world: World, fits: (call) => boolean, action: (call) => unknown) {
  const undo = world.runtime.intercept(async (call, phase) => {
    if (phase !== "before" || !fits(call)) return;
    undo();
    await action(call);
  });
}

describe("a run that is cut short", () => {
  test.each([
    [0, 100, 0],
    [8 * SECOND, 0, 0],
    [MINUTE, 0, 0],
    [0, 0, 255],
  ])("at %d ms, its sandbox at %d ms, with exit code %d, is no success", async (mainMs, sandboxMs, code) => {
    for (const [restartPolicy, phase, restartCount] of [
      ["OnFailure", "Running", 1],
      ["Never", "Failed", 0],
    ]) {
      await using world = await startWorld();
      await world.sync(pod("job", { restartPolicy }));
      await shutDown(world, [
        ["main", mainMs, code],
        [SANDBOX_NAME, sandboxMs, code],
      ]);
      expect(await world.status("job")).toMatchObject({ phase, containerStatuses: [{ restartCount }] });
      const { state, lastState } = await world.container("job");
      expect(state.terminated ?? lastState.terminated).toMatchObject({
        exitCode: code,
        reason: code === 0 ? "Interrupted" : "Error",
      });
    }
  });

  test("is not one whose sandbox was killed just after, as a removal does", async () => {
    await using world = await startWorld();
    await world.sync(pod("job", { restartPolicy: "OnFailure" }));
    await shutDown(world, [
      ["main", 0, 0],
      [SANDBOX_NAME, 100, 137],
    ]);
    expect(await world.status("job")).toMatchObject({ phase: "Succeeded", containerStatuses: [{ restartCount: 0 }] });
  });

  test("is not one that ended well before its sandbox", async () => {
    await using world = await startWorld();
    await world.sync(pod("job", { restartPolicy: "OnFailure" }));
    await shutDown(world, [
      ["main", 0, 0],
      [SANDBOX_NAME, 20 * SECOND, 0],
    ]);
    expect((await world.status("job")).phase).toBe("Succeeded");
    expect(world.count("createContainer")).toBe(1);
  });

  test("runs again without the container that had finished", async () => {
    await using world = await startWorld();
    await world.sync(pod("job", { restartPolicy: "OnFailure", containers: [idle("quick"), idle("slow")] }));
    await world.exit("job", "quick", 0);
    await shutDown(world, [
      ["slow", 0, 0],
      [SANDBOX_NAME, 0, 0],
    ]);
    expect(world.running()).toEqual(["slow"]);
    await world.exit("job", "slow", 0);
    expect((await world.status("job")).phase).toBe("Succeeded");
  });

  test("by the agent, for want of a sandbox, is no success either", async () => {
    await using world = await startWorld();
    await world.sync(pod("job", { restartPolicy: "OnFailure" }));
    await world.runtime.remove(world.find("job", SANDBOX_NAME).id);
    await world.advance();
    expect(await world.container("job")).toMatchObject({
      restartCount: 1,
      lastState: { terminated: { exitCode: 0, reason: "Interrupted" } },
    });
  });

  test("is told from a finished one when it all happens while the agent looks", async () => {
    await using world = await startWorld();
    await world.sync(pod("job", { restartPolicy: "Never" }));
    const [main, sandbox] = [world.find("job").id, world.find("job", SANDBOX_NAME).id];
    beforeCall(
      world,
      ({ method, args }) => method === "inspect" && args[0].id === main.id,
      async () => {
        await new Promise((resolve) => world.clock.after(1, resolve));
        for (const id of [main, sandbox]) world.runtime.exit(id, 0);
      },
    );
    await world.advance(2 * MINUTE);
    expect((await world.status("job")).phase).toBe("Failed");
  });

  test("is no success when its sandbox was pruned while no agent ran", async () => {
    await using world = await startWorld();
    await world.sync(pod("job", { restartPolicy: "Never" }));
    world.crash();
    world.runtime.exit(world.find("job", SANDBOX_NAME).id, 0);
    world.runtime.prune();
    world.runtime.exit(world.find("job").id, 0);
    await world.start();
    expect((await world.container("job")).state.terminated).toMatchObject({ exitCode: 0, reason: "Interrupted" });
  });

  test("is no success when a prune takes its sandbox while the agent looks", async () => {
    await using world = await startWorld();
    await world.sync(pod("job", { restartPolicy: "Never" }));
    const sandbox = world.find("job", SANDBOX_NAME).id;
    beforeCall(
      world,
      ({ method, args }) => method === "inspect" && args[0].id === sandbox.id,
      () => world.runtime.prune(),
    );
    await shutDown(world, [
      ["main", 0, 0],
      [SANDBOX_NAME, 0, 0],
    ]);
    expect((await world.status("job")).phase).toBe("Failed");
  });
});

describe("a call that takes effect after its deadline", () => {
  const timeOut = () => {
    throw engineTimeout("it took too long");
  };

  test("leaves no container behind when it creates one for a pod that has gone", async () => {
    await using world = await startWorld();
    beforeCall(world, ({ method }) => method === "createSandbox", timeOut);
    await world.sync(pod("web"));
    await world.delete(pod("web"));
    await world.runtime.createSandbox(world.runtime.calls.find(({ method }) => method === "createSandbox").args[0]);
    expect(world.runtime.all()).toHaveLength(1);
    await world.advance(MINUTE);
    expect(world.runtime.all()).toEqual([]);
    expect([await world.names(), await world.problems()]).toEqual([[], []]);
  });

  test("does not let a version that is put back start beside the one that it replaces", async () => {
    await using world = await startWorld();
    beforeCall(world, ({ method }) => method === "createSandbox", timeOut);
    await world.sync(pod("web"));
    const [late] = world.runtime.calls.find(({ method }) => method === "createSandbox").args;
    world.runtime.behave("other", { ignoresStop: true });
    await world.sync(pod("web", { containers: [idle("other")] }));
    await world.runtime.createSandbox(late);
    await world.sync(pod("web"));
    expect(world.running()).toEqual(["other"]);
    await world.advance(30 * SECOND);
    expect(world.running()).toEqual(["main"]);
  });

  test("does not start the sandbox of a deleted pod beside its successor's", async () => {
    await using world = await startWorld();
    beforeCall(world, ({ method }) => method === "start", timeOut);
    await world.sync(pod("web"));
    const late = world.find("web", SANDBOX_NAME).id;
    const release = world.runtime.hang("remove");
    await world.sync(pod("web", { containers: [idle("other")] }));
    await world.runtime.start(late);
    await world.advance(SECOND);
    expect(world.runtime.running().map(({ id }) => id)).toEqual([late]);
    release();
    await world.advance(MINUTE);
    expect([world.running(), world.runtime.all().length]).toEqual([["other"], 2]);
  });

  test("does not change a final phase when it starts a container", async () => {
    await using world = await startWorld();
    beforeCall(world, ({ method }) => method === "start" && world.runtime.find("web", "main"), timeOut);
    await world.sync(pod("web"));
    world.runtime.failAlways("remove");
    await world.delete(pod("web"));
    expect((await world.status("web")).phase).toBe("Failed");
    await world.runtime.start(world.find("web").id);
    await world.advance();
    expect(await world.status("web")).toMatchObject({
      phase: "Failed",
      containerStatuses: [{ state: { terminated: { exitCode: 0 } } }],
    });
  });
});

test("a pod that is known only from its ended containers waits for its name", async () => {
  await using world = await startWorld();
  await world.sync(pod("web"));
  world.loseDatabase();
  for (const { id } of world.runtime.running()) world.runtime.exit(id, 255);
  world.runtime.behave("other", { ignoresStop: true });
  world.runtime.seedPod({ podName: "web", source: "sync", containers: ["other"] });
  await world.start();
  await world.sync(pod("web"));
  expect(world.running()).toEqual(["other"]);
  await world.advance(30 * SECOND);
  expect(world.running()).toEqual(["main"]);
  expect((await world.container("web")).restartCount).toBe(1);
});

test("an orphan that has only a sandbox gives up its name", async () => {
  await using world = await startWorld();
  world.crash();
  world.runtime.seedPod({ podName: "web", source: "sync", containers: [] });
  await world.start();
  await world.sync(pod("web"));
  expect(world.runtime.all().map(({ identity }) => identity.container)).toEqual([SANDBOX_NAME, "main"]);
});
