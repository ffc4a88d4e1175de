import { expect, test } from "bun:test";
import { SECOND } from "../../core/lib/clock";
import { idle } from "../support/pods";
import { apiPod, deleting, joinedWorld } from "./joined-world";

const size = (cpu, memory = "64Mi") => ({ requests: { cpu, memory }, limits: { cpu, memory } });
const sized = (name, resources, more = {}, metadata = {}) =>
  apiPod(name, { containers: [idle("main", { resources, ...more })] }, metadata);
const resizeConditions = async (world, name) =>
  (await world.status(name)).conditions.filter(({ type }) => type.startsWith("PodResize"));

test("the status shows the old size, and a resize in progress, until the engine has applied the new one", async () => {
  await using world = await joinedWorld([sized("web", size("1"))]);
  const release = world.runtime.hang("resize");
  await world.send("MODIFIED", sized("web", size("2")));
  expect(await world.container("web")).toMatchObject({ resources: size("1"), allocatedResources: { cpu: "2" } });
  expect(await resizeConditions(world, "web")).toMatchObject([{ type: "PodResizeInProgress" }]);
  release();
  await world.advance();
  expect(await world.container("web")).toMatchObject({ resources: size("2"), restartCount: 0 });
  expect(await resizeConditions(world, "web")).toEqual([]);
  expect(world.find("web").resources).toMatchObject({ cpuLimitMillis: 2000, cpuShares: 2048 });
});

test("only a change of the resource whose policy says so restarts the container", async () => {
  const policy = { resizePolicy: [{ resourceName: "memory", restartPolicy: "RestartContainer" }] };
  await using world = await joinedWorld([sized("web", size("1"), policy)]);
  await world.send("MODIFIED", sized("web", size("2"), policy));
  expect(await world.container("web")).toMatchObject({ resources: size("2"), restartCount: 0 });
  await world.send("MODIFIED", sized("web", size("2", "1Gi"), policy));
  expect(await world.container("web")).toMatchObject({ resources: size("2", "1Gi"), restartCount: 1 });
});

test("a deferred resize takes no room, and goes ahead when a neighbour leaves", async () => {
  await using world = await joinedWorld([sized("web", size("1")), sized("db", size("2"))]);
  await world.send("MODIFIED", sized("web", size("3")));
  expect(await resizeConditions(world, "web")).toMatchObject([{ type: "PodResizePending", reason: "Deferred" }]);
  await world.send("ADDED", sized("small", size("1")));
  expect((await world.status("small")).phase).toBe("Running");
  await world.send("DELETED", sized("db", size("2"), {}, deleting(0)));
  expect((await world.container("web")).resources).toEqual(size("3"));
});

test("an impossible size reaches no restarted container, nor a node that has lost its database", async () => {
  await using world = await joinedWorld([sized("web", size("1"))]);
  await world.send("MODIFIED", sized("web", size("64")));
  await world.exit("web", "main", 1);
  expect(world.find("web").resources.cpuLimitMillis).toBe(1000);
  const status = await world.status("web");
  world.loseDatabase();
  await world.rejoin();
  await world.list([{ ...sized("web", size("64")), status }, sized("next", size("1"))]);
  expect(await resizeConditions(world, "web")).toMatchObject([{ reason: "Infeasible" }]);
  expect((await world.status("next")).phase).toBe("Running");
});

test("the engine's refusal shows in the condition, and is tried again", async () => {
  await using world = await joinedWorld([sized("web", size("1"))]);
  world.runtime.failNext("resize");
  await world.send("MODIFIED", sized("web", size("2")));
  expect(await resizeConditions(world, "web")).toMatchObject([
    { reason: "Error", message: "cannot resize container main: resize failed" },
  ]);
  await world.advance(10 * SECOND);
  expect(await resizeConditions(world, "web")).toEqual([]);
});

test("a resize that got no answer, and is then taken back, is undone in the engine", async () => {
  await using world = await joinedWorld([sized("web", size("1"))]);
  world.runtime.timeOutNext("resize", "after");
  await world.send("MODIFIED", sized("web", size("2")));
  await world.send("MODIFIED", sized("web", size("1")));
  await world.advance(10 * SECOND);
  expect(world.find("web").resources.cpuLimitMillis).toBe(1000);
});
