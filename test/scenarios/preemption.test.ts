import { expect, test } from "bun:test";
import { SECOND } from "../../core/lib/clock";
import { idle, pod } from "../support/pods";
import { apiPod, joinedWorld } from "./joined-world";

// The node has 4 cores.
const burstable = (name, cpu, spec = {}) => ({
  containers: [idle(name, { resources: { requests: { cpu } } })],
  ...spec,
});
const guaranteed = (name, cpu) => ({ containers: [idle(name, { resources: { limits: { cpu, memory: "64Mi" } } })] });
const CRITICAL = { priorityClassName: "system-cluster-critical", priority: 2_000_000_000 };

test.each([
  ["the smallest that is enough", { a: burstable("a", "1"), b: burstable("b", "3") }, "1", ["a"]],
  [
    "one large pod rather than two small",
    { a: burstable("a", "1"), b: burstable("b", "1"), c: burstable("c", "2") },
    "2",
    ["c"],
  ],
  [
    "two Burstable pods rather than one Guaranteed",
    { a: burstable("a", "1"), b: burstable("b", "1"), c: guaranteed("c", "2") },
    "2",
    ["a", "b"],
  ],
  [
    "no Burstable pod if a Guaranteed one must go anyway",
    { a: burstable("a", "1"), b: guaranteed("b", "3") },
    "2",
    ["b"],
  ],
])("a critical pod preempts %s", async (_, specs, cpu, victims) => {
  await using world = await joinedWorld(Object.entries(specs).map(([name, spec]) => apiPod(name, spec)));
  await world.send("ADDED", apiPod("dns", burstable("dns", cpu, CRITICAL)));
  expect(world.running().sort()).toEqual([...Object.keys(specs).filter((name) => !victims.includes(name)), "dns"]);
  for (const name of victims) expect(await world.status(name)).toMatchObject({ phase: "Failed", reason: "Preempting" });
});

test("a critical pod waits out its victim's grace period, and takes no second one", async () => {
  await using world = await joinedWorld();
  for (const name of ["a", "b"]) {
    world.runtime.behave(name, { ignoresStop: true });
    await world.send("ADDED", apiPod(name, burstable(name, "2")));
  }
  await world.send("ADDED", apiPod("dns", burstable("dns", "1", CRITICAL)));
  await world.advance(29 * SECOND);
  expect(await world.status("dns")).toMatchObject({ phase: "Pending", reason: "WaitingForPreemption" });
  await world.advance(SECOND);
  expect(world.running()).toEqual(["b", "dns"]);
});

test("nothing is preempted in vain, nor an equal, nor a manifest's pod", async () => {
  await using world = await joinedWorld([
    apiPod("equal", burstable("equal", "1", CRITICAL)),
    apiPod("low", burstable("low", "1")),
  ]);
  await world.sync(pod("local", burstable("local", "2")));
  await world.send("ADDED", apiPod("dns", burstable("dns", "2", CRITICAL)));
  await world.advance(2 * SECOND);
  expect(await world.status("dns")).toMatchObject({ phase: "Failed", reason: "OutOfcpu" });
  expect(world.running().sort()).toEqual(["equal", "local", "low"]);
});

test("a manifest's pod preempts only if it names a critical class", async () => {
  await using world = await joinedWorld([apiPod("web", burstable("web", "4"))]);
  await world.sync(pod("plain", burstable("plain", "4")));
  expect(world.running()).toEqual(["web"]);
  await world.sync(pod("etcd", burstable("etcd", "1", { priorityClassName: "system-node-critical" })));
  expect(world.running()).toEqual(["etcd"]);
  expect(world.find("etcd-node", "etcd").resources.oomScoreAdjust).toBe(-997);
});
