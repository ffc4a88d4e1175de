import { expect, test } from "bun:test";
import { mkdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { MINUTE } from "../../core/lib/clock";
import { readManifest } from "../../core/manifests/read";
import { formatDiagnostic } from "../../core/model/manifest";
import { NOTHING_FOLLOWED } from "../../core/sources/sources";
import { pod } from "../support/pods";
import { startWorld } from "../support/world";

const reader = (bytes, origin) => readManifest(bytes, { origin, namespace: "default", validate: "strict" });
const recursively = (world) => ({ followed: { ...NOTHING_FOLLOWED, paths: [world.folder], recursive: true, reader } });
const skipped = async (world) => (await world.agent.view.report()).skipped.map(formatDiagnostic);

async function writeBelow(world, file, content) {
  mkdirSync(dirname(world.path(file)), { recursive: true });
  await world.write(file, content);
}

async function moveBelow(world) {
  mkdirSync(world.path("apps"));
  renameSync(world.path("web.yaml"), world.path("apps/web.yaml"));
  await world.settleFiles();
}

test("a file that never was a manifest is skipped, and one that was keeps its pods", async () => {
  await using world = await startWorld();
  await world.write("web.yaml", pod("web"));
  await world.write("renovate.json", '{"extends": ["config:base"]}');
  await world.write("compose.yaml", "services: {web: {image: web}}");
  expect(await world.problems()).toEqual([]);
  expect(await skipped(world)).toEqual([
    expect.stringContaining("renovate.json"),
    expect.stringContaining("kompose convert"),
  ]);
  await world.write("web.yaml", "replicas: 2");
  await world.restart();
  expect(await world.problems()).toEqual([expect.stringContaining("web.yaml: is not a manifest")]);
  expect(await world.names()).toEqual(["web"]);
});

test("a file whose reading fails for a while is read again, with no change to it", async () => {
  await using world = await startWorld();
  let failing = true;
  const flaky = (bytes, origin) => {
    if (failing) throw new Error("input/output error");
    return reader(bytes, origin);
  };
  await world.restart({ followed: { ...NOTHING_FOLLOWED, paths: [world.folder], reader: flaky } });
  await world.write("web.yaml", pod("web"));
  await world.advance(MINUTE);
  expect(world.log.filter((line) => line.includes("cannot be read"))).toHaveLength(1);
  failing = false;
  await world.settleFiles();
  expect([await world.problems(), await world.names()]).toEqual([[], ["web"]]);
});

test("a folder with only a Compose file gets a warning", async () => {
  await using world = await startWorld();
  await world.write("compose.yaml", "services: {web: {image: web}}");
  expect(await world.problems()).toEqual([expect.stringContaining("kompose convert")]);
});

test("a move into a sub-folder that is not read is told, for an hour", async () => {
  await using world = await startWorld();
  await world.write("web.yaml", pod("web"));
  await moveBelow(world);
  expect(await world.problems()).toEqual([expect.stringMatching(/apps\/web.yaml: .*Pod web.*add -R/)]);
  expect(await skipped(world)).toEqual([expect.stringContaining("1 sub-folder with manifests (apps)")]);
  await world.advance(61 * MINUTE);
  expect(await world.problems()).toEqual([]);
});

test("with -R a move changes nothing, dropping -R deletes nothing, and a removed sub-folder takes its pods", async () => {
  await using world = await startWorld();
  await world.write("web.yaml", pod("web"));
  await world.restart(recursively(world));
  await moveBelow(world);
  await world.restart();
  await world.advance(MINUTE);
  await world.restart(recursively(world));
  expect([await world.names(), await world.problems(), world.count("signal")]).toEqual([["web"], [], 0]);
  rmSync(world.path("apps"), { recursive: true });
  await world.settleFiles();
  expect(await world.names()).toEqual([]);
});

/** Moves pods/app to `target`, and leaves a link to it. */
async function replaceWithLink(world, target) {
  renameSync(world.path("app"), target);
  symlinkSync(target, world.path("app"));
  await world.settleFiles();
}

test("a sub-folder that becomes a link keeps its pods and says so, until the link is named or removed", async () => {
  await using world = await startWorld();
  await world.restart(recursively(world));
  await writeBelow(world, "app/deep/web.yaml", pod("web"));
  await replaceWithLink(world, join(world.dir, "release-1"));
  await world.restart(recursively(world));
  await world.advance(MINUTE);
  expect(await world.problems()).toEqual([expect.stringContaining(`${world.path("app")} has become a link`)]);
  await world.restart({ followed: { ...recursively(world).followed, paths: [world.path("app"), world.folder] } });
  await world.advance(MINUTE);
  expect([await world.names(), await world.problems(), world.count("signal")]).toEqual([["web"], [], 0]);
  await world.restart(recursively(world));
  await world.remove("app");
  expect([await world.names(), await world.problems()]).toEqual([[], []]);
});

test("a link to a folder that -R reads anyway is only a move", async () => {
  await using world = await startWorld();
  await world.restart(recursively(world));
  await writeBelow(world, "app/web.yaml", pod("web"));
  await replaceWithLink(world, world.path("release-1"));
  expect([await world.names(), await world.problems(), world.count("signal")]).toEqual([["web"], [], 0]);
  await world.remove("release-1/web.yaml");
  expect(await world.names()).toEqual([]);
});

test("sync -R --prune refuses to remove what is now behind a link", async () => {
  await using world = await startWorld();
  const folders = [{ path: world.folder, recursive: true }];
  mkdirSync(world.path("app"));
  await world.sync(pod("web"), { origin: world.path("app/web.yaml"), folders });
  await replaceWithLink(world, join(world.dir, "release-1"));
  const pruning = world.sync(pod("other"), { origin: world.path("other.yaml"), folders, mode: "prune" });
  await expect(pruning).rejects.toThrow("has become a link");
  expect(await world.names()).toEqual(["web"]);
});

test("-R stays out of dot folders, node_modules and a chart's folder", async () => {
  await using world = await startWorld();
  await world.restart(recursively(world));
  await writeBelow(world, "chart/Chart.yaml", "apiVersion: v2\nname: a\nversion: 1.0.0");
  for (const folder of [".git", "node_modules", "chart/templates"])
    await writeBelow(world, `${folder}/a.yaml`, pod("hidden"));
  await writeBelow(world, "a/b/templates/web.yaml", pod("web"));
  expect([await world.names(), await world.problems()]).toEqual([["web"], []]);
});
