import { describe, expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { SANDBOX_NAME } from "../../core/model/container-config";
import { idle, pod } from "../support/pods";
import { startWorld } from "../support/world";

const sidecar = (name, more = {}) => idle(name, { restartPolicy: "Always", ...more });
const command = (word) => ({ exec: { command: [word] } });

/** What a container was sent, and how many seconds after `since`. */
const signalsOf = (container, since) => container.signals.map(({ signal, at }) => [signal, (at - since) / SECOND]);

describe("init containers", () => {
  const web = (restartPolicy = "Always") => pod("web", { restartPolicy, initContainers: [idle("one"), idle("two")] });

  test("run in order, and a failed one is retried with back-off", async () => {
    await using world = await startWorld();
    await world.sync(web());
    expect(world.running()).toEqual(["one"]);
    expect((await world.container("web")).state).toEqual({ waiting: { reason: "PodInitializing" } });
    await world.exit("web", "one", 0);
    await world.exit("web", "two", 1);
    await world.exit("web", "two", 1);
    expect(await world.condition("web", "Initialized")).toMatchObject({
      status: "False",
      message: "containers with incomplete status: [two]",
    });
    expect((await world.status("web")).phase).toBe("Pending");
    await world.advance(10 * SECOND);
    await world.exit("web", "two", 0);
    expect(world.running()).toEqual(["main"]);
    expect(await world.container("web", "two")).toMatchObject({ ready: true, restartCount: 2 });
  });

  test("fail the pod under Never", async () => {
    await using world = await startWorld();
    await world.sync(web("Never"));
    await world.exit("web", "one", 7);
    expect((await world.status("web")).phase).toBe("Failed");
    expect(world.count("createContainer")).toBe(1);
    expect(world.runtime.running()).toEqual([]);
  });

  test("are not rerun under the app, even with their containers and the database gone", async () => {
    await using world = await startWorld();
    await world.write("web.yaml", web());
    await world.exit("web", "one", 0);
    await world.exit("web", "two", 0);
    world.runtime.prune();
    await world.exit("web", "main", 1);
    world.loseDatabase();
    await world.start();
    await world.advance(2 * MINUTE);
    expect(world.count("createContainer")).toBe(4);
    expect((await world.condition("web", "Initialized")).status).toBe("True");
  });

  test("run again in a new sandbox, before the app", async () => {
    await using world = await startWorld();
    world.runtime.behave("one", { exitAfterMs: 10 });
    await world.sync(web());
    await world.advance(10);
    await world.exit("web", "two", 0);
    await world.exit("web", SANDBOX_NAME, 137);
    expect(world.running()).toEqual(["one"]);
    await world.advance(10);
    expect(world.running()).toEqual(["two"]);
    await world.exit("web", "two", 0);
    expect(world.running()).toEqual(["main"]);
  });
});

describe("sidecars", () => {
  test("start in order, each after the last has passed its startup probe", async () => {
    await using world = await startWorld();
    let exitCode = 1;
    world.runtime.onCommand(() => ({ exitCode, output: "" }));
    const startupProbe = { ...command("check"), periodSeconds: 1, failureThreshold: 30 };
    await world.sync(pod("web", { initContainers: [sidecar("a", { startupProbe }), sidecar("b")] }));
    await world.advance(5 * SECOND);
    expect(world.running()).toEqual(["a"]);
    exitCode = 0;
    await world.advance(SECOND);
    expect(world.running()).toEqual(["a", "b", "main"]);
  });

  test("are restarted whatever the pod's policy, and count toward readiness", async () => {
    await using world = await startWorld();
    await world.sync(pod("job", { restartPolicy: "Never", initContainers: [sidecar("a")] }));
    await world.exit("job", "a", 0);
    await world.exit("job", "a", 1);
    expect(await world.condition("job", "Ready")).toMatchObject({ message: "containers with unready status: [a]" });
    await world.advance(10 * SECOND);
    expect(world.running()).toEqual(["main", "a"]);
  });

  test("stop in reverse after the app, and the sandbox last", async () => {
    await using world = await startWorld();
    for (const name of ["a", "b", "main"]) world.runtime.behave(name, { ignoresStop: true });
    const web = pod("web", { initContainers: [sidecar("a"), sidecar("b")] });
    await world.sync(web);
    const signalled = () =>
      world.runtime
        .all()
        .filter(({ signals }) => signals.length > 0)
        .map(({ identity }) => identity.container);
    await world.delete(web);
    expect(signalled()).toEqual(["main"]);
    await world.exit("web", "main", 0);
    expect(signalled()).toEqual(["b", "main"]);
    await world.exit("web", "b", 0);
    expect(world.runtime.running().map(({ identity }) => identity.container)).toEqual([SANDBOX_NAME, "a"]);
    await world.exit("web", "a", 0);
    expect(world.runtime.all()).toEqual([]);
  });

  test("neither keep a finished pod alive nor decide how it ended", async () => {
    await using world = await startWorld();
    world.runtime.behave("a", { ignoresStop: true });
    await world.sync(pod("job", { restartPolicy: "Never", initContainers: [sidecar("a")] }));
    await world.exit("job", "main", 0);
    await world.advance(30 * SECOND);
    expect(await world.status("job")).toMatchObject({
      phase: "Succeeded",
      initContainerStatuses: [{ state: { terminated: { exitCode: 137 } } }],
    });
  });
});

describe("stopping", () => {
  async function stubborn(spec = {}, container = {}) {
    const world = await startWorld();
    world.runtime.behave("main", { ignoresStop: true });
    const web = pod("web", { containers: [idle("main", container)], ...spec });
    await world.sync(web);
    const [main, since] = [world.find("web"), world.clock.now()];
    return Object.assign(world, { web, signals: () => signalsOf(main, since) });
  }

  test.each([
    [undefined, undefined, 30],
    [12, undefined, 12],
    [12, 50, 50],
    [12, 0, 2],
  ])("with %p s in the manifest and %p s given, KILL comes after %d s", async (own, given, seconds) => {
    await using world = await stubborn({ terminationGracePeriodSeconds: own });
    await world.delete(world.web, given);
    expect((await world.view("web")).pod.metadata.deletionGracePeriodSeconds).toBe(given ?? own ?? 30);
    expect((await world.condition("web", "Ready")).status).toBe("False");
    await world.advance(MINUTE);
    expect(world.signals()).toEqual([
      ["stop", 0],
      ["kill", seconds],
    ]);
    expect(await world.names()).toEqual([]);
  });

  test("can be shortened but not lengthened, and keeps its deadline across a restart", async () => {
    await using world = await stubborn();
    await world.delete(world.web);
    await world.advance(4 * SECOND);
    await world.delete(world.web, 100);
    expect((await world.view("web")).pod.metadata).toMatchObject({
      deletionGracePeriodSeconds: 30,
      deletionTimestamp: "2030-01-01T00:00:30Z",
    });
    await world.delete(world.web, 5);
    expect((await world.view("web")).pod.metadata).toMatchObject({
      deletionGracePeriodSeconds: 5,
      deletionTimestamp: "2030-01-01T00:00:09Z",
    });
    await world.advance(2 * SECOND);
    await world.restart();
    await world.advance(MINUTE);
    expect(world.signals()).toEqual([
      ["stop", 0],
      ["kill", 9],
    ]);
  });

  test("shares one grace period between the preStop hook and the signal", async () => {
    await using world = await stubborn({}, { lifecycle: { preStop: { sleep: { seconds: 20 } } } });
    await world.delete(world.web);
    await world.advance(MINUTE);
    expect(world.signals()).toEqual([
      ["stop", 20],
      ["kill", 30],
    ]);
  });

  test("cuts off a hung preStop hook, and still allows 2 s after the signal", async () => {
    await using world = await stubborn({}, { lifecycle: { preStop: command("hang") } });
    world.runtime.hang("runCommand");
    await world.delete(world.web, 10);
    await world.advance(MINUTE);
    expect(world.signals()).toEqual([
      ["stop", 10],
      ["kill", 12],
    ]);
  });

  test("goes on after a failed preStop hook", async () => {
    await using world = await stubborn({}, { lifecycle: { preStop: command("fail") } });
    world.runtime.onCommand(() => ({ exitCode: 1, output: "no" }));
    await world.delete(world.web);
    expect(world.signals()).toEqual([["stop", 0]]);
    expect(await world.reasons("web")).toContain("FailedPreStopHook");
  });
});

describe("a postStart hook", () => {
  const web = (postStart) => pod("web", { containers: [idle("main", { lifecycle: { postStart } }), idle("later")] });

  test("holds back readiness and later containers, and runs once", async () => {
    await using world = await startWorld();
    const finish = world.runtime.hang("runCommand");
    await world.sync(web(command("warm-up")));
    await world.advance(MINUTE);
    expect(world.running()).toEqual(["main"]);
    expect(await world.container("web")).toMatchObject({ ready: false, started: false });
    finish();
    await world.advance();
    await world.restart();
    expect((await world.condition("web", "Ready")).status).toBe("True");
    expect(world.count("runCommand")).toBe(1);
  });

  test("that hangs blocks neither logs nor deletion", async () => {
    await using world = await startWorld();
    world.runtime.hang("runCommand");
    await world.sync(web(command("hang")));
    world.runtime.writeLog(world.find("web").id, "up\n");
    const log = await world.agent.view.logs(
      { namespace: "default", name: "web", container: "main" },
      {},
      new AbortController().signal,
    );
    expect(Buffer.concat(await Array.fromAsync(log)).toString()).toBe("up\n");
    await world.delete(web(command("hang")));
    expect(world.runtime.all()).toEqual([]);
  });

  test("that fails has its container stopped and restarted", async () => {
    await using world = await startWorld();
    world.runtime.onCommand(() => ({ exitCode: 1, output: "no" }));
    await world.sync(web(command("fail")));
    expect(await world.container("web")).toMatchObject({
      restartCount: 1,
      state: { waiting: { reason: "CrashLoopBackOff" } },
    });
    expect(await world.reasons("web")).toContain("FailedPostStartHook");
  });
});

describe("a termination message", () => {
  test.each([
    ["FallbackToLogsOnError", 1, `${"x".repeat(2042)}\nlast\n`],
    ["FallbackToLogsOnError", 0, undefined],
    ["File", 1, undefined],
  ])("under %s with exit code %d", async (terminationMessagePolicy, code, message) => {
    await using world = await startWorld();
    await world.sync(pod("job", { restartPolicy: "Never", containers: [idle("main", { terminationMessagePolicy })] }));
    world.runtime.writeLog(world.find("job").id, `${"x".repeat(5000)}\nlast\n`);
    await world.exit("job", "main", code);
    expect((await world.container("job")).state.terminated.message).toBe(message);
  });
});
