import { describe, expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { idle, pod, secret } from "../support/pods";
import { replicated } from "../support/workloads";
import { workloadWorld } from "./workload-world";

const web = (version: string, spec = {}, container = {}, podSpec = {}) =>
  replicated("Deployment", "web", { replicas: 3, ...spec }, { containers: [idle(version, container)], ...podSpec });
const all = (version: string, count = 3) => Array.from({ length: count }, (_, index) => `web-${index}:${version}`);
const PROBED = { readinessProbe: { exec: { command: ["ready"] }, initialDelaySeconds: 0, periodSeconds: 1 } };

async function serving(manifest: object = web("v1")) {
  const world = await workloadWorld();
  world.runtime.behave("bad", { exitAfterMs: SECOND, exitCode: 1 });
  world.runtime.onCommand((_, { identity }) => ({ exitCode: identity.container === "unready" ? 1 : 0, output: "no" }));
  await world.sync(manifest);
  await world.advance(5 * SECOND);
  world.steps();
  return world;
}

describe("a rolling update", () => {
  test("starts a surge pod, replaces the others in place, and ends with the same names", async () => {
    await using world = await serving();
    const { changes } = await world.sync(web("v2"));
    expect(changes[0]).toMatchObject({
      kind: "Deployment",
      action: "update",
      strategy: expect.stringContaining("1 extra pod"),
    });
    await world.advance(2 * SECOND - 1);
    expect(world.steps()).toBe("+web-3:v2");
    expect(await world.workload()).toMatchObject({ condition: "Progressing", upToDate: 0, available: 3 });
    await world.advance(10 * SECOND);
    expect(world.steps()).toBe("-web-2:v1 +web-2:v2 -web-1:v1 +web-1:v2 -web-0:v1 +web-0:v2 -web-3:v2");
    expect(await world.names()).toEqual(["web-0", "web-1", "web-2"]);
    expect(await world.workload()).toMatchObject({ condition: "Available", upToDate: 3, ready: 3 });
  });

  test("waits only for the probe where there is one, and for minReadySeconds", async () => {
    await using world = await serving();
    await world.sync(web("v2", {}, PROBED));
    expect(world.pods()).toEqual(all("v2"));
    await world.sync(web("v3", { minReadySeconds: 10 }, PROBED));
    await world.advance(19 * SECOND);
    expect(world.pods()).toEqual(["web-0:v2", "web-1:v2", "web-2:v3", "web-3:v3"]);
  });

  test.each([
    [{ maxSurge: "100%" }, [...all("v1"), "web-3:v2", "web-4:v2", "web-5:v2"]],
    [{ maxSurge: 0, maxUnavailable: 2 }, ["web-0:v1", "web-1:v2", "web-2:v2"]],
    [{ maxSurge: 1, maxUnavailable: "34%" }, ["web-0:v1", "web-1:v1", "web-2:v2", "web-3:v2"]],
  ])("with %j takes its first step", async (rollingUpdate, pods) => {
    await using world = await serving();
    await world.sync(web("v2", { strategy: { rollingUpdate } }));
    expect(world.pods()).toEqual(pods);
    await world.advance(MINUTE);
    expect(world.pods()).toEqual(all("v2"));
  });

  test("passes over a name that another manifest has", async () => {
    await using world = await serving([web("v1"), pod("web-3")]);
    await world.sync(web("v2"));
    expect(world.pods()).toEqual([...all("v1"), "web-3:main", "web-4:v2"]);
  });

  test("goes on after a crash of the agent, and follows another edit and a new scale", async () => {
    await using world = await serving();
    await world.sync(web("v2"));
    await world.advance(3 * SECOND);
    world.steps();
    await world.restart();
    expect(world.steps()).toBe("");
    await world.sync(web("v3", { replicas: 2 }));
    await world.advance(MINUTE);
    expect(world.pods()).toEqual(all("v3", 2));
  });

  test("says of an unchanged manifest which pods are still to be replaced", async () => {
    await using world = await serving();
    await world.sync(web("v2"));
    await world.advance(3 * SECOND);
    const { changes } = await world.sync(web("v2"));
    expect(changes.map(({ pending }) => pending)).toEqual([undefined, "replace", "replace", undefined]);
  });

  test("that is deleted takes its surge pod along, which cannot be deleted alone", async () => {
    await using world = await serving();
    await world.sync(web("v2"));
    const files = [{ origin: "", declarations: [{ kind: "Pod", namespace: "default", name: "web-3", line: 1 }] }];
    await expect(world.agent.control.sync({ files, mode: "delete", dryRun: false })).rejects.toThrow(
      "part of deployment/web",
    );
    const { changes } = await world.delete(web("v2"));
    expect(changes.map(({ name }) => name)).toEqual(["web", "web-0", "web-1", "web-2", "web-3"]);
    expect(world.runtime.all()).toEqual([]);
  });
});

describe("a bad version", () => {
  test("stalls beside the old pods, and going back touches none of them and keeps the cause", async () => {
    await using world = await serving([secret("db", { password: "hunter2-hunter2" }), web("v1")]);
    await world.sync(web("bad", {}, { envFrom: [{ secretRef: { name: "db" } }] }));
    world.runtime.behave("bad", { exitCode: 1 });
    world.runtime.writeLog(world.find("web-3", "bad").id, "cannot log in with hunter2-hunter2\n");
    await world.advance(30 * SECOND);
    const message = "pod web-3: container bad exited with code 1 (Error)";
    expect(await world.workload()).toMatchObject({ condition: "Stalled", message });
    await world.sync(web("v1"));
    await world.restart();
    expect(world.steps()).not.toContain("v1");
    expect(world.pods()).toEqual(all("v1"));
    expect(await world.workload()).toMatchObject({
      condition: "Available",
      lastFailure: { pod: "web-3", reason: "ContainerCrashed", logs: ["cannot log in with [hidden]"] },
    });
  });

  test("that crashes late halts the rollout where it is", async () => {
    await using world = await serving();
    world.runtime.behave("late", { exitAfterMs: 3 * SECOND, exitCode: 1 });
    await world.sync(web("late"));
    await world.advance(20 * MINUTE);
    expect(world.pods().filter((one) => one.endsWith("v1"))).toEqual(all("v1", 2));
    await world.sync(web("v1"));
    world.steps();
    await world.advance(MINUTE);
    expect(world.pods()).toEqual(all("v1"));
    expect(world.steps()).not.toMatch(/web-[01]/);
  });

  test("that crashed once goes on after a minute of running", async () => {
    await using world = await serving();
    await world.sync(web("v2"));
    await world.exit("web-3", "v2", 1);
    await world.advance(59 * SECOND);
    expect((await world.workload()).condition).toBe("Stalled");
    await world.advance(10 * SECOND);
    expect(world.pods()).toEqual(all("v2"));
    expect((await world.workload()).lastFailure).toBeUndefined();
  });

  test("that never turns ready passes its deadline, whatever the clock is set to", async () => {
    await using world = await serving();
    await world.sync(web("unready", { progressDeadlineSeconds: 30 }, PROBED));
    world.clock.step(-60 * MINUTE);
    await world.advance(29 * SECOND);
    expect((await world.workload()).condition).toBe("Progressing");
    await world.advance(SECOND);
    expect(await world.workload()).toMatchObject({
      condition: "Stalled",
      reason: "ProgressDeadlineExceeded",
      available: 3,
    });
  });

  test("that is given up before its deadline is remembered with its probe's answer", async () => {
    await using world = await serving();
    await world.sync(web("unready", {}, PROBED));
    await world.advance(10 * SECOND);
    await world.sync(web("v1"));
    expect((await world.workload()).lastFailure).toMatchObject({
      reason: "NotReady",
      warning: "Readiness probe failed: no",
    });
  });

  test("does not get the places of old pods that a reboot has made unready", async () => {
    const slow = { readinessProbe: { ...PROBED.readinessProbe, initialDelaySeconds: 4 } };
    await using world = await serving(web("v1", {}, slow));
    await world.sync(web("unready", {}, PROBED));
    world.crash();
    for (const { id } of world.runtime.running()) world.runtime.exit(id, 137);
    await world.start();
    await world.advance(MINUTE);
    expect(world.pods()).toEqual([...all("v1"), "web-3:unready"]);
  });

  test("does not get the pods that scaling up adds", async () => {
    await using world = await serving();
    await world.sync(web("bad"));
    await world.advance(5 * SECOND);
    await world.sync(web("bad", { replicas: 5 }));
    await world.advance(5 * SECOND);
    expect(world.pods().filter((one) => one.endsWith("v1"))).toEqual([...all("v1"), "web-4:v1"]);
  });

  test("that never worked is replaced all at once", async () => {
    await using world = await serving(web("bad"));
    await world.sync(web("v1"));
    expect(world.pods()).toEqual(expect.arrayContaining(all("v1")));
  });
});

describe("no two at once", () => {
  const writer = (readOnly = false) => [
    { volumeMounts: [{ name: "data", mountPath: "/data", readOnly }] },
    { volumes: [{ name: "data", hostPath: { path: "/" } }] },
  ];
  const inPlace = "-web-0:v1 +web-0:v2";
  const surged = "+web-1:v2 -web-0:v1 +web-0:v2 -web-1:v2";

  test.each([
    ["a writable volume", {}, writer(), inPlace, 'two must not write to the volume "data"'],
    ["a volume that is only read", {}, writer(true), surged, "1 extra pod"],
    ["maxUnavailable: 0", { strategy: { rollingUpdate: { maxUnavailable: 0 } } }, writer(), surged, "1 extra pod"],
    ["a host port", {}, [{ ports: [{ containerPort: 80, hostPort: 80 }] }], inPlace, "the host port 80"],
    ["the host's network", {}, [{}, { hostNetwork: true }], inPlace, "the host's network"],
  ])("a single replica with %s", async (_, spec, more, steps, plan) => {
    await using world = await serving(web("v1", { replicas: 1, ...spec }, ...more));
    const { changes } = await world.sync(web("v2", { replicas: 1, ...spec }, ...more));
    await world.advance(10 * SECOND);
    expect(world.steps()).toBe(steps);
    expect(changes[0].strategy).toContain(plan);
  });

  test("Recreate starts none until the slowest has stopped, and stops none for a missing image", async () => {
    const strategy = { type: "Recreate" };
    await using world = await serving(web("v1", { strategy }));
    await world.sync(web("v2", { strategy }, { image: "localhost/none:1" }));
    expect(world.pods()).toEqual(all("v1"));
    world.find("web-1", "v1").behaviour = { ignoresStop: true };
    await world.sync(web("v2", { strategy }));
    await world.advance(29 * SECOND);
    expect(world.pods()).toEqual(["web-1:v1"]);
    await world.advance(SECOND);
    expect(world.pods()).toEqual(all("v2"));
  });
});

test("a paused Deployment scales with the version that runs, and rolls when it is resumed", async () => {
  await using world = await serving();
  const { changes } = await world.sync(web("v2", { paused: true, replicas: 4 }));
  expect(changes.map(({ action }) => action)).toEqual(["update", "unchanged", "unchanged", "unchanged", "create"]);
  await world.advance(20 * MINUTE);
  expect(world.pods()).toEqual(all("v1", 4));
  await expect(world.restartTarget("Deployment", "web")).rejects.toThrow("is paused");
  await world.sync(web("v2", { replicas: 4 }));
  expect((await world.workload()).condition).toBe("Progressing");
  await world.advance(MINUTE);
  expect(world.pods()).toEqual(all("v2", 4));
});

describe("restart", () => {
  const uids = async (world) => (await world.agent.view.snapshot()).pods.map(({ pod }) => pod.metadata.uid);

  test("rolls a followed Deployment, and the new pods outlast the loss of the database", async () => {
    await using world = await workloadWorld();
    await world.write("web.yaml", web("v1"));
    const before = await uids(world);
    world.steps();
    await world.restartTarget("Deployment", "web");
    await world.advance(MINUTE);
    expect(world.steps()).toBe("+web-3:v1 -web-2:v1 +web-2:v1 -web-1:v1 +web-1:v1 -web-0:v1 +web-0:v1 -web-3:v1");
    const after = await uids(world);
    expect(after.filter((uid) => before.includes(uid))).toEqual([]);
    world.loseDatabase();
    rmSync(join(world.stateDir, "spare"), { recursive: true, force: true });
    await world.start();
    await world.advance(MINUTE);
    expect([world.steps(), await uids(world)]).toEqual(["", after]);
  });

  test("of one pod replaces that one alone", async () => {
    await using world = await serving();
    await world.restartTarget("Pod", "web-1");
    await world.advance(MINUTE);
    expect(world.steps()).toBe("+web-3:v1 -web-1:v1 +web-1:v1 -web-3:v1");
  });

  test("of a Pod clears its back-off, and a later sync waits for the new one", async () => {
    const manifest = pod("one", { containers: [idle("bad")] });
    await using world = await serving(manifest);
    world.runtime.behave("bad", {});
    const { changes } = await world.restartTarget("Pod", "one");
    expect(await world.container("one", "bad")).toMatchObject({ restartCount: 0, ready: true });
    expect((await world.sync(manifest)).changes).toMatchObject([{ action: "unchanged", uid: changes[0].uid }]);
  });
});
