import { describe, expect, test } from "bun:test";
import { configMap, idle, pod } from "../support/pods";
import { cronJob, job, replicated } from "../support/workloads";
import { startWorld } from "../support/world";

const sized = (resources, name = "main") => ({ containers: [idle(name, { resources })] });
const cpus = (cpu, name = "main") => sized({ requests: { cpu } }, name);
const onPort = (hostPort) => ({ containers: [idle("main", { ports: [{ containerPort: 80, hostPort }] })] });
const actions = ({ changes }) => changes.map(({ name, action }) => `${name} ${action}`);

describe("on a node with 4 CPUs, a plan", () => {
  test.each([
    ["50 CPUs", [], pod("a", cpus("50")), /^pod\/a would not start: .*cpu/],
    ["a CronJob that never fits", [], cronJob("a", {}, {}, cpus("50")), /^cronjob\/a would not start/],
    ["a taken port", [pod("b", onPort(48080))], pod("a", onPort(48080)), /48080\/TCP is taken by pod default\/b/],
    ["a small memory limit", [], pod("a", sized({ limits: { memory: "5Mi" } })), /Docker needs 6Mi/],
    ["a label that is missing", [], pod("a", { nodeSelector: { disk: "ssd" } }), /--node-labels disk=ssd/],
    ["too many replicas", [], replicated("Deployment", "a", { replicas: 5 }, cpus("1")), /room for 4 of 5 pods/],
    ["a Job's parallel pods", [], job("a", { parallelism: 3 }, cpus("2")), /room for 2 of 3 pods/],
    ["a pod that is refused already", [pod("a", cpus("50"))], pod("a", cpus("50")), /would not start/],
    [
      "a surge pod",
      [replicated("Deployment", "a", {}, cpus("3"))],
      replicated("Deployment", "a", {}, cpus("3", "v2")),
      /no room for the extra pods .* maxSurge: 0/,
    ],
  ])("warns of %s", async (_name, before, next, warning) => {
    await using world = await startWorld();
    if (before.length > 0) await world.sync(before);
    expect((await world.sync(next, { dryRun: true })).warnings).toEqual([expect.stringMatching(warning)]);
  });

  test.each([
    ["a label that matches", [], [pod("a", { nodeSelector: { "kubernetes.io/os": "linux" } })]],
    ["an edit in its old room", [pod("a", cpus("3"))], [pod("a", cpus("4"))]],
    [
      "traded ports",
      [pod("a", onPort(48081)), pod("b", onPort(48082))],
      [pod("a", onPort(48082)), pod("b", onPort(48081))],
    ],
    ["Jobs that run in turn", [], [job("a", { completions: 9 }, cpus("3")), job("b", {}, cpus("3"))]],
    ["a suspended Job", [], [job("a", { suspend: true }, cpus("50"))]],
    [
      "Recreate",
      [replicated("Deployment", "a", {}, cpus("3"))],
      [replicated("Deployment", "a", { strategy: { type: "Recreate" } }, cpus("3", "v2"))],
    ],
  ])("has nothing against %s", async (_name, before, next) => {
    await using world = await startWorld();
    if (before.length > 0) await world.sync(before);
    expect(await world.sync(next, { dryRun: true })).toMatchObject({ notes: [], warnings: [] });
  });
});

test("a dry run previews another version of a followed folder, which a sync still refuses", async () => {
  await using world = await startWorld();
  await world.write("app.yaml", [pod("web"), pod("db"), pod("cache")]);
  await world.write("old.yaml", pod("old"));
  const next = [pod("web", { containers: [idle("v2")] }), pod("db")];
  const edits = ["web replace", "db unchanged"];
  const preview = (options) => world.sync(next, { dryRun: true, origin: "/next/app.yaml", ...options });
  expect(actions(await preview({ origin: "stdin" }))).toEqual(edits);
  expect(actions(await preview({}))).toEqual([...edits, "cache delete"]);
  const whole = await preview({ folders: [{ path: "/next", recursive: false }] });
  expect(actions(whole)).toEqual([...edits, "cache delete", "old delete"]);
  expect(whole.notes[0]).toContain("this is a preview");
  await expect(preview({ dryRun: false })).rejects.toThrow("which the agent follows");
  expect([await world.names(), world.count("signal")]).toEqual([["cache", "db", "old", "web"], 0]);
});

test("a sync does not skip a file that was a manifest", async () => {
  await using world = await startWorld();
  await world.sync(pod("web"), { origin: "/app/web.yaml" });
  const pruning = world.sync(pod("db"), { mode: "prune", skippedFiles: ["/app/web.yaml"] });
  await expect(pruning).rejects.toThrow("was a manifest");
});

test("of two definitions of a name, a plan goes by the one in force", async () => {
  await using world = await startWorld();
  await world.write("z.yaml", configMap("conf", { first: "1" }));
  await world.write("a.yaml", configMap("conf", { second: "2" }));
  const notesFor = async (key) => {
    const env = [{ name: "X", valueFrom: { configMapKeyRef: { name: "conf", key } } }];
    return (await world.sync(pod("web", { containers: [idle("main", { env })] }), { dryRun: true })).notes;
  };
  expect(await notesFor("first")).toEqual([]);
  expect(await notesFor("second")).toEqual([expect.stringContaining("will wait")]);
});
