import { expect, test } from "bun:test";
import { cronJob } from "../../support/workloads";
import { Bench, START } from "./bench";

const timeOf = (clock: string) => Date.parse(`${new Date(START).toISOString().slice(0, 11)}${clock}Z`);

/** Makes an hourly CronJob at 08:30. `at` reconciles it, and returns the scheduled times of its active runs. */
function hourly(spec: object = {}, jobSpec: object = {}) {
  const bench = new Bench(cronJob("backup", { schedule: "0 * * * *", ...spec }, { backoffLimit: 0, ...jobSpec }));
  bench.step();
  const runs = (condition: string) =>
    bench.result.status.schedule.runs
      .filter((run) => run.condition === condition)
      .map(({ scheduledAt }) => new Date(scheduledAt).toISOString().slice(11, 16))
      .join(" ");
  return {
    bench,
    runs,
    at(clock: string, input = {}) {
      bench.now = timeOf(clock);
      bench.step(input);
      return runs("Running");
    },
    end: (clock: string, phase: "Succeeded" | "Failed" = "Succeeded") =>
      bench.finish(phase, `backup-${timeOf(clock) / 60_000}-0`),
  };
}

test("the example at reconcileCronJob", () => {
  const { bench, at, end } = hourly({ concurrencyPolicy: "Forbid", startingDeadlineSeconds: 900 });
  const rows = [
    ["09:00", undefined, "09:00"],
    ["10:00", undefined, "09:00"],
    ["10:10", "09:00", "10:00"],
    ["13:05", "10:00", "13:00"],
    ["14:20", "13:00", ""],
  ];
  for (const [clock, ended, active] of rows) {
    if (ended) end(ended);
    expect([clock, at(clock)]).toEqual([clock, active]);
  }
  expect(bench.result.status.schedule.nextRunAt).toBe(timeOf("15:00"));
});

test.each([
  ["Allow", "09:00 10:00", [false, false]],
  ["Forbid", "09:00", [false]],
  ["Replace", "10:00", [true]],
])("%s, when a run is due while the last is active", (concurrencyPolicy, active, deferred) => {
  const { bench, at } = hourly({ concurrencyPolicy });
  at("09:00");
  expect(at("10:00")).toBe(active);
  expect(bench.result.pods.map((pod) => pod.deferred)).toEqual(deferred);
});

test.each([
  ["08:59:59", {}, {}, ""],
  ["12:59:00", {}, {}, "12:00"],
  ["09:00:10.999", { startingDeadlineSeconds: 10 }, {}, "09:00"],
  ["09:00:11", { startingDeadlineSeconds: 10 }, {}, ""],
  ["09:00", { suspend: true }, {}, ""],
  ["09:00", {}, { agentRunning: false }, ""],
  ["09:00", {}, { readOnly: true }, ""],
  ["09:00", {}, { unobserved: true }, ""],
])("at %s, with %j and %j, the active run is %j", (clock, spec, input, active) => {
  expect(hourly(spec).at(clock, input)).toBe(active);
});

test("a clock that is set back repeats no run, and one that was far ahead blocks none", () => {
  const { at, end } = hourly();
  at("09:00");
  end("09:00");
  expect([at("08:59"), at("09:01"), at("20:00")]).toEqual(["", "", "20:00"]);
  end("20:00");
  expect([at("09:30"), at("10:00")]).toEqual(["", "10:00"]);
});

test.each([
  [{}, "11:00 13:00 14:00", "12:00"],
  [{ successfulJobsHistoryLimit: 1, failedJobsHistoryLimit: 2 }, "14:00", "10:00 12:00"],
  [{ successfulJobsHistoryLimit: 0, failedJobsHistoryLimit: 0 }, "", ""],
])("the history with %j", (spec, complete, failed) => {
  const { bench, at, end, runs } = hourly(spec);
  for (const clock of ["09:00", "10:00", "11:00", "12:00", "13:00", "14:00"]) {
    at(clock);
    end(clock, ["10:00", "12:00"].includes(clock) ? "Failed" : "Succeeded");
  }
  at("14:30");
  expect([runs("Complete"), runs("Failed")]).toEqual([complete, failed]);
  expect(bench.result.status.schedule.lastSuccessAt).toBe(timeOf("14:00"));
});

test.each([
  [{ schedule: "45 * * * *" }, "09:45"],
  [{ schedule: "0 * * * *", timeZone: "Asia/Kathmandu" }, "10:15"],
])("an edit to %j begins no run for a time that has passed", (spec, next) => {
  const { bench, at } = hourly({ schedule: "0 0 * * *" });
  bench.edit(cronJob("backup", spec));
  expect([at("09:20"), at("09:21"), at(next)]).toEqual(["", "", next]);
});

test("taking startingDeadlineSeconds away does not begin the run that was too late", () => {
  const { bench, at } = hourly({ startingDeadlineSeconds: 10 });
  at("09:10");
  bench.edit(cronJob("backup", { schedule: "0 * * * *" }));
  expect(at("09:11")).toBe("");
});

test("a CronJob that was added while the clock was ahead runs once that is corrected, and not because of it", () => {
  const { at } = hourly();
  expect([at("02:30"), at("03:00")]).toEqual(["", "03:00"]);
});

test.each([
  [{ failedJobsHistoryLimit: 0, successfulJobsHistoryLimit: 0 }, {}],
  [{}, { ttlSecondsAfterFinished: 0 }],
])("with %j and %j a failure shows until a run succeeds", (spec, jobSpec) => {
  const { bench, at, end, runs } = hourly(spec, jobSpec);
  at("09:00");
  end("09:00", "Failed");
  at("09:30");
  at("10:00");
  expect([runs("Failed"), bench.result.status.schedule.failedRun?.name]).toEqual([
    "",
    `backup-${timeOf("09:00") / 60_000}`,
  ]);
  end("10:00");
  at("10:30");
  expect(bench.result.status.schedule.failedRun).toBeUndefined();
});
