import { expect, test } from "bun:test";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { readStore } from "../../core/store/sqlite-store";
import { TEST_IMAGE } from "../../scripts/lab/busybox";
import { configMap, idle, pod, secret } from "../support/pods";
import { job, replicated } from "../support/workloads";
import { actionsOf, appWorld, claim, service, web, writer } from "./app-world";

const numbersOf = (world) =>
  readStore(world.stateDir)
    .apps()[0]
    .revisions.map(({ number }) => number);
const imagesOf = (world) =>
  world.runtime
    .running()
    .filter(({ identity }) => identity.container === "v1")
    .map(({ config }) => config.image);

/** As after `docker build` under the same tag, the old image stays on the engine with no name. */
function rebuild(world, id) {
  const old = world.runtime.images.get(TEST_IMAGE);
  world.runtime.images.add(old.id, old);
  world.runtime.images.add(TEST_IMAGE, { id });
  return old.id;
}

test("each sync that changes an app makes a revision, and the last ten are kept", async () => {
  await using world = await appWorld();
  for (let version = 1; version <= 12; version++) {
    expect((await world.deploy("shop", configMap("a", { version: `${version}` }))).revisions).toEqual({
      shop: version,
    });
    expect((await world.deploy("shop", configMap("a", { version: `${version}` }))).revisions).toEqual({});
  }
  expect(numbersOf(world)).toEqual([3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
  expect(readStore(world.stateDir).revision("shop", 2)).toBeUndefined();
  await expect(world.rollback("shop", { revision: 2 })).rejects.toThrow("has no revision 2. It has: 3, 4");
});

test("a rollback returns every object, touches no unchanged pod, and is a revision itself", async () => {
  await using world = await appWorld();
  const data = [claim("data"), writer("db")];
  await world.deploy("shop", [...data, web("v1"), configMap("old", {})]);
  await world.deploy("shop", [...data, web("v2"), service("admin")], { mode: "prune" });
  world.steps();
  const expected = ["update deployment/web", "create configmap/old", "delete service/admin"];
  expect([actionsOf(await world.rollback("shop", { dryRun: true })), world.steps()]).toEqual([expected, ""]);
  await world.restart();
  const result = await world.rollback("shop");
  expect(actionsOf(result)).toEqual(expected);
  expect(result).toMatchObject({ rolledBackTo: 1, revisions: { shop: 3 } });
  expect(result.notes).toContainEqual(expect.stringContaining("data is not rolled back"));
  expect(world.steps()).toBe("+web-1:v1 -web-0:v2 +web-0:v1 -web-1:v1");
  expect((await world.rollback("shop", { revision: 1 })).revisions).toEqual({});
  await world.rollback("shop");
  expect(world.pods()).toEqual(["db-0:main", "web-0:v2"]);
});

test("a rollback runs no Job, and passes over the revisions that only ran one", async () => {
  await using world = await appWorld();
  const migrate = (version) => job("migrate", {}, { hostname: version });
  for (const version of ["v1", "v2"]) {
    await world.deploy("shop", [web(version), migrate(version)]);
    await world.exit("migrate-0", "main", 0);
  }
  await world.deploy("shop", job("report"));
  await world.exit("report-0", "main", 0);
  const result = await world.rollback("shop");
  expect([result.rolledBackTo, actionsOf(result)]).toEqual([1, ["update deployment/web"]]);
  expect(world.pods()).toEqual(["web-0:v1"]);
});

test("a rollback goes back to the image that ran, which lasts through crashes, restarts and an unchanged sync", async () => {
  await using world = await appWorld();
  await world.deploy("shop", web("v1", { replicas: 2 }));
  const good = rebuild(world, "sha256:bad");
  await world.deploy("shop", web("v2", { replicas: 2 }));
  await world.rollback("shop");
  await world.restart();
  await world.exit("web-0", "v1", 1);
  await world.deploy("shop", web("v1", { replicas: 2 }));
  await world.restartTarget("Deployment", "web");
  await world.advance(MINUTE);
  expect([imagesOf(world), await world.agent.view.stale()]).toEqual([[good, good], []]);

  rebuild(world, "sha256:fixed");
  expect(await world.agent.view.stale()).toHaveLength(2);
  await world.restartTarget("Deployment", "web");
  await world.advance(MINUTE);
  expect(imagesOf(world)).toEqual(["sha256:fixed", "sha256:fixed"]);
});

test("a restart onto a rebuilt image is a revision, and a rollback undoes it", async () => {
  await using world = await appWorld();
  await world.deploy("shop", web("v1", { replicas: 2 }));
  await world.restartTarget("Deployment", "web");
  await world.advance(MINUTE);
  expect(numbersOf(world)).toEqual([1]);
  const good = rebuild(world, "sha256:bad");
  await world.restartTarget("Deployment", "web");
  await world.advance(MINUTE);
  const { changes } = await world.rollback("shop");
  expect(changes[0].reason).toBe(`${TEST_IMAGE} goes back to ${good.slice(0, 19)}`);
  await world.advance(MINUTE);
  expect([imagesOf(world), numbersOf(world)]).toEqual([
    [good, good],
    [1, 2, 3],
  ]);
});

test("a rollback of a stalled restart leaves the good pods, which nothing advises to restart", async () => {
  await using world = await appWorld();
  await world.deploy("shop", web("v1", { replicas: 2 }));
  const good = rebuild(world, "sha256:bad");
  world.runtime.behave("v1", { exitAfterMs: SECOND, exitCode: 1 });
  await world.restartTarget("Deployment", "web");
  await world.advance(15 * SECOND);
  expect((await world.agent.view.stale()).map(({ failing }) => failing)).toEqual(
    Array(2).fill({ image: TEST_IMAGE, runs: good, failsIn: "web-2" }),
  );
  world.runtime.behave("v1", {});
  world.steps();
  await world.rollback("shop");
  await world.advance(2 * MINUTE);
  expect(world.steps()).not.toMatch(/web-[01]/);
  expect([imagesOf(world), (await world.workload()).condition]).toEqual([[good, good], "Available"]);
});

test("a rollback is refused if its image has been removed", async () => {
  await using world = await appWorld();
  await world.deploy("shop", web("v1"));
  const good = rebuild(world, "sha256:new");
  await world.deploy("shop", web("v2"));
  world.runtime.images.remove(good);
  await expect(world.rollback("shop")).rejects.toThrow(`${good}, which has been removed from the engine`);
});

test("the history has Secrets only sealed, and a rollback is refused without their key", async () => {
  await using world = await appWorld();
  const app = (word) => [secret("login", { word }), web("v1", {}, { envFrom: [{ secretRef: { name: "login" } }] })];
  await world.deploy("shop", app("swordfish"));
  await world.deploy("shop", app("marlin-two"));
  const files = readdirSync(world.stateDir, { recursive: true }).filter((name) => name.startsWith("state.db"));
  const stored = files.map((name) => readFileSync(join(world.stateDir, name), "latin1")).join();
  expect(stored).toContain('"revisions"');
  for (const form of ["swordfish", btoa("swordfish")]) expect(stored).not.toContain(form);
  await world.restart();
  await world.rollback("shop");
  await world.exit("web-0", "v1", 1);
  expect(world.find("web-0", "v1").config.env).toContainEqual(["word", "swordfish"]);
  rmSync(join(world.stateDir, "secrets.key"));
  await world.restart();
  await expect(world.rollback("shop")).rejects.toThrow("whose key is lost");
});

test("an app that was deleted and left data can be brought back", async () => {
  await using world = await appWorld();
  await world.deploy("shop", [claim("data"), writer("db")]);
  await world.deleteApp("shop");
  await world.rollback("shop");
  expect(world.pods()).toEqual(["db-0:main"]);
});

test("a followed app is rolled back by reverting its file", async () => {
  await using world = await appWorld();
  await world.write("web.yaml", web("v1"));
  await world.deploy("shop", pod("first"));
  await expect(world.rollback((await world.workload()).app)).rejects.toThrow("revert that file");
  await expect(world.rollback("shop")).rejects.toThrow("has no earlier revision");
  await expect(world.rollback("shpo")).rejects.toThrow("Did you mean shop?");
});

/** Revision 1 ran `good`, and revision 2 is a restart onto `sha256:bad`. A rollback's first pod is not ready yet. */
async function duringRollback(world) {
  await world.deploy("shop", web("v1", { replicas: 2 }));
  const good = rebuild(world, "sha256:bad");
  await world.restartTarget("Deployment", "web");
  await world.advance(MINUTE);
  await world.agent.control.sync({ files: [], mode: "rollback", dryRun: false, app: "shop", revision: 1 });
  await world.advance(SECOND);
  expect(imagesOf(world)).toContain("sha256:bad");
  return good;
}

test("a rollback that is sent again while it is under way makes no second revision, so the next one undoes it", async () => {
  await using world = await appWorld();
  const good = await duringRollback(world);
  await world.restart();
  expect((await world.rollback("shop", { revision: 1 })).revisions).toEqual({});
  await world.advance(MINUTE);
  expect([imagesOf(world), numbersOf(world)]).toEqual([
    [good, good],
    [1, 2, 3],
  ]);
  await world.rollback("shop");
  await world.advance(MINUTE);
  expect(imagesOf(world)).toEqual(["sha256:bad", "sha256:bad"]);
});

test("a rollback's revision has the images that it chose, also if the next change comes before they run", async () => {
  await using world = await appWorld();
  const good = await duringRollback(world);
  await world.deploy("shop", web("v2", { replicas: 2 }));
  await world.advance(MINUTE);
  await world.rollback("shop");
  await world.advance(MINUTE);
  expect(imagesOf(world)).toEqual([good, good]);
});

test("a rollback to the present revision keeps the images that an earlier one chose", async () => {
  await using world = await appWorld();
  const good = await duringRollback(world);
  await world.advance(MINUTE);
  await world.rollback("shop", { revision: 3 });
  await world.exit("web-0", "v1", 1);
  await world.advance(MINUTE);
  expect([imagesOf(world), await world.agent.view.stale()]).toEqual([[good, good], []]);
});

test("a rollback to the oldest revision can be sent again, although it has pushed that one out of the history", async () => {
  await using world = await appWorld();
  for (let version = 1; version <= 10; version++) await world.deploy("shop", web(`v${version}`));
  await world.rollback("shop", { revision: 1 });
  await world.restart();
  expect(actionsOf(await world.rollback("shop", { revision: 1 }))).toEqual([]);
  expect([world.pods(), numbersOf(world).at(-1)]).toEqual([["web-0:v1"], 11]);
  await world.deploy("shop", web("v12"));
  await expect(world.rollback("shop", { revision: 1 })).rejects.toThrow("has no revision 1");
});

test("a revision keeps the image that only its surge pod has run", async () => {
  await using world = await appWorld();
  await world.deploy("shop", web("v0"));
  await world.sync(web("v1"), { app: "shop" });
  const good = rebuild(world, "sha256:bad");
  await world.deploy("shop", web("v2"));
  await world.rollback("shop");
  expect(imagesOf(world)).toEqual([good]);
});

test("a container that is fetching a rebuilt image at a rollback does not run it", async () => {
  await using world = await appWorld();
  await world.deploy("shop", web("v1"));
  await world.deploy("shop", [web("v1"), configMap("new", {})]);
  const good = rebuild(world, "sha256:bad");
  const held = Promise.withResolvers<void>();
  const undo = world.runtime.intercept(({ method }) => (method === "image" ? held.promise : undefined));
  await world.exit("web-0", "v1", 1);
  undo();
  await world.rollback("shop");
  held.resolve();
  await world.advance(5 * MINUTE);
  expect(imagesOf(world)).toEqual([good]);
});

test.each(["createContainer", "start"])(
  "a container whose %s is under way at a rollback ends on the old image",
  async (step) => {
    await using world = await appWorld();
    await world.deploy("shop", web("v1"));
    await world.deploy("shop", [web("v1"), configMap("new", {})]);
    const good = rebuild(world, "sha256:bad");
    const release = world.runtime.hang(step);
    await world.exit("web-0", "v1", 1);
    await world.rollback("shop");
    release();
    await world.advance(5 * MINUTE);
    expect(imagesOf(world)).toEqual([good]);
  },
);

test("a container that failed to start on a rebuilt image is created anew after a rollback", async () => {
  await using world = await appWorld();
  await world.deploy("shop", web("v1"));
  await world.deploy("shop", [web("v1"), configMap("new", {})]);
  const good = rebuild(world, "sha256:bad");
  const undo = world.runtime.failAlways("start");
  await world.exit("web-0", "v1", 1);
  undo();
  await world.rollback("shop");
  await world.advance(5 * MINUTE);
  expect(imagesOf(world)).toEqual([good]);
});

test("a rollback's dry run names a claim whose PersistentVolume goes back to another path", async () => {
  await using world = await appWorld();
  const app = (folder) => {
    const spec = { hostPath: { path: join(world.stateDir, "..", folder), type: "DirectoryOrCreate" } };
    const volume = { apiVersion: "v1", kind: "PersistentVolume", metadata: { name: "disk" }, spec };
    return [volume, { ...claim("data"), spec: { volumeName: "disk" } }];
  };
  for (const folder of ["first-disk", "second-disk"]) await world.deploy("shop", app(folder));
  const { notes } = await world.rollback("shop", { dryRun: true });
  expect(notes).toContainEqual(expect.stringMatching(/claim default\/data uses .*first-disk/));
});

test("a rollback of a rename replaces a lingering pod that has moved to a rebuilt image", async () => {
  await using world = await appWorld();
  const labels = { app: "web" };
  const backend = (name, container) => {
    const template = { metadata: { labels }, spec: { containers: [container] } };
    return [service("web"), replicated("Deployment", name, { selector: { matchLabels: labels }, template })];
  };
  await world.deploy("shop", backend("web", idle("v1")));
  await world.deploy("shop", configMap("a", {}), { folders: [], origin: "/srv/shop/k8s/a.yaml" });
  const good = rebuild(world, "sha256:bad");
  await world.exit("web-0", "v1", 1);
  await world.deploy("shop", backend("site", idle("v2", { image: "nowhere/new:1" })), { mode: "prune" });
  expect(imagesOf(world)).toEqual(["sha256:bad"]);
  await world.rollback("shop", { revision: 1 });
  await world.advance(MINUTE);
  expect(imagesOf(world)).toEqual([good]);
});

test("an object that was taken over and rolled back is still refused to the file that it first came from", async () => {
  await using world = await appWorld();
  await world.deploy("shop", configMap("settings", { of: "shop" }));
  await world.deploy("blog", configMap("own", {}));
  await world.deploy("blog", [configMap("own", {}), configMap("settings", { of: "blog" })], { takeOver: true });
  await world.rollback("blog");
  await expect(world.deploy("shop", configMap("settings", { of: "shop again" }))).rejects.toThrow(
    "belongs to the app blog",
  );
});
