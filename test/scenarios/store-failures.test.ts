import { expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { readManifest } from "../../core/manifests/read";
import { NOTHING_FOLLOWED } from "../../core/sources/sources";
import { eventually } from "../support/eventually";
import { idle, manifestText, pod } from "../support/pods";
import { replicated } from "../support/workloads";
import { startWorld } from "../support/world";
import { workloadWorld } from "./workload-world";

const web = (version) => pod("web", { containers: [idle(version)] });
const NOT_STORED = [expect.stringContaining("cannot store the change: disk is full")];

test.each([
  ["an edit", (world) => world.write("web.yaml", web("v2")), ["v2"]],
  ["a removal", (world) => world.remove("web.yaml"), []],
])("%s that cannot be stored is logged once, and applied when there is room", async (_name, change, after) => {
  await using world = await startWorld();
  await world.write("web.yaml", web("v1"));
  world.diskFull = true;
  world.log.length = 0;
  await change(world);
  await world.advance(MINUTE);
  expect(world.log.filter((line) => line.includes("web.yaml"))).toEqual(NOT_STORED);
  expect(world.log.length).toBeLessThan(5);
  expect([await world.problems(), world.running()]).toEqual([NOT_STORED, ["v1"]]);
  world.diskFull = false;
  await world.advance(MINUTE);
  expect([await world.problems(), world.running()]).toEqual([[], after]);
});

test("a file that breaks after its edit could not be stored has only that problem", async () => {
  await using world = await startWorld();
  await world.write("web.yaml", web("v1"));
  world.diskFull = true;
  await world.write("web.yaml", web("v2"));
  await world.write("web.yaml", "replicas: 2");
  expect(await world.problems()).toEqual([expect.stringContaining("is not a manifest")]);
});

test("a URL's manifest that cannot be stored is not blamed on the fetch", async () => {
  await using world = await startWorld();
  let version = "v1";
  await using server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    fetch: () => new Response(manifestText(web(version))),
  });
  const reader = (bytes, origin) => readManifest(bytes, { origin, namespace: "default", validate: "strict" });
  await world.restart({ followed: { ...NOTHING_FOLLOWED, urls: [server.url], intervalMs: SECOND, reader } });
  await eventually(async () => (await world.names()).length > 0);
  world.diskFull = true;
  version = "v2";
  await world.advance(SECOND);
  await eventually(async () => (await world.problems()).length > 0);
  expect(await world.problems()).toEqual(NOT_STORED);
  world.diskFull = false;
  await world.advance(SECOND);
  await eventually(async () => (await world.problems()).length === 0);
});

test("a restart of two restarts neither when the store fails", async () => {
  await using world = await workloadWorld();
  await world.sync([replicated("Deployment", "a"), replicated("Deployment", "b")]);
  await world.advance(MINUTE);
  world.steps();
  const targets = ["a", "b"].map((name) => ({ kind: "Deployment", namespace: "default", name }));
  world.diskFull = true;
  await expect(Promise.try(() => world.agent.control.restart({ targets }))).rejects.toThrow(/^disk is full$/);
  world.diskFull = false;
  await world.advance(MINUTE);
  await world.restart();
  await world.advance(MINUTE);
  expect(world.steps()).toBe("");
});
