import { expect, test } from "bun:test";
import { migrateWorkloadState } from "../../../core/store/migrations";

test("a workload's state from format 2 keeps the pods that have been available", () => {
  const state = { everAvailable: ["a", "b"], restarts: ["a"], completed: "r*2" };
  expect(migrateWorkloadState(JSON.parse('{"proven":["a","b"],"restarts":["a"],"completed":"r*2"}'))).toEqual(state);
  expect(migrateWorkloadState(state)).toEqual(state);
});
