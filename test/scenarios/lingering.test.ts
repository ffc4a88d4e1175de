import { expect, test } from "bun:test";
import { Assessor } from "../../cli/sync/assess";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { claim, mounting } from "../support/claims";
import { idle, pod } from "../support/pods";
import { service } from "../support/services";
import { job, replicated } from "../support/workloads";
import { joinedWorld } from "./joined-world";
import { workloadWorld } from "./workload-world";

const labels = { app: "web" };
const web = service("web");
const prune = { mode: "prune" };
const noAgent = { agentRunning: false };
const OLD = ["old-0:old", "old-1:old"];
const NEW = ["new-0:new", "new-1:new"];

/** Its container has its name, and the Service `web` selects its pods. */
function backend(name, podSpec = {}, spec = {}, kind = "Deployment") {
  const template = { metadata: { labels }, spec: { containers: [idle(name)], ...podSpec } };
  return replicated(kind, name, { replicas: 2, selector: { matchLabels: labels }, template, ...spec });
}
const having = (name, fields) => ({ containers: [idle(name, fields)] });
const broken = backend("new", having("new", { image: "nowhere/new:1" }));
const sized = (name, cpu) => backend(name, having(name, { resources: { requests: { cpu } } }));
const named = (kind, name) => ({
  files: [{ origin: "words", declarations: [{ kind, namespace: "default", name, line: 1 }] }],
  mode: "delete",
});

async function serving(old = [backend("old")]) {
  const world = await workloadWorld();
  await world.sync([web, ...old]);
  await world.advance(MINUTE);
  world.steps();
  return world;
}

/** Returns a function that says how far `sync` would be with each thing that it waits for. */
function waitFor(world, { changes }) {
  const expectation = { goal: "ready", begunAt: world.clock.now(), stillWanted: async (all) => all };
  const assessor = new Assessor(changes, expectation);
  return async () =>
    (await assessor.assess(await world.agent.view.snapshot()))
      .map(({ change, goalState }) => `${change.name} ${goalState}`)
      .join(", ");
}

test("after a rename in a followed file, the old pods stay until a new one has proved itself", async () => {
  await using world = await workloadWorld();
  await world.write("web.yaml", [web, backend("old")]);
  await world.write("web.yaml", [web, backend("new", {}, { minReadySeconds: 20 })]);
  expect(world.pods()).toEqual([...NEW, ...OLD]);
  expect(await world.problems()).toContainEqual(
    expect.stringMatching(/old-0: .* until Service web has an available pod of deployment\/new/),
  );
  await world.restart();
  await world.exit("old-0", "old", 1);
  await world.advance(12 * SECOND);
  expect(world.pods()).toEqual([...NEW, ...OLD]);
  await world.advance(8 * SECOND);
  expect(await world.names()).toEqual(["new-0", "new-1"]);
  expect(await world.problems()).toEqual([]);
});

test("a prune waits for the old pods to go, with the grace period that it was given", async () => {
  await using world = await workloadWorld();
  world.runtime.behave("old", { ignoresStop: true });
  await world.sync([web, pod("old", having("old"), { labels })]);
  const progress = waitFor(world, await world.sync([web, backend("new")], { ...prune, graceSeconds: 5 }));
  expect(await progress()).toBe("new unproven, old waiting");
  expect(world.steps()).not.toContain("-old");
  await world.advance(2 * SECOND);
  expect(await progress()).toBe("new unproven, old waiting");
  await world.advance(5 * SECOND);
  expect(await progress()).toBe("new unproven, old reached");
});

test("a new version that crashes at once does not count, and the old manifest takes its pods up again", async () => {
  await using world = await serving();
  await world.restartTarget("Deployment", "old");
  await world.advance(MINUTE);
  world.steps();
  const progress = waitFor(world, await world.sync([web, backend("new", {}, { replicas: 1 })], prune));
  for (let seconds = 0; seconds < 90; seconds++) {
    if (world.pods().includes("new-0:new")) await world.exit("new-0", "new", 1);
    await world.advance(SECOND);
  }
  expect(await progress()).toBe("new failed, old-0 failed, old-1 failed");
  const { changes } = await world.sync([web, backend("old")], prune);
  expect(changes.filter(({ name }) => name === "old-0")).toMatchObject([{ action: "unchanged" }]);
  await world.advance(MINUTE);
  expect(await world.names()).toEqual(["old-0", "old-1"]);
  expect(world.steps()).not.toContain("old");
  expect(await world.problems()).toEqual([]);
});

const hostPort = (name) => having(name, { ports: [{ containerPort: 8080, hostPort: 80 }] });
const one = { replicas: 1 };
const asJob = job("new", { template: { metadata: { labels }, spec: { restartPolicy: "Never", ...having("new") } } });
const readOnly = (name) => ({
  ...mounting("data", idle(name)),
  volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data", readOnly: true } }],
});
const sole = claim("data", { accessModes: ["ReadWriteOncePod"] });

test.each([
  ["nothing replaces them", [backend("old")], []],
  ["their workload is scaled down", [backend("old")], [backend("old", {}, { replicas: 0 }), broken]],
  ["the successor has no replicas", [backend("old")], [backend("new", {}, { replicas: 0 })]],
  ["the successor is under Recreate", [backend("old")], [backend("new", {}, { strategy: { type: "Recreate" } })]],
  ["the successor is a Job", [backend("old")], [asJob]],
  ["the Service does not select the successor", [backend("old")], [replicated("Deployment", "new")]],
  ["they have its host port", [backend("old", hostPort("old"), one)], [backend("new", hostPort("new"), one)]],
  [
    "they write to its folder",
    [claim("data"), backend("old", mounting("data", idle("old")))],
    [claim("data"), backend("new", mounting("data", idle("new")))],
  ],
  [
    "they have its ReadWriteOncePod claim",
    [sole, backend("old", readOnly("old"), one)],
    [sole, backend("new", readOnly("new"), one)],
  ],
])("old pods go at once when %s", async (_case, before, after) => {
  await using world = await serving(before);
  expect(world.pods()).toContain("old-0:old");
  await world.sync([web, ...after], prune);
  expect(world.pods().filter((name) => name.startsWith("old"))).toEqual([]);
});

test("on a full node, only as many old pods go as let one new pod start", async () => {
  await using world = await serving([sized("old", "2")]);
  const progress = waitFor(world, await world.sync([web, sized("new", "2")], prune));
  expect(world.pods()).toEqual([expect.stringMatching(/^new/), "old-0:old"]);
  expect(await progress()).toContain("old-0 waiting");
  await world.advance(2 * SECOND);
  expect(world.pods()).toEqual(NEW);
});

test("old pods stay for a successor that the node could never hold, and the sync gives up", async () => {
  await using world = await serving([sized("old", "2")]);
  const progress = waitFor(world, await world.sync([web, sized("new", "40")], prune));
  expect(world.pods()).toEqual(OLD);
  expect(await progress()).toBe("new failed, old-0 failed, old-1 failed");
});

test("an available pod that lacks the named targetPort does not replace one that has it", async () => {
  const http = { ports: [{ name: "http", containerPort: 8080 }] };
  const kept = [service("web", { ports: [{ port: 80, targetPort: "http" }] }), backend("worker", {}, one)];
  await using world = await workloadWorld();
  await world.sync([...kept, backend("old", having("old", http))]);
  await world.sync([...kept, backend("new", having("new", { ...http, image: "nowhere/new:1" }))], prune);
  await world.advance(MINUTE);
  expect(world.pods()).toEqual([...OLD, "worker-0:worker"]);
});

test.each([
  ["Deployment", "old", []],
  ["Pod", "old-0", ["old-1:old"]],
  ["Deployment", "new", []],
  ["Service", "web", []],
])("--delete of %s %s removes pods that linger, also with no agent", async (kind, name, left) => {
  await using world = await serving();
  await world.sync([web, broken], prune);
  await world.restart(noAgent);
  expect(world.pods()).toEqual(OLD);
  await world.sync(web, named(kind, name));
  expect(world.pods()).toEqual(left);
});

test("on a joined node, old pods linger and are deleted under the names that they run as", async () => {
  await using world = await joinedWorld();
  await world.sync([web, backend("old")]);
  await world.sync([web, broken], prune);
  expect(world.running()).toEqual(["old", "old"]);
  await world.sync(web, named("Deployment", "old"));
  expect(world.running()).toEqual([]);
});

test("--delete spares no pod for a Service", async () => {
  await using world = await serving();
  await world.sync(broken);
  await world.delete(backend("old"));
  expect(world.pods()).toEqual([]);
});

test("with no agent, the next sync finishes a prune that was cut short", async () => {
  await using world = await serving();
  await world.restart(noAgent);
  await world.sync([web, backend("new")], prune);
  await world.restart(noAgent);
  await world.exit("new-0", "new", 1);
  await world.exit("new-1", "new", 1);
  await world.advance(MINUTE);
  const progress = waitFor(world, await world.sync(backend("new")));
  expect(world.pods()).toEqual([...NEW, ...OLD]);
  expect(await progress()).toBe("new unproven, old-0 waiting, old-1 waiting");
  await world.advance(2 * SECOND);
  expect(await world.names()).toEqual(["new-0", "new-1"]);
});

test("a Deployment that is put back keeps its lingering surge pod until a replica is available", async () => {
  const old = (version) => backend("old", { containers: [idle(version)] }, { replicas: 1 });
  await using world = await serving([]);
  world.runtime.behave("v1", { ignoresStop: true });
  await world.sync([web, old("v1")]);
  await world.advance(MINUTE);
  await world.sync([web, old("v2")]);
  await world.advance(5 * SECOND);
  await world.sync([web, broken], prune);
  await world.advance(MINUTE);
  expect(world.pods()).toEqual(["old-1:v2"]);
  await world.sync([web, backend("old", having("v3", { image: "nowhere/old:3" }), { replicas: 1 })], prune);
  await world.advance(MINUTE);
  expect(world.pods()).toEqual(["old-1:v2"]);
});

test("old pods also linger for a workload of another kind that has their name, and has been running beside them", async () => {
  await using world = await serving([backend("old", {}, {}, "StatefulSet")]);
  const next = backend("old", having("new", { image: "nowhere/new:1" }));
  await world.sync([web, next]);
  await world.sync([web, next], prune);
  await world.advance(MINUTE);
  expect(world.pods()).toEqual(OLD);
});

test.each(["StatefulSet", "Deployment"])(
  "pods linger for a %s that is put back while its earlier pods are still being removed",
  async (kind) => {
    const old = backend("old", {}, {}, kind);
    await using world = await serving([old]);
    const release = world.runtime.hang("remove");
    await world.sync([web, backend("new")], prune);
    await world.advance(10 * SECOND);
    await world.sync([web, old], prune);
    await world.advance(10 * SECOND);
    expect(world.pods()).toEqual(NEW);
    await world.restart();
    expect(world.pods()).toEqual(NEW);
    release();
    await world.advance(MINUTE);
    expect(world.pods()).toEqual(OLD);
  },
);
