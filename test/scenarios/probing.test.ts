import { describe, expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { idle, pod } from "../support/pods";
import { startWorld } from "../support/world";

const probe = (word, more = {}) => ({ exec: { command: [word] }, ...more });

/** One pod whose probes pass while their word is in `passing`. */
async function probed(probes, { passing = [], policy = {}, spec = {}, behaviour = {} } = {}) {
  const world = await startWorld(policy);
  const words = new Set(passing);
  world.runtime.onCommand(([word]) => ({ exitCode: words.has(word) ? 0 : 1, output: `${word} says no` }));
  world.runtime.behave("main", behaviour);
  const web = pod("web", { containers: [idle("main", probes)], ...spec });
  const since = world.clock.now();
  await world.sync(web);
  const times = (word) =>
    world.runtime.calls
      .filter(({ method, args }) => method === "runCommand" && args[1][0] === word)
      .map(({ at }) => (at - since) / SECOND);
  const ready = async () => (await world.condition("web", "Ready")).status === "True";
  return Object.assign(world, { web, passing: words, times, ready, since });
}

describe("the first probe", () => {
  test.each([
    ["no delay", {}, {}, [10, 20]],
    ["an explicit 0", { initialDelaySeconds: 0 }, {}, [0, 10, 20]],
    ["a delay of 3", { initialDelaySeconds: 3 }, {}, [3, 13]],
    ["no delay and a node default of 0", {}, { probeInitialDelayMs: 0 }, [0, 10, 20]],
  ])("with %s comes when the delay ends", async (_, more, policy, times) => {
    await using world = await probed(
      { readinessProbe: probe("ready", more), livenessProbe: probe("live", more) },
      { passing: ["live"], policy },
    );
    await world.advance(20 * SECOND);
    expect([world.times("ready"), world.times("live")]).toEqual([times, times]);
    expect(await world.ready()).toBe(false);
    expect((await world.status("web")).podIP).toBeString();
  });
});

describe("a startup probe", () => {
  test("holds back the others, and Ready follows as soon as it passes", async () => {
    const others = {
      readinessProbe: probe("ready", { initialDelaySeconds: 0 }),
      livenessProbe: probe("live", { initialDelaySeconds: 0 }),
    };
    await using world = await probed(
      { startupProbe: probe("up", { periodSeconds: 1, failureThreshold: 60 }), ...others },
      { passing: ["ready", "live"] },
    );
    await world.advance(14 * SECOND);
    expect(await world.container("web")).toMatchObject({ started: false, ready: false });
    world.passing.add("up");
    await world.advance(SECOND);
    expect(await world.ready()).toBe(true);
    expect([world.times("up")[0], world.times("ready"), world.times("live")]).toEqual([0, [15], [15]]);
    await world.restart();
    await world.advance(MINUTE);
    expect(world.times("up")).toHaveLength(16);
  });

  test("that fails stops the container with its own grace period, under Never too", async () => {
    const startupProbe = probe("up", { failureThreshold: 1, terminationGracePeriodSeconds: 3 });
    const spec = { restartPolicy: "Never", terminationGracePeriodSeconds: 600 };
    await using world = await probed({ startupProbe }, { spec, behaviour: { ignoresStop: true } });
    await world.advance(3 * SECOND - 1);
    expect(world.running()).toEqual(["main"]);
    await world.advance(1);
    expect((await world.status("web")).phase).toBe("Failed");
  });
});

describe("a liveness probe", () => {
  test("restarts the container at its third failure in a row, and counts the repeats", async () => {
    await using world = await probed({ livenessProbe: probe("live") }, { spec: { restartPolicy: "OnFailure" } });
    await world.advance(30 * SECOND - 1);
    expect(await world.container("web")).toMatchObject({ restartCount: 0, ready: true });
    await world.advance(1);
    expect(await world.container("web")).toMatchObject({ restartCount: 1, lastState: { terminated: { exitCode: 0 } } });
    const unhealthy = (await world.agent.view.events()).filter(({ reason }) => reason === "Unhealthy");
    expect(unhealthy).toMatchObject([{ count: 3, message: "Liveness probe failed: live says no" }]);
  });

  test("judges nothing while the engine is away", async () => {
    const probes = { livenessProbe: probe("ok"), readinessProbe: probe("ok") };
    await using world = await probed(probes, { passing: ["ok"] });
    await world.advance(10 * SECOND);
    world.runtime.setAway(true);
    await world.advance(5 * MINUTE);
    world.runtime.setAway(false);
    await world.advance(SECOND);
    expect(await world.container("web")).toMatchObject({ restartCount: 0, ready: true });
    expect(await world.reasons("web")).not.toContain("Unhealthy");
  });

  test("ends when the pod is terminating", async () => {
    await using world = await probed(
      { livenessProbe: probe("live", { periodSeconds: 1 }) },
      { behaviour: { ignoresStop: true } },
    );
    await world.delete(world.web);
    await world.advance(29 * SECOND);
    expect(world.times("live")).toEqual([]);
  });
});

describe("readiness", () => {
  test.each([true, false])("that is %p does not flicker when the agent restarts", async (ready) => {
    const readinessProbe = probe("ready", { successThreshold: 2 });
    await using world = await probed({ readinessProbe }, { passing: ready ? ["ready"] : [] });
    await world.advance(MINUTE);
    const before = await world.status("web");
    expect(await world.ready()).toBe(ready);
    // One result the other way crosses no threshold.
    world.passing[ready ? "delete" : "add"]("ready");
    await world.restart();
    await world.advance(9 * SECOND);
    expect(await world.status("web")).toEqual(before);
  });

  test("begins as failed again in a restarted container", async () => {
    await using world = await probed({ readinessProbe: probe("ready") }, { passing: ["ready"] });
    await world.advance(10 * SECOND);
    await world.exit("web", "main", 1);
    expect(await world.container("web")).toMatchObject({ state: { running: {} }, ready: false });
    await world.advance(10 * SECOND);
    expect(await world.ready()).toBe(true);
  });
});
