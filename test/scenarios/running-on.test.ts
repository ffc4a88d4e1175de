import { describe, expect, test } from "bun:test";
import { diagnose } from "../../cli/status/diagnosis";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { SANDBOX_NAME } from "../../core/model/container-config";
import { idle, oneShot, pod } from "../support/pods";
import { startWorld, type World } from "../support/world";

test("a Never pod whose start timed out, ran and was pruned does not run again", async () => {
  await using world = await startWorld();
  const undo = world.runtime.intercept((call, phase) => {
    if (call.method !== "createContainer" || phase !== "after") return;
    undo();
    world.runtime.timeOutNext("start", "after");
  });
  world.runtime.dropEvents = true;
  world.runtime.intercept((call, phase) => {
    if (call.method !== "start" || phase !== "after" || world.running().length === 0) return;
    world.runtime.exit(call.args[0], 0);
    world.runtime.prune();
  });
  await world.sync(oneShot("once", "true"));
  await world.advance(2 * MINUTE);
  expect([world.count("createContainer"), (await world.status("once")).phase]).toEqual([1, "Failed"]);
});

test("a container whose start may be on its way is not removed when its sidecar ends", async () => {
  await using world = await startWorld();
  const undo = world.runtime.intercept((call, phase) => {
    if (call.method !== "createContainer" || phase !== "after" || call.args[0].identity.container !== "main") return;
    undo();
    world.runtime.timeOutNext("start", "before");
  });
  await world.sync(pod("web", { initContainers: [idle("side", { restartPolicy: "Always" })] }));
  const { id } = world.find("web");
  expect(world.running()).toEqual(["side"]);
  await world.exit("web", "side", 1);
  await world.advance(MINUTE);
  expect([world.running().sort(), world.find("web").id]).toEqual([["main", "side"], id]);
});

test("a hook whose call to the engine times out is run again, and kills nothing", async () => {
  await using world = await startWorld();
  world.runtime.timeOutNext("runCommand", "before");
  const lifecycle = { postStart: { exec: { command: ["true"] } } };
  await world.sync(pod("web", { containers: [idle("main", { lifecycle })] }));
  await world.advance(11 * SECOND);
  expect(await world.container("web")).toMatchObject({ ready: true, restartCount: 0 });
});

describe("back-off", () => {
  async function mendedAfterCrashes() {
    const world = await startWorld();
    await world.sync(pod("db"));
    for (let crashes = 0; crashes < 5; crashes++) {
      await world.exit("db", "main", 1);
      await world.advance(90 * SECOND);
    }
    return world;
  }

  test.each([
    ["a power cut", [SANDBOX_NAME, "main"], 255, false],
    ["a shutdown", ["main", SANDBOX_NAME], 0, false],
    ["a reboot and a prune", ["main", SANDBOX_NAME], 137, true],
    ["the end of the sandbox alone", [SANDBOX_NAME], 137, false],
  ])("is over after %s", async (_, order, code, pruned) => {
    await using world = await mendedAfterCrashes();
    world.crash();
    for (const name of order) await world.exit("db", name, code);
    if (pruned) world.runtime.prune();
    await world.start();
    expect(await world.container("db")).toMatchObject({ ready: true, restartCount: 6 });
    await world.exit("db", "main", 1);
    expect(await world.container("db")).toMatchObject({ ready: true, restartCount: 7 });
  });

  test("stands for a crash that came before the reboot", async () => {
    await using world = await mendedAfterCrashes();
    world.crash();
    await world.exit("db", "main", 1);
    await world.advance(20 * SECOND);
    await world.exit("db", SANDBOX_NAME, 255);
    await world.start();
    expect((await world.container("db")).state.waiting?.reason).toBe("CrashLoopBackOff");
  });
});

describe("a sandbox that is taken off its network", () => {
  test("gives up its address at once, and is replaced", async () => {
    await using world = await startWorld();
    world.runtime.behave("main", { ignoresStop: true });
    await world.sync(pod("db"));
    world.runtime.disconnect(world.find("db", SANDBOX_NAME).id);
    await world.advance();
    expect([(await world.status("db")).podIP, (await world.condition("db", "Ready")).status]).toEqual([
      undefined,
      "False",
    ]);
    await world.advance(30 * SECOND);
    expect(world.runtime.running().map(({ identity }) => identity.attempt)).toEqual([1, 1]);
    expect((await world.status("db")).podIP).toBe(world.find("db", SANDBOX_NAME).ip);
  });

  test("is found by the relist when the event is lost", async () => {
    await using world = await startWorld();
    await world.sync(pod("db"));
    await world.advance(SECOND * 21);
    world.runtime.dropEvents = true;
    world.runtime.disconnect(world.find("db", SANDBOX_NAME).id);
    await world.advance(20 * SECOND);
    expect(world.find("db", SANDBOX_NAME).identity.attempt).toBe(1);
  });
});

test("a pod whose engine calls hang or fail says so, until they work", async () => {
  await using world = await startWorld();
  const diagnosis = async () => diagnose(await world.view("web"), world.clock.now()).join();
  await world.sync(pod("web"));
  const release = world.runtime.hang("inspect");
  await world.advance(75 * SECOND);
  expect(await diagnosis()).toContain("shown as it was last seen: the engine has not told of its containers");
  release();
  await world.advance();
  expect(await diagnosis()).toBe("");

  const undo = world.runtime.failAlways("signal");
  await world.delete(pod("web"));
  await world.advance(15 * SECOND);
  expect(await diagnosis()).toContain("cannot signal (it must stop): signal failed");
  undo();
  await world.advance(10 * SECOND);
  expect(await world.names()).toEqual([]);
});

describe("edits that trade", () => {
  const onPorts = (name: string, ports: number[], more = {}) =>
    pod(name, {
      containers: [idle("main", { ports: ports.map((port) => ({ containerPort: port, hostPort: port })), ...more })],
    });
  const held = async (world: World) =>
    (await world.agent.view.snapshot()).pods.map(
      ({ pod }) =>
        `${pod.metadata.name} ${pod.status.phase} ${pod.spec.containers[0].ports.map(({ hostPort }) => hostPort)}`,
    );
  async function twoPods() {
    const world = await startWorld();
    await world.sync([onPorts("a", [80]), onPorts("b", [81])]);
    return world;
  }

  test.each([0, 5, 60])("host ports take their places together, %d s apart", async (seconds) => {
    await using world = await twoPods();
    await world.sync(onPorts("a", [81]));
    await world.advance(seconds * SECOND);
    await world.sync(onPorts("b", [80]));
    expect(await held(world)).toEqual(["a Running 81", "b Running 80"]);
  });

  test("in a ring of three, and no port is ever held twice", async () => {
    await using world = await twoPods();
    world.runtime.behave("main", { ignoresStop: true });
    await world.sync(onPorts("c", [82]));
    await world.sync([onPorts("a", [81]), onPorts("b", [82]), onPorts("c", [80])]);
    expect(await held(world)).toEqual(["a Running 81", "b Pending 82", "c Running 82"]);
    await world.advance(30 * SECOND);
    expect(await held(world)).toEqual(["a Running 81", "b Running 82", "c Running 80"]);
  });

  test("CPU for memory do so too", async () => {
    await using world = await startWorld();
    const [cpu, memory] = [{ cpu: "3" }, { memory: "6Gi" }].map((requests) => ({ resources: { requests } }));
    await world.sync([onPorts("a", [1], cpu), onPorts("b", [2], memory)]);
    await world.sync([onPorts("a", [3], memory), onPorts("b", [4], cpu)]);
    expect(await held(world)).toEqual(["a Running 3", "b Running 4"]);
  });

  test.each([
    ["lacks its image", onPorts("b", [80], { image: "missing:1" })],
    ["lacks a ConfigMap", onPorts("b", [80], { envFrom: [{ configMapRef: { name: "missing" } }] })],
    ["wants both ports", onPorts("b", [80, 81])],
  ])("stop nothing while one of them %s", async (_, edited) => {
    await using world = await twoPods();
    await world.sync([onPorts("a", [81]), edited]);
    await world.advance(2 * MINUTE);
    expect([await held(world), world.count("signal")]).toEqual([["a Running 80", "b Running 81"], 0]);
    expect(diagnose((await world.view("a")).successor, 0).join()).toContain("default/b");
  });
});
