import { describe, expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { SANDBOX_NAME } from "../../core/model/container-config";
import { idle, pod } from "../support/pods";
import { startWorld } from "../support/world";

describe("restarting", () => {
  test("comes at once, then after 10 s, doubling up to the limit", async () => {
    await using world = await startWorld({ maxRestartBackoffMs: 45 * SECOND });
    await world.sync(pod("web"));
    for (const [restarts, seconds] of [0, 10, 20, 40, 45, 45].entries()) {
      await world.exit("web", "main", 1);
      if (seconds > 0) {
        expect((await world.container("web")).state.waiting.reason).toBe("CrashLoopBackOff");
        await world.advance(seconds * SECOND - 1);
        expect(world.running()).toEqual([]);
        await world.advance(1);
      }
      expect(await world.container("web")).toMatchObject({
        restartCount: restarts + 1,
        state: { running: {} },
        lastState: { terminated: { exitCode: 1, reason: "Error" } },
      });
    }
  });

  test("is at once again after 10 minutes of running, and not a moment sooner", async () => {
    await using world = await startWorld();
    await world.sync(pod("web"));
    await world.exit("web", "main", 1);
    await world.advance(10 * MINUTE - 1);
    await world.exit("web", "main", 1);
    expect(world.running()).toEqual([]);
    await world.advance(10 * SECOND + 10 * MINUTE);
    await world.exit("web", "main", 1);
    expect(world.running()).toEqual(["main"]);
    await world.exit("web", "main", 1);
    expect((await world.container("web")).state.waiting.message).toStartWith("back-off 10s restarting");
  });

  test.each([
    ["Always", 0, "Running", 1],
    ["OnFailure", 0, "Succeeded", 0],
    ["OnFailure", 3, "Running", 1],
    ["Never", 0, "Succeeded", 0],
    ["Never", 3, "Failed", 0],
  ])("under %s, exit code %d leaves the pod %s", async (restartPolicy, code, phase, restartCount) => {
    await using world = await startWorld();
    await world.sync(pod("web", { restartPolicy }));
    await world.exit("web", "main", code);
    expect(await world.status("web")).toMatchObject({ phase, containerStatuses: [{ restartCount }] });
  });

  test("keeps only the last two containers, and counts on when they are pruned", async () => {
    await using world = await startWorld({ maxRestartBackoffMs: SECOND });
    world.runtime.behave("main", { exitAfterMs: 100, exitCode: 1 });
    await world.sync(pod("web"));
    await world.advance(5 * SECOND);
    const { restartCount } = await world.container("web");
    expect(world.runtime.all().map(({ identity }) => identity.attempt)).toEqual([0, restartCount - 1, restartCount]);
    world.runtime.prune();
    await world.advance(SECOND + 100);
    expect((await world.container("web")).restartCount).toBe(restartCount + 1);
  });

  test("survives a crash of the agent with its back-off", async () => {
    await using world = await startWorld();
    await world.sync(pod("web"));
    await world.exit("web", "main", 1);
    await world.exit("web", "main", 1);
    await world.advance(4 * SECOND);
    const before = await world.status("web");
    await world.restart();
    expect(await world.status("web")).toEqual(before);
    await world.advance(6 * SECOND - 1);
    expect(world.running()).toEqual([]);
    await world.advance(1);
    expect((await world.container("web")).restartCount).toBe(2);
  });

  test("a container that was removed while it ran counts as a failed run", async () => {
    await using world = await startWorld();
    await world.sync(pod("web"));
    world.crash();
    await world.runtime.remove(world.find("web").id);
    await world.start();
    expect(await world.container("web")).toMatchObject({
      restartCount: 1,
      lastState: { terminated: { exitCode: 137, reason: "ContainerStatusUnknown" } },
    });
  });

  test("a dead sandbox rebuilds the pod, unless the policy is Never", async () => {
    await using world = await startWorld();
    await world.sync([pod("web"), pod("once", { restartPolicy: "Never" })]);
    const { podIP } = await world.status("web");
    world.runtime.behave("main", { exitCode: 143 });
    await world.exit("web", SANDBOX_NAME, 137);
    await world.exit("once", SANDBOX_NAME, 137);
    expect(await world.status("web")).toMatchObject({
      phase: "Running",
      containerStatuses: [{ restartCount: 1, ready: true }],
    });
    expect((await world.status("web")).podIP).not.toBe(podIP);
    expect((await world.container("once")).state.terminated).toBeDefined();
    expect(world.runtime.running().map(({ identity }) => identity.podName)).toEqual(["web", "web"]);
  });

  test("a sandbox that dies at once is not rebuilt in a tight loop", async () => {
    await using world = await startWorld();
    world.runtime.behave(SANDBOX_NAME, { exitAfterMs: 1 });
    await world.sync(pod("web"));
    await world.advance(MINUTE);
    expect(world.count("createSandbox")).toBe(7);
  });

  test("a container that someone starts again by hand is not left running beside its replacement", async () => {
    await using world = await startWorld();
    await world.sync(pod("web"));
    const first = world.find("web");
    await world.exit("web", "main", 1);
    await world.runtime.start(first.id);
    await world.advance();
    expect(world.running()).toEqual(["main"]);
    expect(first.state).toBe("exited");
  });
});

describe("a finished pod", () => {
  test("is never run or synced again, even when its containers are pruned", async () => {
    await using world = await startWorld();
    await world.sync(pod("job", { restartPolicy: "OnFailure" }));
    await world.exit("job", "main", 0);
    const status = await world.status("job");
    expect(world.runtime.running()).toEqual([]);
    world.runtime.calls.length = 0;
    world.runtime.prune();
    await world.advance(5 * MINUTE);
    expect(world.runtime.calls.filter(({ method, args }) => method !== "list" || args[0] !== undefined)).toEqual([]);
    await world.restart();
    await world.sync(pod("job", { restartPolicy: "OnFailure" }));
    expect(await world.status("job")).toEqual(status);
    expect(world.runtime.all()).toEqual([]);
  });

  test("is not rerun when the agent crashed as it started, and it was pruned since", async () => {
    await using world = await startWorld();
    const undo = world.runtime.intercept(({ method }, phase) => {
      if (method === "start" && phase === "after" && world.running().length > 0) world.crash();
    });
    await world.sync(pod("job", { restartPolicy: "Never" }));
    undo();
    await world.exit("job", "main", 0);
    world.runtime.prune();
    await world.start();
    expect((await world.status("job")).phase).toBe("Failed");
    expect(world.count("createContainer")).toBe(1);
  });
});

describe("activeDeadlineSeconds", () => {
  test("fails the pod for good, with the exit of its container", async () => {
    await using world = await startWorld();
    await world.sync(pod("web", { activeDeadlineSeconds: 5 }));
    await world.advance(5 * SECOND - 1);
    expect((await world.status("web")).phase).toBe("Running");
    await world.advance(1);
    const failed = {
      phase: "Failed",
      reason: "DeadlineExceeded",
      containerStatuses: [{ state: { terminated: { exitCode: 0 } } }],
    };
    expect(await world.status("web")).toMatchObject(failed);
    await world.restart();
    await world.advance(2 * MINUTE);
    expect(await world.status("web")).toMatchObject(failed);
  });

  test("does not wait out the grace period to say so", async () => {
    await using world = await startWorld();
    world.runtime.behave("main", { ignoresStop: true });
    await world.sync(pod("web", { activeDeadlineSeconds: 5 }));
    await world.advance(10 * SECOND);
    expect(await world.status("web")).toMatchObject({ phase: "Failed", reason: "DeadlineExceeded" });
    expect(world.running()).toEqual(["main"]);
    await world.advance(25 * SECOND);
    expect(world.runtime.running()).toEqual([]);
  });

  test("spares a pod that finished in time while no agent ran", async () => {
    await using world = await startWorld();
    await world.sync(pod("job", { activeDeadlineSeconds: 5, restartPolicy: "Never" }));
    world.crash();
    await world.exit("job", "main", 0);
    await world.advance(MINUTE);
    await world.start();
    expect((await world.status("job")).phase).toBe("Succeeded");
  });
});

describe("a failure that leaves nothing to inspect", () => {
  test("to create is shown, and tried again after 10 s", async () => {
    await using world = await startWorld();
    world.runtime.failNext("createContainer", new Failure("failed", "no space left"));
    await world.sync(pod("web"));
    await world.restart();
    expect((await world.container("web")).state).toEqual({
      waiting: { reason: "CreateContainerError", message: "no space left" },
    });
    await world.advance(10 * SECOND - 1);
    expect(world.running()).toEqual([]);
    await world.advance(1);
    expect(await world.container("web")).toMatchObject({ restartCount: 0, ready: true });
  });

  test("to start counts as a run, and backs off", async () => {
    await using world = await startWorld();
    world.runtime.behave("main", { startError: "no such file" });
    await world.sync(pod("web"));
    expect(await world.container("web")).toMatchObject({
      restartCount: 1,
      state: { waiting: { reason: "RunContainerError", message: "no such file" } },
      lastState: { terminated: { exitCode: 128, reason: "StartError", startedAt: "1970-01-01T00:00:00Z" } },
    });
  });

  test("of the sandbox is shown on every container", async () => {
    await using world = await startWorld();
    world.runtime.behave(SANDBOX_NAME, { startError: "port is already allocated" });
    await world.sync(pod("web", { containers: [idle("a"), idle("b")] }));
    expect((await world.container("web", "b")).state.waiting.message).toContain("port is already allocated");
    expect(await world.reasons("web")).toContain("FailedCreatePodSandBox");
    world.runtime.behave(SANDBOX_NAME, {});
    await world.advance(10 * SECOND);
    expect(world.running()).toEqual(["a", "b"]);
    expect(world.runtime.all()).toHaveLength(3);
  });

  test("of a create that worked all the same makes no duplicate", async () => {
    await using world = await startWorld();
    const undo = world.runtime.intercept(({ method }, phase) => {
      if (method !== "createContainer" || phase !== "after") return;
      undo();
      throw new Failure("no-engine", "the reply was lost");
    });
    await world.sync(pod("web"));
    await world.advance(10 * SECOND);
    expect(world.runtime.all().map(({ state }) => state)).toEqual(["running", "running"]);
  });
});

describe("a Job", () => {
  const job = (backoffLimit) => ({
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name: "sum" },
    spec: { backoffLimit, template: { spec: { restartPolicy: "Never", containers: [idle()] } } },
  });

  test.each([0, 2])("is retried %d times and then fails", async (limit) => {
    await using world = await startWorld();
    world.runtime.behave("main", { exitAfterMs: 100, exitCode: 1 });
    await world.sync(job(limit));
    await world.advance(MINUTE);
    expect(await world.status("sum-0")).toMatchObject({
      phase: "Failed",
      containerStatuses: [{ restartCount: 0, state: { terminated: { exitCode: 1 } } }],
    });
    expect((await world.agent.view.snapshot()).workloads).toMatchObject([
      { reason: "BackoffLimitExceeded", job: { failures: limit + 1 } },
    ]);
  });

  test("succeeds on a retry", async () => {
    await using world = await startWorld();
    await world.sync(job(1));
    await world.exit("sum-0", "main", 1);
    await world.advance(10 * SECOND);
    await world.exit("sum-0", "main", 0);
    expect((await world.status("sum-0")).phase).toBe("Succeeded");
  });
});
