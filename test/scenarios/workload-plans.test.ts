import { expect, test } from "bun:test";
import { SECOND } from "../../core/lib/clock";
import { idle } from "../support/pods";
import { replicated } from "../support/workloads";
import { workloadWorld } from "./workload-world";

const actionsOf = ({ changes }) => changes.filter(({ kind }) => kind === "Pod").map(({ action }) => action);

test.each([
  ["Deployment", { paused: true }, ["unchanged", "unchanged"], ["replace", "replace"]],
  [
    "StatefulSet",
    { updateStrategy: { rollingUpdate: { partition: 1 } } },
    ["unchanged", "replace"],
    ["replace", "unchanged"],
  ],
])(
  "the plan for a %s says that a pod is replaced when its edit is let go, and not before",
  async (kind, hold, held, freed) => {
    await using world = await workloadWorld();
    const web = (version, spec = {}) =>
      replicated(kind, "web", { replicas: 2, ...spec }, { containers: [idle(version)] });
    await world.sync(web("v1"));
    await world.advance(10 * SECOND);
    expect(actionsOf(await world.sync(web("v2", hold)))).toEqual(held);
    await world.advance(10 * SECOND);
    const released = await world.sync(web("v2"));
    expect(actionsOf(released)).toEqual(freed);
    expect(released.changes[0].strategy).toBeString();
    await world.advance(10 * SECOND);
    expect(world.pods()).toEqual(["web-0:v2", "web-1:v2"]);
  },
);

test("putting the old manifest back is a rolling update only if a ready pod is replaced", async () => {
  await using world = await workloadWorld();
  world.runtime.behave("bad", { exitAfterMs: SECOND, exitCode: 1 });
  const strategyOf = async (version) => {
    const web = replicated("Deployment", "web", { replicas: 2 }, { containers: [idle(version)] });
    const { changes } = await world.sync(web);
    await world.advance(20 * SECOND);
    return changes[0].strategy;
  };
  await strategyOf("v1");
  expect(await strategyOf("bad")).toStartWith("rolling update");
  expect(await strategyOf("v1")).toBe("its ready pods have this version already, and stay");
  expect(await strategyOf("v2")).toStartWith("rolling update");
  expect(await strategyOf("v1")).toStartWith("rolling update");
});

test("the plan for a StatefulSet counts its partition from its first ordinal", async () => {
  await using world = await workloadWorld();
  const spec = { replicas: 3, ordinals: { start: 5 }, updateStrategy: { rollingUpdate: { partition: 1 } } };
  const web = (version) => replicated("StatefulSet", "web", spec, { containers: [idle(version)] });
  await world.sync(web("v1"));
  await world.advance(10 * SECOND);
  expect((await world.sync(web("v2"))).changes[0].strategy).toEndWith("down to number 6");
  await world.advance(30 * SECOND);
  expect(world.pods()).toEqual(["web-5:v1", "web-6:v2", "web-7:v2"]);
});

test("a Deployment that is created paused is said to get its pods only when it is resumed", async () => {
  await using world = await workloadWorld();
  const podActions = async (spec) =>
    (await world.sync(replicated("Deployment", "web", spec))).changes.slice(1).map(({ action }) => action);
  expect([await podActions({ paused: true }), await podActions({ paused: true, replicas: 2 })]).toEqual([[], []]);
  const resumed = await world.sync(replicated("Deployment", "web", { replicas: 2 }));
  expect([resumed.changes[0].strategy, actionsOf(resumed)]).toEqual([undefined, ["create", "create"]]);
  expect(await podActions({ paused: true, replicas: 0 })).toEqual(["delete", "delete"]);
  expect([await podActions({ paused: true }), world.pods()]).toEqual([["create"], ["web-0:main"]]);
});
