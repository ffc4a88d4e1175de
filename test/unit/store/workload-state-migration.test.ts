import { expect, test } from "bun:test";
import { migrateJobLimits, migrateWorkloadState } from "../../../core/store/migrations";

test("a workload's state from format 2 keeps the pods that have been available", () => {
  const state = { everAvailable: ["a", "b"], restarts: ["a"], completed: "r*2" };
  expect(migrateWorkloadState(JSON.parse('{"proven":["a","b"],"restarts":["a"],"completed":"r*2"}'))).toEqual(state);
  expect(migrateWorkloadState(state)).toEqual(state);
});

test("a Job's state gets the limits of its manifest, unless it has its own", () => {
  const job = { revision: "a", generation: 0, succeeded: [0], failed: [] };
  const migrated = migrateJobLimits({ job }, { retries: 6 });
  expect([migrated, migrateJobLimits(migrated, { retries: 1 })]).toEqual(
    Array(2).fill({ job: { ...job, limits: { retries: 6 } } }),
  );
});
