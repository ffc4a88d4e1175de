import { expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { idle } from "../support/pods";
import { replicated } from "../support/workloads";
import { workloadWorld } from "./workload-world";

const readinessProbe = { exec: { command: ["ready"] }, initialDelaySeconds: 1, periodSeconds: 1 };
const db = (version: string, spec = {}) =>
  replicated("StatefulSet", "db", { replicas: 3, ...spec }, { containers: [idle(version, { readinessProbe })] });

async function started(manifest = db("v1")) {
  const world = await workloadWorld();
  world.runtime.onCommand((_, { identity }) => ({ exitCode: identity.container === "bad" ? 1 : 0, output: "" }));
  await world.sync(manifest);
  await world.advance(10 * SECOND);
  world.steps();
  return world;
}

test("pods start in order, each when the one before is ready, or together with Parallel", async () => {
  await using world = await started(db("v1", { replicas: 0 }));
  await world.sync(db("v1"));
  expect(world.steps()).toBe("+db-0:v1");
  await world.advance(SECOND);
  expect(world.steps()).toBe("+db-1:v1");
  await world.sync(db("v1", { replicas: 4, podManagementPolicy: "Parallel" }));
  expect(world.steps()).toBe("+db-2:v1 +db-3:v1");
});

test("scaling down stops the last first, and the next when it has ended", async () => {
  await using world = await started();
  world.find("db-2", "v1").behaviour = { ignoresStop: true };
  await world.sync(db("v1", { replicas: 1 }));
  await world.advance(29 * SECOND);
  expect(world.steps()).toBe("-db-2:v1");
  await world.advance(SECOND);
  expect(world.pods()).toEqual(["db-0:v1"]);
});

test("an update goes from the last to the first, and stops at the partition", async () => {
  await using world = await started();
  await world.sync(db("v2", { updateStrategy: { rollingUpdate: { partition: 1 } } }));
  expect(world.steps()).toBe("-db-2:v1 +db-2:v2");
  await world.advance(MINUTE);
  expect(world.steps()).toBe("-db-1:v1 +db-1:v2");
  expect(await world.workload("db")).toMatchObject({ condition: "Available", upToDate: 2 });
  await world.restartTarget("Pod", "db-0");
  await world.advance(MINUTE);
  expect(world.steps()).toBe("-db-0:v1 +db-0:v1");
  await world.sync(db("v2"));
  expect(world.steps()).toBe("-db-0:v1 +db-0:v2");
});

test("under OnDelete a pod is updated when it is restarted", async () => {
  await using world = await started();
  await world.sync(db("v2", { updateStrategy: { type: "OnDelete" } }));
  await world.restartTarget("Pod", "db-1");
  await world.advance(MINUTE);
  expect(world.pods()).toEqual(["db-0:v1", "db-1:v2", "db-2:v1"]);
});

test.each([
  ["the old manifest", "v1", "-db-2:bad +db-2:v1"],
  ["a new one", "v3", "-db-2:bad +db-2:v3 -db-1:v1 +db-1:v3 -db-0:v1 +db-0:v3"],
])("an update that is stuck on a broken pod is freed by %s", async (_, version, steps) => {
  await using world = await started();
  await world.sync(db("bad"));
  await world.advance(MINUTE);
  expect(world.steps()).toBe("-db-2:v1 +db-2:bad");
  await world.sync(db(version));
  await world.advance(MINUTE);
  expect(world.steps()).toBe(steps);
});

test("one whose first pod never became ready is freed too", async () => {
  await using world = await started(db("bad"));
  await world.sync(db("v1"));
  await world.advance(MINUTE);
  expect(world.steps()).toBe("-db-0:bad +db-0:v1 +db-1:v1 +db-2:v1");
});

test("after the loss of the database no pod waits for its turn, and none is removed", async () => {
  await using world = await started(db("v1", { replicas: 0 }));
  await world.delete(db("v1"));
  await world.write("db.yaml", db("v1"));
  await world.advance(10 * SECOND);
  world.steps();
  world.loseDatabase();
  await world.start();
  await world.advance(MINUTE);
  expect([world.steps(), world.pods().length]).toEqual(["", 3]);
});
