import { expect, test } from "bun:test";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MINUTE } from "../../core/lib/clock";
import { mounting } from "../support/claims";
import { eventually } from "../support/eventually";
import { idle, pod } from "../support/pods";
import { replicated } from "../support/workloads";
import { workloadWorld } from "./workload-world";

const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } };
const db = (replicas: number, whenScaled = "Delete") =>
  replicated(
    "StatefulSet",
    "db",
    {
      replicas,
      persistentVolumeClaimRetentionPolicy: { whenScaled },
      volumeClaimTemplates: [{ metadata: { name: "data" }, spec }],
    },
    { containers: [idle("main", { volumeMounts: [{ name: "data", mountPath: "/data" }] })] },
  );

/** Both replicas have a file, and take their whole grace period to stop. */
async function filled() {
  const world = await workloadWorld();
  world.runtime.behave("main", { ignoresStop: true });
  await world.sync(db(2));
  const files = [0, 1].map((ordinal) => join(world.stateDir, `claims/default/data-db-${ordinal}/file`));
  for (const file of files) writeFileSync(file, "");
  return Object.assign(world, { hasData: () => files.map((file) => existsSync(file)) });
}

test.each([
  ["Delete", [true, false]],
  ["Retain", [true, true]],
])("whenScaled: %s leaves the data %j once the pod has gone", async (policy, left) => {
  await using world = await filled();
  await world.sync(db(1, policy));
  expect(world.hasData()).toEqual([true, true]);
  await world.advance(MINUTE);
  // The folder is deleted on the real disk, which the fake clock does not wait for.
  await eventually(async () => (await world.workload("db")).condition === "Available");
  expect(world.hasData()).toEqual(left);
});

test("a replica that comes back while its pod is stopping starts empty, also across a crash", async () => {
  await using world = await filled();
  await world.sync(db(1));
  await world.sync(db(2));
  await world.restart();
  await world.advance(MINUTE);
  await eventually(() => world.pods().length === 2);
  expect([world.pods(), world.hasData()]).toEqual([
    ["db-0:main", "db-1:main"],
    [true, false],
  ]);
});

test.each([
  ["another pod uses the claim", (world) => world.sync([pod("reader", mounting("data-db-1", idle("reader"))), db(1)])],
  ["the StatefulSet is deleted", (world) => world.delete(db(2))],
  ["a pod is restarted", (world) => world.restartTarget("StatefulSet", "db")],
])("the data stays when %s", async (_, happen) => {
  await using world = await filled();
  await happen(world);
  await world.advance(3 * MINUTE);
  expect(world.hasData()).toEqual([true, true]);
});
