import { describe, expect, test } from "bun:test";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { diagnose, logHints } from "../../cli/status/diagnosis";
import { statusWord } from "../../cli/status/summary";
import { MINUTE, SECOND, sleep } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { historyFolder } from "../../core/store/history-files";
import { idle, pod } from "../support/pods";
import { cronJob, job, replicated } from "../support/workloads";
import { startWorld } from "../support/world";
import { workloadWorld } from "./workload-world";

const [MI, GI] = [2 ** 20, 2 ** 30];
const ROUND = 5 * SECOND;
const eviction = {
  hard: { "memory.available": { quantity: GI }, "nodefs.available": { percent: 10 } },
  transitionMs: MINUTE,
};

async function evictingWorld() {
  const world = await workloadWorld({ eviction });
  const leaveMemory = (available: number) => {
    world.gauges = { ...world.gauges, "memory.available": { available, capacity: 8 * GI } };
  };
  return Object.assign(world, {
    leaveMemory,
    /** Short of memory for as long as it takes to evict one pod. */
    async squeeze() {
      leaveMemory(GI / 2);
      await world.advance(ROUND);
      leaveMemory(4 * GI);
    },
    pressures: async () =>
      (await world.agent.view.report()).conditions
        .filter(({ type, status }) => type !== "Ready" && status === "True")
        .map(({ type }) => type),
  });
}

describe("a pod that cannot be measured", () => {
  /** `large` uses the most, and the engine's answers on `odd` are up to `fault`. */
  async function oddWorld(fault: () => void | Promise<void>) {
    const world = await evictingWorld();
    await world.sync(["large", "odd", "small"].map((name) => replicated("Deployment", name)));
    Object.assign(world.find("large-0"), { memoryBytes: GI, rootfsBytes: GI });
    const odd = world.find("odd-0").id.id;
    world.runtime.intercept((call, phase) => {
      const measures = call.method === "usage" || call.method === "diskUsage";
      if (measures && phase === "before" && call.args[0].id === odd) return fault();
    });
    world.steps();
    const runShort = (of: string) => (of === "disk" ? world.leaveDiskFree(GI) : world.leaveMemory(MI));
    return Object.assign(world, { runShort });
  }
  const fail = () => Promise.reject(new Failure("failed", "no figures"));

  test.each([
    ["disk", fail],
    ["memory", fail],
    ["memory", () => new Promise<void>(() => {})],
  ])("goes first for %s, after a second try", async (resource, fault) => {
    await using world = await oddWorld(fault);
    world.runShort(resource);
    await world.advance(2 * ROUND - SECOND);
    expect(world.steps()).toBe("");
    for (let seconds = 0; seconds < 10 && world.pods().length === 3; seconds++) await world.advance(SECOND);
    expect(world.steps()).toBe("-odd-0:main");
    expect((await world.status("odd-0")).message).toContain("could not be measured");
  });

  test.each(["disk", "memory"])(
    "is spared for %s if the second try works, however slow the first",
    async (resource) => {
      let tries = 0;
      await using world = await oddWorld(async () => {
        if (++tries === 1) await sleep(world.clock, 20 * SECOND).then(fail);
      });
      world.runShort(resource);
      for (let seconds = 0; seconds < 40 && world.pods().length === 3; seconds++) await world.advance(SECOND);
      expect([world.steps(), tries]).toEqual(["-large-0:main", 2]);
    },
  );

  test("for want of an engine has no pod evicted", async () => {
    await using world = await oddWorld(() => Promise.reject(new Failure("no-engine", "away")));
    world.runShort("disk");
    await world.advance(MINUTE);
    expect(world.steps()).toBe("");
  });
});

describe("under pressure", () => {
  test("pods go one at a time, the greediest first, and a static or critical pod never", async () => {
    await using world = await evictingWorld();
    await world.sync([
      pod("static"),
      replicated("Deployment", "critical", {}, { priorityClassName: "system-cluster-critical" }),
      replicated("Deployment", "small"),
      replicated("StatefulSet", "large"),
    ]);
    for (const name of ["static", "critical-0", "large-0"]) world.find(name).memoryBytes = GI;
    world.steps();
    world.leaveMemory(GI / 2);
    await world.advance(ROUND);
    expect(world.steps()).toBe("-large-0:main");
    expect(await world.status("large-0")).toMatchObject({
      phase: "Failed",
      reason: "Evicted",
      message: expect.stringContaining("low on resource: memory. Threshold quantity: 1Gi, available: 512Mi."),
    });
    await world.advance(10 * MINUTE);
    expect(world.steps()).toBe("-small-0:main");
    expect(world.pods()).toEqual(["critical-0:main", "static:main"]);
  });

  test.each([
    ["a Deployment's", replicated("Deployment", "web", { replicas: 2 })],
    ["a paused Deployment's", replicated("Deployment", "web", { replicas: 2 }), { paused: true }],
    ["a Recreate Deployment's", replicated("Deployment", "web", { replicas: 2, strategy: { type: "Recreate" } })],
    ["a StatefulSet's", replicated("StatefulSet", "web", { replicas: 2 })],
    ["a Job's", job("web", { completions: 2, parallelism: 2 })],
  ])("%s pod returns each time that the pressure has ended, and no other is touched", async (...[, web, edit]) => {
    await using world = await evictingWorld();
    await world.sync(web);
    await world.advance(ROUND);
    if (typeof edit === "object") await world.sync({ ...web, spec: { ...web.spec, ...edit } });
    world.steps();
    const uids = new Set();
    for (let round = 0; round < 2; round++) {
      uids.add((await world.view("web-1")).pod.metadata.uid);
      world.find("web-1").memoryBytes = GI;
      await world.squeeze();
      await world.advance(MINUTE / 2);
      expect([world.steps(), await world.pressures()]).toEqual(["-web-1:main", ["MemoryPressure"]]);
      expect((await world.view("web-1")).successor?.pod.status.reason).toBe("MemoryPressure");
      await world.advance(MINUTE);
      expect([world.steps(), await world.pressures()]).toEqual(["+web-1:main", []]);
      await world.restart();
    }
    await world.advance(MINUTE);
    expect([world.steps(), uids.size, await world.names()]).toEqual(["", 2, ["web-0", "web-1"]]);
    expect((await world.workload()).condition).toMatch(/Available|Paused|Running/);
  });

  test("a pod that was evicted in a rollout that has stalled returns in its old version", async () => {
    await using world = await evictingWorld();
    const web = (version) => replicated("Deployment", "web", {}, { containers: [idle(version)] });
    await world.sync(web("v1"));
    await world.advance(ROUND);
    world.runtime.behave("v2", { exitAfterMs: 100, exitCode: 1 });
    await world.sync(web("v2"));
    await world.advance(ROUND);
    world.find("web-0", "v1").memoryBytes = GI;
    await world.squeeze();
    expect(world.pods()).not.toContain("web-0:v1");
    await world.advance(3 * MINUTE);
    expect(world.pods()).toContain("web-0:v1");
  });

  test.each([
    [{ backoffLimit: 1 }, "BackoffLimitExceeded"],
    [{ completionMode: "Indexed", completions: 1, backoffLimitPerIndex: 1 }, "FailedIndexes"],
  ])("evictions count against a Job's %j, and a restart runs it anew", async (spec, reason) => {
    await using world = await evictingWorld();
    await world.sync(job("work", spec));
    for (let round = 0; round < 2; round++) {
      await world.squeeze();
      await world.advance(2 * MINUTE);
    }
    expect(world.steps()).toBe("+work-0:main -work-0:main +work-0:main -work-0:main");
    expect(await world.workload("work")).toMatchObject({ condition: "Failed", reason });
    expect((await world.status("work-0")).reason).toBe("Evicted");
    await world.restartTarget("Job", "work");
    await world.exit("work-0", "main", 0);
    expect(await world.workload("work")).toMatchObject({ condition: "Complete", job: { failures: 0 } });
  });

  test("podFailurePolicy can ignore evictions", async () => {
    await using world = await evictingWorld();
    const rules = [{ action: "Ignore", onPodConditions: [{ type: "DisruptionTarget" }] }];
    await world.sync(job("work", { backoffLimit: 0, podFailurePolicy: { rules } }));
    await world.squeeze();
    await world.advance(2 * MINUTE);
    expect(world.steps()).toBe("+work-0:main -work-0:main +work-0:main");
    expect(await world.workload("work")).toMatchObject({ condition: "Running", job: { failures: 0 } });
  });

  test("a CronJob's run is retried too", async () => {
    await using world = await evictingWorld();
    await world.sync(cronJob("tick", { schedule: "0 0 1 6 *" }));
    await world.restartTarget("CronJob", "tick");
    await world.squeeze();
    await world.advance(2 * MINUTE);
    expect(world.steps()).toMatch(/^\+(\S+) -\1 \+\1$/);
  });

  test("for disk, the pod with the most on it goes, and gives it back", async () => {
    await using world = await evictingWorld();
    const scratch = {
      volumes: [{ name: "v" }],
      containers: [idle("main", { volumeMounts: [{ name: "v", mountPath: "/v" }] })],
    };
    await world.sync([replicated("Deployment", "a"), replicated("Deployment", "b", {}, scratch)]);
    const folder = join(world.stateDir, "pods", (await world.view("b-0")).pod.metadata.uid);
    writeFileSync(join(folder, "volumes/v/file"), Buffer.alloc(2 * MI, 1));
    world.find("a-0").rootfsBytes = MI;
    world.leaveDiskFree(GI);
    await world.advance(ROUND);
    expect([world.pods(), await world.pressures()]).toEqual([["a-0:main"], ["DiskPressure"]]);
    expect([existsSync(folder), world.runtime.find("b-0", "main")]).toEqual([false, undefined]);
    expect((await world.container("b-0")).state).toHaveProperty("terminated");
  });

  test("an evicted pod shows as that, no advice leads to a restart, and the end of its log is kept", async () => {
    await using world = await evictingWorld();
    world.runtime.behave("main", { ignoresStop: true });
    await world.sync(replicated("Deployment", "web"));
    world.runtime.writeLog(world.find("web-0").id, "last words\n");
    await world.squeeze();
    await world.advance(ROUND);
    const view = await world.view("web-0");
    expect([statusWord(view.pod), logHints(view)]).toEqual(["Evicted", []]);
    expect(diagnose(view, world.clock.now()).join(" ")).not.toContain("restart");
    const target = { namespace: "default", name: "web-0", container: "main" };
    const read = () => world.agent.view.logs(target, {}, new AbortController().signal);
    expect(Buffer.concat(await Array.fromAsync(await read())).toString()).toBe("last words\n");
    rmSync(historyFolder(world.stateDir), { recursive: true });
    await expect(read()).rejects.toThrow("the pod was evicted");
  });

  test("nothing is evicted while the engine is away, nor without a threshold", async () => {
    await using world = await evictingWorld();
    await using plain = await startWorld();
    for (const one of [world, plain]) await one.sync(replicated("Deployment", "web"));
    world.runtime.setAway(true);
    for (const one of [world, plain]) {
      one.gauges = { "memory.available": { available: MI, capacity: GI } };
      await one.advance(MINUTE);
      expect([(await one.status("web-0")).phase, one.log.filter((line) => /loop/.test(line))]).toEqual(["Running", []]);
    }
  });

  test("what the thresholds keep free is not allocatable", async () => {
    await using world = await evictingWorld();
    const { capacity, allocatable } = await world.agent.view.report();
    expect(capacity.memoryBytes - allocatable.memoryBytes).toBe(GI);
    expect(allocatable.storageBytes / capacity.storageBytes).toBeCloseTo(0.9);
  });
});

describe("storage limits", () => {
  const limited = pod("limited", {
    containers: [idle("main", { resources: { limits: { "ephemeral-storage": "5Mi" } } })],
  });

  test("a manifest's pod over its limit runs on, and is warned once", async () => {
    await using world = await startWorld();
    await world.sync(limited);
    world.find("limited").rootfsBytes = 6 * MI;
    await world.advance(MINUTE);
    expect((await world.status("limited")).phase).toBe("Running");
    expect((await world.agent.view.events()).filter(({ reason }) => reason === "StorageLimitExceeded")).toMatchObject([
      { type: "Warning", count: 1 },
    ]);
  });

  test("a pod with no limit is never measured", async () => {
    await using world = await startWorld({ eviction });
    await world.sync(replicated("Deployment", "web"));
    await world.advance(10 * MINUTE);
    expect(world.count("diskUsage")).toBe(0);
  });

  test("a measurement that hangs is not begun again, and holds up no other pod's", async () => {
    await using world = await startWorld();
    await world.sync([{ ...limited, metadata: { name: "a-slow" } }, limited]);
    const slow = world.find("a-slow").id.id;
    const isSlow = ({ method, args }) => method === "diskUsage" && args[0].id === slow;
    world.runtime.intercept((call) => (isSlow(call) ? new Promise(() => {}) : undefined));
    await world.advance(MINUTE);
    world.find("limited").rootfsBytes = 6 * MI;
    await world.advance(MINUTE);
    expect(await world.reasons("limited")).toContain("StorageLimitExceeded");
    expect(world.runtime.calls.filter(isSlow)).toHaveLength(1);
  });
});
