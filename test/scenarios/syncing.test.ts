import { describe, expect, test } from "bun:test";
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { createPodSetup } from "../../core/volumes/pod-setup";
import { configMap, idle, pod } from "../support/pods";
import { startWorld } from "../support/world";

/** The times at which one pod was observed, in seconds from `since`. */
function syncTimes(world, uid, since) {
  const lists = world.runtime.calls.filter(
    ({ method, args, at }) => method === "list" && args[0] === uid && at > since,
  );
  return [...new Set(lists.map(({ at }) => (at - since) / SECOND))];
}

describe("a pod's worker", () => {
  test("resyncs on its own schedule, which an event resets", async () => {
    await using world = await startWorld();
    const { changes } = await world.sync([pod("a"), pod("b")]);
    const [a, b] = changes.map(({ uid }) => uid);
    // The first relist wakes both once more.
    await world.advance(20 * SECOND);
    const since = world.clock.now();
    await world.advance(30 * SECOND);
    await world.exit("a", "main", 1);
    await world.advance(100 * SECOND);
    expect(syncTimes(world, a, since)).toEqual([30, 40, 103]);
    expect(syncTimes(world, b, since)).toEqual([63, 126]);
  });

  test("tries again 10 s after a failed sync, and never takes a failure for an empty pod", async () => {
    await using world = await startWorld();
    const { changes } = await world.sync(pod("web"));
    await world.advance(20 * SECOND);
    const since = world.clock.now();
    world.runtime.failAlways("inspect");
    await world.advance(85 * SECOND);
    expect(syncTimes(world, changes[0].uid, since)).toEqual([63, 73, 83]);
    expect(world.count("createContainer")).toBe(1);
    expect(await world.container("web")).toMatchObject({ ready: true, restartCount: 0 });
  });

  test("is not held up by another pod's hung call", async () => {
    await using world = await startWorld();
    world.runtime.intercept(({ method, args }) =>
      method === "createContainer" && args[0].identity.podName === "stuck" ? new Promise(() => {}) : undefined,
    );
    await world.sync([pod("stuck"), pod("free")]);
    expect((await world.status("free")).phase).toBe("Running");
  });

  test("sets startTime once, and moves a condition's time only when it changes", async () => {
    await using world = await startWorld();
    await world.sync(pod("web"));
    await world.advance(MINUTE);
    await world.exit("web", "main", 1);
    await world.advance(5 * SECOND);
    world.crash();
    await world.exit("web", "main", 1);
    await world.advance(3 * SECOND);
    await world.start();
    const { startTime, conditions } = await world.status("web");
    expect(startTime).toBe("2030-01-01T00:00:00Z");
    expect(conditions.map(({ type, status, lastTransitionTime }) => [type, status, lastTransitionTime])).toEqual([
      ["PodReadyToStartContainers", "True", startTime],
      ["Initialized", "True", startTime],
      ["Ready", "False", "2030-01-01T00:01:05Z"],
      ["ContainersReady", "False", "2030-01-01T00:01:05Z"],
      ["PodScheduled", "True", startTime],
    ]);
  });

  test("goes on restarting with a full disk, and removes no container whose exit is not stored", async () => {
    await using world = await startWorld({ maxRestartBackoffMs: SECOND });
    await world.sync(pod("web"));
    world.diskFull = true;
    for (let round = 0; round < 3; round++) {
      await world.exit("web", "main", 1);
      await world.advance(SECOND);
    }
    expect((await world.container("web")).restartCount).toBe(3);
    expect(world.count("remove")).toBe(0);
    world.diskFull = false;
    await world.advance(10 * SECOND);
    expect(world.count("remove")).toBe(2);
  });

  test("may look after a container called constructor", async () => {
    await using world = await startWorld();
    await world.sync(pod("web", { containers: [idle("constructor")] }));
    expect(await world.container("web", "constructor")).toMatchObject({ ready: true });
  });
});

describe("noticing changes", () => {
  test("a relist finds an exit whose event was lost", async () => {
    await using world = await startWorld();
    await world.sync(pod("web"));
    await world.advance(20 * SECOND);
    world.runtime.dropEvents = true;
    await world.exit("web", "main", 1);
    expect(world.running()).toEqual([]);
    await world.advance(20 * SECOND);
    expect(world.running()).toEqual(["main"]);
  });

  test("nothing is planned while the engine is away, and its return wakes every pod", async () => {
    await using world = await startWorld();
    await world.sync(pod("web"));
    world.runtime.setAway(true);
    await world.advance();
    expect(world.agent.health()).toContain("cannot reach the engine");
    await world.exit("web", "main", 1);
    await world.advance(MINUTE + 3 * SECOND);
    expect(await world.container("web")).toMatchObject({ restartCount: 0, state: { running: {} } });
    expect(await world.reasons("web")).not.toContain("FailedSync");
    world.runtime.setAway(false);
    await world.advance(SECOND);
    expect(world.agent.health()).toBeUndefined();
    expect((await world.container("web")).restartCount).toBe(1);
  });
});

describe("pulling", () => {
  const web = (more = {}) => pod("web", { containers: [idle("main", { image: "web:1", ...more })] });

  test("is announced before and after", async () => {
    await using world = await startWorld();
    world.runtime.images.pullable.add("web:1");
    await world.sync(web());
    expect(await world.reasons("web")).toEqual(["Pulling", "Pulled", "Created", "Started", "Ready"]);
  });

  test("backs off, doubling, and shows as ErrImagePull and then ImagePullBackOff", async () => {
    await using world = await startWorld();
    const since = world.clock.now();
    await world.sync(web());
    expect((await world.container("web")).state.waiting.reason).toBe("ErrImagePull");
    await world.advance(5 * SECOND);
    expect((await world.container("web")).state.waiting.reason).toBe("ImagePullBackOff");
    expect((await world.reasons("web")).slice(0, 2)).toEqual(["Pulling", "Failed"]);
    await world.restart();
    await world.advance(16 * MINUTE);
    const pulls = world.runtime.calls.filter(({ method }) => method === "pull");
    expect(pulls.map(({ at }) => (at - since) / SECOND)).toEqual([0, 10, 30, 70, 150, 310, 610, 910]);
  });

  test("names the image while it backs off, and runs the pod once the image is pushed", async () => {
    await using world = await startWorld();
    await world.sync(web());
    await world.advance(5 * SECOND);
    expect((await world.container("web")).state.waiting).toMatchObject({
      reason: "ImagePullBackOff",
      message: expect.stringContaining('Back-off pulling image "web:1"'),
    });
    world.runtime.images.pullable.add("web:1");
    await world.advance(5 * SECOND);
    expect(world.running()).toEqual(["main"]);
  });

  test("stops backing off when the image is built by hand", async () => {
    await using world = await startWorld();
    await world.sync(web());
    await world.advance(160 * SECOND);
    world.runtime.images.add("web:1");
    await world.advance(10 * SECOND);
    expect(world.running()).toEqual(["main"]);
  });

  test("under Always comes before each run; under Never, not at all", async () => {
    await using world = await startWorld();
    world.runtime.images.pullable.add("web:1");
    await world.sync(web({ imagePullPolicy: "Never" }));
    expect((await world.container("web")).state.waiting.reason).toBe("ErrImageNeverPull");
    await world.sync(web({ imagePullPolicy: "Always" }));
    await world.exit("web", "main", 1);
    expect(world.count("pull")).toBe(2);
  });

  test("that hangs blocks neither deletion nor another pod", async () => {
    await using world = await startWorld();
    world.runtime.hang("pull");
    await world.sync([web(), pod("other")]);
    await world.delete(web());
    expect(await world.names()).toEqual(["other"]);
    expect(world.running()).toEqual(["main"]);
  });

  test("is repeated when the image is removed before the container is created", async () => {
    await using world = await startWorld();
    world.runtime.images.pullable.add("web:1");
    const undo = world.runtime.intercept(({ method }) => {
      if (method !== "createContainer") return;
      undo();
      world.runtime.images.remove("web:1");
    });
    await world.sync(web());
    await world.advance(SECOND);
    expect(world.running()).toEqual(["main"]);
  });
});

describe("after the loss of the database", () => {
  test("a wanted pod is adopted with its count, and an unwanted one is removed", async () => {
    await using world = await startWorld();
    await world.write("kept.yaml", pod("kept"));
    await world.write("gone.yaml", pod("gone"));
    await world.exit("kept", "main", 1);
    const { containerID } = await world.container("kept");
    const unwanted = world.find("gone");
    world.loseDatabase();
    await world.remove("gone.yaml");
    await world.start();
    expect(await world.container("kept")).toMatchObject({ containerID, restartCount: 1, ready: true });
    expect(unwanted.signals.map(({ signal }) => signal)).toEqual(["stop"]);
    expect(world.runtime.find("gone", "main")).toBeUndefined();
  });

  test("a source's orphans stay until that source has been seen whole", async () => {
    await using world = await startWorld();
    await world.write("web.yaml", pod("web"));
    await world.sync(pod("synced"));
    world.loseDatabase();
    await world.write("web.yaml", "kind: [");
    await world.start();
    await world.advance(2 * MINUTE);
    expect(world.running()).toHaveLength(2);
    await world.remove("web.yaml");
    await world.advance(30 * SECOND);
    expect(world.runtime.all().map(({ identity }) => identity.podName)).toEqual(["synced", "synced"]);
    expect(await world.problems()).toEqual([
      expect.stringContaining("pod default/synced: has containers but no known manifest"),
    ]);
    await world.delete(pod("synced"));
    expect(world.runtime.all()).toEqual([]);
  });

  test("an orphan holds its name until it has stopped", async () => {
    await using world = await startWorld();
    world.runtime.behave("main", { ignoresStop: true });
    await world.sync(pod("web", { terminationGracePeriodSeconds: 8 }));
    world.loseDatabase();
    await world.start();
    await world.sync(pod("web", { containers: [idle("second")] }));
    await world.advance(8 * SECOND - 1);
    expect(world.running()).toEqual(["main"]);
    await world.advance(1);
    expect(world.running()).toEqual(["second"]);
  });

  test("housekeeping removes the folder of a pod that is gone, and nothing else", async () => {
    await using world = await startWorld();
    const [ours, foreign] = ["0e0e0e0e-0000-4000-8000-000000000000", "notes"].map((name) =>
      join(world.stateDir, "pods", name),
    );
    for (const path of [ours, foreign]) mkdirSync(path, { recursive: true });
    await world.advance(30 * SECOND);
    expect([ours, foreign].map(existsSync)).toEqual([false, true]);
  });

  test("a folder that cannot be removed holds up no other", async () => {
    await using world = await startWorld();
    const [stuck, other] = ["0", "1"].map((digit) => `${digit}e0e0e0e-0000-4000-8000-000000000000`);
    const setup = createPodSetup({ stateDir: world.stateDir, runtime: world.runtime });
    const removed = [];
    const remove = async (uid) => {
      if (uid === stuck) throw new Error("it is busy");
      removed.push(uid);
    };
    await world.restart({ setup: { ...setup, list: async () => [stuck, other], remove } });
    await world.advance(30 * SECOND);
    expect(removed).toEqual([other]);
    expect(world.log).toContain("it is busy");
  });

  test("the files of a pod that is woken often are still checked each minute", async () => {
    await using world = await startWorld();
    const volumes = [{ name: "v", configMap: { name: "app" } }];
    const web = pod("web", { containers: [idle("main", { volumeMounts: [{ name: "v", mountPath: "/v" }] })], volumes });
    await world.sync([configMap("app", { key: "value" }), web]);
    const folder = world.find("web").config.mounts.find(({ containerPath }) => containerPath === "/v").hostPath;
    rmSync(join(folder, "key"));
    for (let round = 0; round < 4; round++) {
      await world.advance(20 * SECOND);
      await world.sync(web);
    }
    expect(existsSync(join(folder, "key"))).toBe(true);
  });
});
