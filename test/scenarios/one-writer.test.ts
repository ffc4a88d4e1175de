import { expect, test } from "bun:test";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { goalStateOf } from "../../cli/sync/goal";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { claim, hostVolume, mounting } from "../support/claims";
import { idle, pod } from "../support/pods";
import { cronJob, job, replicated } from "../support/workloads";
import { workloadWorld } from "./workload-world";

const GRACE_MS = 30 * SECOND;
const data = claim("data");
const sole = claim("data", { accessModes: ["ReadWriteOncePod"] });
const onData = (container = "old", more = {}) => mounting("data", idle(container, more));
const deployment = (name, podSpec = onData(name), spec = {}) => replicated("Deployment", name, spec, podSpec);
const onHost = (path, container, mount = {}) => ({
  containers: [idle(container, { volumeMounts: [{ name: "data", mountPath: "/data", ...mount }] })],
  volumes: [{ name: "data", hostPath: { path } }],
});
const surging = { strategy: { rollingUpdate: { maxUnavailable: 0 } } };

/** Containers that are called `old` take their whole grace period to end. */
async function slowWorld() {
  const world = await workloadWorld();
  world.runtime.behave("old", { ignoresStop: true });
  return world;
}

const waitingOf = async (world, name) => (await world.status(name)).containerStatuses[0].state.waiting;

async function goalOf(world, name) {
  return goalStateOf(await world.view(name), "ready", await world.agent.view.snapshot());
}

async function expectHandOver(world, from, to) {
  await world.advance(GRACE_MS / 2);
  expect(world.pods()).toEqual([from]);
  const [name] = to.split(":");
  expect(await waitingOf(world, name)).toMatchObject({
    reason: "VolumeInUse",
    message: expect.stringContaining(from.split(":")[0]),
  });
  expect(await goalOf(world, name)).toBe("waiting");
  await world.exit(...from.split(":"), 0);
  expect(world.pods()).toEqual([to]);
}

test.each([
  ["StatefulSet", "Deployment", 1],
  ["StatefulSet", "Deployment", 2],
  ["Deployment", "StatefulSet", 2],
])(
  "a %s that becomes a %s of the same name, with %d replicas, ends all its old writers first",
  async (from, to, replicas) => {
    await using world = await slowWorld();
    const db = (kind, version) =>
      replicated(kind, "db", { replicas, ...(kind === "Deployment" && surging) }, onData(version));
    const pods = (version) => Array.from({ length: replicas }, (_, ordinal) => `db-${ordinal}:${version}`);
    await world.sync([data, db(from, "old")]);
    await world.advance(MINUTE);
    await world.sync([data, db(to, "new")], { mode: "prune" });
    await world.advance(GRACE_MS / 2);
    expect(world.pods()).toEqual(pods("old"));
    await world.advance(MINUTE);
    expect(world.pods()).toEqual(pods("new"));
  },
);

test.each([
  ["a rename", deployment("old"), deployment("new"), "old-0:old", "new-0:new"],
  ["a new kind", deployment("old"), replicated("StatefulSet", "db", {}, onData("new")), "old-0:old", "db-0:new"],
  ["a Pod that becomes a Deployment", pod("db", onData()), deployment("db", onData("new")), "db:old", "db-0:new"],
  ["a renamed Job", job("a", {}, onData()), job("b", {}, onData("new")), "a-0:old", "b-0:new"],
])("after %s the new pod starts the moment that the old one has ended", async (_, before, after, from, to) => {
  await using world = await slowWorld();
  await world.write("db.yaml", [data, before]);
  await world.write("db.yaml", [data, after]);
  await expectHandOver(world, from, to);
});

test("the waiting pod fetches its image, and tells of one that cannot be had", async () => {
  await using world = await slowWorld();
  world.runtime.images.pullable.add("db:2");
  await world.write("db.yaml", [data, deployment("old")]);
  await world.write("db.yaml", [data, deployment("new", onData("new", { image: "db:2" }))]);
  expect([world.count("pull"), world.pods()]).toEqual([1, ["old-0:old"]]);
  await world.write("db.yaml", [data, deployment("newer", onData("new", { image: "db:3" }))]);
  expect(await goalOf(world, "newer-0")).toBe("failed");
});

test.each([
  ["the same agent", () => {}],
  ["an agent that was killed", (world) => world.restart()],
  ["a sync with no agent", (world) => world.restart({ agentRunning: false })],
])("a pod that is added after a deletion waits, under %s", async (_, interrupt) => {
  await using world = await slowWorld();
  await world.sync([data, deployment("old")]);
  await world.delete([data, deployment("old")]);
  await interrupt(world);
  await world.sync([data, deployment("new")]);
  await expectHandOver(world, "old-0:old", "new-0:new");
});

test("one folder under other names is one folder", async () => {
  await using world = await slowWorld();
  const disk = join(world.dir, "disk");
  mkdirSync(disk);
  symlinkSync(disk, join(world.dir, "link"));
  await world.write("db.yaml", [hostVolume("disk", `${disk}/`), data, deployment("old")]);
  await world.write("db.yaml", deployment("new", onHost(join(world.dir, "link/part"), "new")));
  await expectHandOver(world, "old-0:old", "new-0:new");
});

test.each([
  ["only reads", { readOnly: true }],
  ["writes to another part", { subPath: "b" }],
])("a renamed pod that %s does not wait", async (_, mount) => {
  await using world = await slowWorld();
  await world.write("db.yaml", deployment("old", onHost(world.dir, "old", { subPath: "a" })));
  await world.write("db.yaml", deployment("new", onHost(world.dir, "new", mount)));
  expect(world.pods()).toEqual(["new-0:new", "old-0:old"]);
});

test("a claim that an edit moves waits for a pod that is not being deleted yet, and so does its predecessor", async () => {
  await using world = await slowWorld();
  const plain = (name) => ({ containers: [idle(name)] });
  await world.sync([data, deployment("a", onData()), deployment("b", plain("b1"))]);
  await world.sync([deployment("a", plain("a2"), { paused: true }), deployment("b", onData("b2"))]);
  await world.advance(2 * MINUTE);
  expect(world.pods()).toEqual(["a-0:old", "b-0:b1"]);
  expect((await world.workload("b")).message).toContain("default/a-0 still writes to");
  await world.sync(deployment("a", plain("a2")));
  await world.advance(GRACE_MS / 2);
  expect(world.pods()).toEqual(["a-0:old"]);
  await world.advance(GRACE_MS);
  expect(world.pods()).toEqual(["a-0:a2", "b-0:b2"]);
});

test("two workloads can trade their claims", async () => {
  await using world = await slowWorld();
  const on = (name, claimName, container) => deployment(name, mounting(claimName, idle(container)));
  await world.sync([claim("x"), claim("y"), on("a", "x", "old"), on("b", "y", "quick")]);
  await world.sync([on("a", "y", "new"), on("b", "x", "new")]);
  await world.advance(GRACE_MS / 2);
  expect(world.pods()).toEqual(["a-0:old"]);
  await world.advance(GRACE_MS);
  expect(world.pods()).toEqual(["a-0:new", "b-0:new"]);
});

test("workloads with several replicas that trade claims keep their old pods, until Recreate is asked for", async () => {
  await using world = await workloadWorld();
  const on = (name, claimName, container, spec = {}) =>
    deployment(name, mounting(claimName, idle(container)), { replicas: 2, ...spec });
  await world.sync([claim("x"), claim("y"), on("a", "x", "v1"), on("b", "y", "v1")]);
  await world.sync([on("a", "y", "v2"), on("b", "x", "v2")]);
  await world.advance(MINUTE);
  expect(world.pods()).toEqual(["a-0:v1", "a-1:v1", "b-0:v1", "b-1:v1"]);
  const recreate = { strategy: { type: "Recreate" } };
  await world.sync([on("a", "y", "v2", recreate), on("b", "x", "v2", recreate)]);
  await world.advance(MINUTE);
  expect(world.pods()).toEqual(["a-0:v2", "a-1:v2", "b-0:v2", "b-1:v2"]);
});

test.each([{}, { subPath: "part" }])("a pod waits for an orphan that mounts %j, also across a kill", async (mount) => {
  await using world = await slowWorld();
  await world.write("db.yaml", deployment("old", onHost(world.dir, "old", mount)));
  world.loseDatabase();
  await world.write("db.yaml", deployment("new", onHost(world.dir, "new", mount)));
  await world.start();
  expect(world.pods()).toEqual(["old-0:old"]);
  await world.restart();
  await expectHandOver(world, "old-0:old", "new-0:new");
});

test("an orphan that nothing will remove is a failure, with the way out", async () => {
  await using world = await slowWorld();
  await world.sync([data, deployment("old")]);
  world.loseDatabase();
  await world.start();
  await world.sync([data, deployment("new")]);
  expect((await world.status("new-0")).message).toEndWith("podwright sync --delete -n default pod/old-0");
  expect(await goalOf(world, "new-0")).toBe("failed");
  await world.delete(pod("old-0"));
  await expectHandOver(world, "old-0:old", "new-0:new");
});

test("a pod waits for one whose claim has left the folder, until that is restarted", async () => {
  await using world = await workloadWorld();
  const [one, two] = ["one", "two"].map((name) => join(world.dir, name));
  await world.sync([hostVolume("disk", one), data, deployment("old")]);
  await world.sync([hostVolume("disk", two), deployment("old"), deployment("new", onHost(one, "new"))]);
  expect((await world.status("new-0")).message).toEndWith("podwright restart -n default pod/old-0");
  await world.restartTarget("Pod", "old-0");
  expect(world.pods()).toEqual(["new-0:new", "old-0:old"]);
});

test("workloads that manifests give one claim share it, also while one of them is updated", async () => {
  await using world = await slowWorld();
  await world.sync([data, deployment("db", onData(), { replicas: 2 }), pod("tool", onData("tool"))]);
  await world.sync([deployment("db", onData("new"), { replicas: 2 }), cronJob("backup", {}, {}, onData("backup"))]);
  await world.advance(5 * SECOND);
  await world.restartTarget("CronJob", "backup");
  expect(world.pods()).toEqual(["backup-run1-0:backup", "db-0:old", "db-1:old", "db-2:new", "tool:tool"]);
});

test("maxUnavailable: 0 surges onto a claim, and a replica that is ending holds up no other", async () => {
  await using world = await slowWorld();
  await world.sync([data, deployment("db", onData(), { replicas: 2, ...surging })]);
  await world.sync(deployment("db", onData(), surging));
  await world.sync(deployment("db", onData("new"), { ...surging, replicas: 3 }));
  expect(world.pods()).toEqual(["db-0:old", "db-1:old", "db-2:new", "db-3:new"]);
});

test("a workload that has shared a hostPath all along is not held up by one that is giving it up", async () => {
  await using world = await workloadWorld();
  const shipper = (version) => deployment("shipper", onHost(world.dir, version));
  await world.sync([deployment("app", onHost(world.dir, "app")), shipper("v1")]);
  await world.sync([deployment("app", { containers: [idle()] }, { paused: true }), shipper("v2")]);
  expect(world.pods()).toEqual(["app-0:app", "shipper-0:v2"]);
});

test("a ReadWriteOncePod claim has no surge, whatever the manifest asks", async () => {
  await using world = await workloadWorld();
  await world.sync([sole, deployment("db", onData("v1"), surging)]);
  world.steps();
  const { changes } = await world.sync(deployment("db", onData("v2"), surging));
  expect(changes[0].strategy).toEndWith('since the claim "data" is ReadWriteOncePod');
  await world.advance(MINUTE);
  expect([world.steps(), (await world.workload("db")).condition]).toEqual(["-db-0:v1 +db-0:v2", "Available"]);
});

test("a second pod on a ReadWriteOncePod claim fails, names the first, and starts when that has gone", async () => {
  await using world = await slowWorld();
  const reader = pod("reader", onData("new"));
  reader.spec.volumes[0].persistentVolumeClaim.readOnly = true;
  await world.sync([sole, pod("first", onData())]);
  await world.sync([pod("first", onData()), reader]);
  await world.restart();
  expect((await world.status("reader")).message).toContain("is ReadWriteOncePod, and pod first uses it");
  expect(await goalOf(world, "reader")).toBe("failed");
  await world.delete(pod("first"));
  await expectHandOver(world, "first:old", "reader:new");
});

test("a Job's pods take turns on a ReadWriteOncePod claim", async () => {
  await using world = await workloadWorld();
  await world.sync([sole, job("work", { parallelism: 2 }, onData("main"))]);
  expect([world.pods(), await goalOf(world, "work-1")]).toEqual([["work-0:main"], "waiting"]);
  await world.exit("work-0", "main", 0);
  expect(world.pods()).toEqual(["work-1:main"]);
});

test("pods that already run side by side are not stopped", async () => {
  await using world = await workloadWorld();
  await world.sync([data, deployment("db", onData(), { replicas: 2 })]);
  await world.sync(sole);
  await world.restart();
  await world.exit("db-1", "old", 1);
  await world.advance(MINUTE);
  expect([world.pods(), world.count("signal")]).toEqual([["db-0:old", "db-1:old"], 0]);
});
