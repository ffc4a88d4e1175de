import { describe, expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { optionsForTry } from "../../cli/logs/tries";
import { problemOf } from "../../cli/status/workload-table";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { idle } from "../support/pods";
import { cronJob, job } from "../support/workloads";
import { workloadWorld } from "./workload-world";

const HOUR = 60 * MINUTE;

async function working(behaviour: object = { exitAfterMs: 10 * SECOND, exitCode: 0 }) {
  const world = await workloadWorld();
  world.runtime.behave("main", behaviour);
  return Object.assign(world, { starts: () => world.steps().match(/(?<=\+)[^:]+/g) ?? [] });
}

describe("a Job", () => {
  test("runs its completions in turn, each once, across crashes of the agent", async () => {
    await using world = await working();
    await world.sync(job("work", { completions: 5, parallelism: 2 }));
    expect(world.pods()).toEqual(["work-0:main", "work-1:main"]);
    for (let round = 0; round < 6; round++) {
      await world.advance(6 * SECOND);
      await world.restart();
      expect(world.pods().length).toBeLessThanOrEqual(2);
    }
    expect(world.starts().sort()).toEqual(["work-0", "work-1", "work-2", "work-3", "work-4"]);
    expect(await world.workload("work")).toMatchObject({ condition: "Complete", job: { succeeded: 5, active: 0 } });
  });

  test("has one backoffLimit for all its pods", async () => {
    await using world = await working({});
    await world.sync(job("work", { completions: 3, parallelism: 2, backoffLimit: 1 }));
    await world.exit("work-0", "main", 1);
    await world.advance(10 * SECOND);
    await world.exit("work-1", "main", 1);
    await world.advance(MINUTE);
    expect(world.starts()).toEqual(["work-0", "work-1", "work-0"]);
    expect(await world.workload("work")).toMatchObject({ condition: "Failed", reason: "BackoffLimitExceeded" });
    expect(await world.status("work-0")).toMatchObject({ phase: "Failed", reason: "BackoffLimitExceeded" });
    expect(await world.names()).toEqual(["work-0", "work-1"]);
  });

  test.each([
    [{}, "FailedIndexes", 3],
    [{ maxFailedIndexes: 0 }, "MaxFailedIndexesExceeded", 1],
  ])("with a limit for each index and %j ends as %s", async (more, reason, runs) => {
    await using world = await working();
    await world.sync(
      job("work", { completions: 3, completionMode: "Indexed", parallelism: 1, backoffLimitPerIndex: 0, ...more }),
    );
    await world.exit("work-0", "main", 1);
    await world.advance(MINUTE);
    expect([world.starts().length, (await world.workload("work")).reason]).toEqual([runs, reason]);
  });

  test("counts neither a failure that a rule ignores, nor each container of a failed pod", async () => {
    await using world = await working({ exitAfterMs: SECOND, exitCode: 7 });
    world.runtime.behave("other", { exitAfterMs: SECOND, exitCode: 7 });
    const rules = [{ action: "Ignore", onExitCodes: { operator: "In", values: [7] } }];
    await world.sync(job("ignores", { backoffLimit: 0, podFailurePolicy: { rules } }));
    await world.sync(job("pair", { backoffLimit: 1 }, { containers: [idle(), idle("other")] }));
    await world.advance(20 * SECOND);
    expect(world.starts().sort()).toEqual([...Array(2).fill("ignores-0"), ...Array(4).fill("pair-0")]);
    expect((await world.workload("ignores")).condition).toBe("Running");
  });

  test("gives each try its own init containers and deadline", async () => {
    await using world = await working({});
    world.runtime.behave("init", { exitAfterMs: 100, exitCode: 0 });
    await world.sync(job("work", { backoffLimit: 1 }, { initContainers: [idle("init")], activeDeadlineSeconds: 15 }));
    await world.advance(2 * MINUTE);
    expect(world.steps()).toBe(Array(2).fill("+work-0:init +work-0:main -work-0:main").join(" "));
    expect(await world.workload("work")).toMatchObject({ reason: "BackoffLimitExceeded", job: { failures: 2 } });
  });

  describe("whose tries fail", () => {
    async function failing(spec: object, minutes: number) {
      const world = await working({ exitAfterMs: SECOND, exitCode: 1 });
      await world.write("work.yaml", job("work", spec));
      await world.advance(minutes * MINUTE);
      return world;
    }
    const tries = async (world) => {
      const { tryNumber, earlierTries = [] } = await world.view("work-0");
      return [...earlierTries.map(({ number }) => number), tryNumber ?? 1];
    };

    test("keeps the containers of the first and the latest, without their files, across a crash", async () => {
      await using world = await failing({ backoffLimit: 8 }, 60);
      await world.restart();
      await world.advance(MINUTE);
      expect([await world.names(), await tries(world)]).toEqual([["work-0"], [1, 4, 5, 6, 7, 8, 9]]);
      const view = await world.view("work-0");
      const target = { namespace: "default", name: "work-0", container: "main", view };
      const ids = [1, 4, 5, 6, 7, 8].map((number) => optionsForTry(target, {}, number).instance);
      expect([...ids, world.runtime.all().at(-1).id]).toEqual(world.runtime.all().map(({ id }) => id));
      expect(optionsForTry(target, { previous: true }, undefined)).toEqual({ previous: false, instance: ids.at(-1) });
      expect(() => optionsForTry(target, {}, 2)).toThrow("Choose one of: 1, 4, 5, 6, 7, 8, 9");
      expect(readdirSync(join(world.stateDir, "pods"))).toEqual([view.pod.metadata.uid]);
    });

    test.each([
      ["its removal", (world) => world.remove("work.yaml"), 0],
      ["its time to live", (world) => world.advance(HOUR), 0],
      ["a restart", (world) => world.restartTarget("Job", "work"), 2],
      ["an edit", (world) => world.write("work.yaml", job("work", {}, { containers: [idle("other")] })), 2],
    ])("loses them with %s", async (_, change, containers) => {
      await using world = await failing({ backoffLimit: 2, ttlSecondsAfterFinished: 3000 }, 5);
      expect(await tries(world)).toEqual([1, 2, 3]);
      await change(world);
      expect(world.runtime.all()).toHaveLength(containers);
    });

    test("goes on with the latest when the database is lost", async () => {
      await using world = await failing({}, 0.3);
      world.runtime.behave("main", {});
      await world.advance(MINUTE);
      expect(await tries(world)).toEqual([1, 2, 3]);
      world.steps();
      world.loseDatabase();
      await world.start();
      await world.advance(MINUTE);
      expect([world.steps(), world.pods(), await tries(world)]).toEqual(["", ["work-0:main"], [3]]);
    });
  });

  test("says that an edit to a limit leaves its pod as it is", async () => {
    await using world = await working();
    await world.sync(job("work"));
    await world.advance(MINUTE);
    const { changes } = await world.sync(job("work", { backoffLimit: 1 }));
    expect(changes).toMatchObject([{ reason: "spec.backoffLimit added" }, { name: "work-0", action: "unchanged" }]);
    expect(world.starts()).toEqual(["work-0"]);
  });

  test("has one deadline", async () => {
    await using world = await working();
    await world.sync(job("work", { completions: 3, activeDeadlineSeconds: 15 }));
    await world.advance(15 * SECOND);
    expect(world.steps()).toBe("+work-0:main +work-1:main -work-1:main");
    expect(await world.workload("work")).toMatchObject({ condition: "Failed", reason: "DeadlineExceeded" });
  });

  test("that is complete and gets more completions has its whole deadline for them", async () => {
    await using world = await working();
    await world.sync(job("work", { completions: 1, activeDeadlineSeconds: 15 }));
    await world.advance(MINUTE);
    await world.sync(job("work", { completions: 2, activeDeadlineSeconds: 15 }));
    await world.advance(MINUTE);
    expect(world.starts()).toEqual(["work-0", "work-1"]);
    expect(await world.workload("work")).toMatchObject({ condition: "Complete", job: { succeeded: 2 } });
  });

  test("whose state cannot be stored says so once, also when the clock has just been set", async () => {
    await using world = await working();
    await world.sync(job("work", { activeDeadlineSeconds: 5 }));
    world.diskFull = true;
    world.clock.step(HOUR);
    await world.advance(MINUTE);
    expect(world.log.filter((line) => line.includes("the state of"))).toEqual([
      "cannot store the state of Job/default/work, and carries on from memory: disk is full",
    ]);
  });

  test("that ended in time while no agent ran is complete", async () => {
    await using world = await working();
    await world.sync(job("work", { activeDeadlineSeconds: 15 }));
    world.crash();
    await world.advance(HOUR);
    await world.start();
    expect((await world.workload("work")).condition).toBe("Complete");
  });

  test("loses its pods after its time to live, and runs again only when it is restarted", async () => {
    await using world = await working();
    await world.write("work.yaml", job("work", { ttlSecondsAfterFinished: 60 }));
    await world.advance(MINUTE);
    expect(await world.names()).toEqual(["work-0"]);
    await world.advance(10 * SECOND);
    await world.restart();
    await world.advance(MINUTE);
    expect([await world.names(), world.starts()]).toEqual([[], ["work-0"]]);
    expect(await world.workload("work")).toMatchObject({ condition: "Complete", job: { succeeded: 1 } });
    await world.restartTarget("Job", "work");
    expect([world.starts(), (await world.workload("work")).condition]).toEqual([["work-0"], "Running"]);
  });

  test("that is suspended stops its pods, keeps what is done, and goes on later", async () => {
    await using world = await working();
    await world.sync(job("work", { completions: 2 }));
    await world.advance(15 * SECOND);
    await world.sync(job("work", { completions: 2, suspend: true }));
    expect([await world.names(), (await world.workload("work")).condition]).toEqual([["work-0"], "Suspended"]);
    await world.sync(job("work", { completions: 2 }));
    await world.advance(MINUTE);
    expect(world.starts()).toEqual(["work-0", "work-1", "work-1"]);
  });

  test("runs anew when its pods are edited, or when it is deleted and put back", async () => {
    await using world = await working();
    for (const step of [
      () => world.sync(job("work")),
      () => world.sync(job("work", {}, { hostname: "other" })),
      () => world.delete(job("work")),
      () => world.sync(job("work", {}, { hostname: "other" })),
    ]) {
      await step();
      await world.advance(MINUTE);
    }
    expect(world.starts()).toHaveLength(3);
  });
});

// The clock begins at midnight on 1 January 2030, which is minute 31557600.
const run = (minute: number) => `tick-${31557600 + minute}-0`;

describe("a CronJob", () => {
  test("shows a run that cannot start, and fails it when the template is mended", async () => {
    await using world = await working();
    const backup = (image: object) =>
      cronJob("tick", { concurrencyPolicy: "Forbid" }, {}, { containers: [idle("main", image)] });
    const problem = async () => problemOf(await world.workload("tick"), true);
    await world.sync(backup({ image: "localhost/misspelt:1", imagePullPolicy: "Never" }));
    await world.advance(2.5 * MINUTE);
    expect(await problem()).toMatch(/^cannot start its run .*misspelt/);
    await world.sync(backup({}));
    expect(await problem()).toMatch(/^failed in its last run, .*could not start/);
    await world.advance(20 * SECOND);
    expect([world.starts(), await problem()]).toEqual([[run(2)], undefined]);
  });

  test("runs at each time, and keeps its history short", async () => {
    await using world = await working();
    await world.sync(cronJob("tick", { schedule: "*/2 * * * *", successfulJobsHistoryLimit: 2 }));
    await world.advance(9 * MINUTE);
    expect(world.starts()).toEqual([2, 4, 6, 8].map(run));
    expect(await world.names()).toEqual([6, 8].map(run));
    expect((await world.workload("tick")).schedule).toMatchObject({
      lastRunAt: Date.parse("2030-01-01T00:08:00Z"),
      nextRunAt: Date.parse("2030-01-01T00:10:00Z"),
    });
  });

  test.each([
    ["Allow", `+${run(1)}:main +${run(2)}:main`],
    ["Forbid", `+${run(1)}:main`],
    ["Replace", `+${run(1)}:main -${run(1)}:main +${run(2)}:main`],
  ])("with concurrencyPolicy %s", async (concurrencyPolicy, steps) => {
    await using world = await working({});
    await world.sync(cronJob("tick", { concurrencyPolicy }));
    await world.advance(2 * MINUTE);
    expect(world.steps()).toBe(steps);
  });

  test.each([
    [{}, [run(180)]],
    [{ startingDeadlineSeconds: 60 }, []],
    [{ suspend: true }, []],
  ])("with %j runs %j after downtime", async (spec, starts) => {
    await using world = await working();
    await world.sync(cronJob("tick", { schedule: "@hourly", ...spec }));
    world.crash();
    await world.advance(3.5 * HOUR);
    await world.start();
    await world.restart();
    await world.advance(MINUTE);
    expect(world.starts()).toEqual(starts);
  });

  test("repeats no run when the clock is set back, and goes on after it was far ahead", async () => {
    await using world = await working();
    await world.sync(cronJob("tick", { successfulJobsHistoryLimit: 0 }));
    await world.advance(2.5 * MINUTE);
    world.clock.step(-2 * MINUTE);
    await world.advance(3 * MINUTE);
    expect(world.starts()).toEqual([1, 2, 3].map(run));
    world.clock.step(1000 * HOUR);
    await world.advance(MINUTE);
    world.clock.step(-1000 * HOUR);
    await world.advance(2 * MINUTE);
    expect(world.starts()).toEqual([60004, 5, 6].map(run));
  });

  test("begins no run that it cannot store", async () => {
    await using world = await working();
    await world.sync(cronJob("tick", { schedule: "5 0 * * *" }));
    world.diskFull = true;
    await world.advance(6 * MINUTE);
    expect(world.starts()).toEqual([]);
    world.diskFull = false;
    await world.advance(MINUTE);
    expect(world.starts()).toEqual([run(5)]);
  });

  test("runs now when it is restarted, and an edit leaves that run alone", async () => {
    await using world = await working({});
    await world.sync(cronJob("tick", { schedule: "@daily", concurrencyPolicy: "Forbid" }));
    expect((await world.restartTarget("CronJob", "tick")).changes).toMatchObject([{ run: "tick-run1" }]);
    await expect(world.restartTarget("CronJob", "tick")).rejects.toThrow("Forbid");
    await world.sync(cronJob("tick", { schedule: "@daily" }, {}, { hostname: "other" }));
    expect(world.steps()).toBe("+tick-run1-0:main");
    await world.delete(cronJob("tick"));
    expect(world.runtime.all()).toEqual([]);
  });
});
