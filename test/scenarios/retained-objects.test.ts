import { expect, test } from "bun:test";
import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { Catalog } from "../../core/sources/catalog";
import { readStore } from "../../core/store/sqlite-store";
import { claim, hostVolume, mounting } from "../support/claims";
import { idle } from "../support/pods";
import { cronJob, replicated } from "../support/workloads";
import { workloadWorld } from "./workload-world";

const PASSWORD = "correct-horse-battery";
const BROKEN = { image: "nowhere/app:1" };
const object = (kind, name, more) => ({ apiVersion: "v1", kind, metadata: { name }, ...more });
const objects = (hash) => [
  object("ConfigMap", `settings-${hash}`, { data: { MODE: hash } }),
  object("Secret", `login-${hash}`, { stringData: { PASSWORD: `${PASSWORD}-${hash}` } }),
];
const using = (hash, more = {}) => ({
  containers: [
    idle(hash, {
      envFrom: [{ configMapRef: { name: `settings-${hash}` } }],
      volumeMounts: [{ name: "login", mountPath: "/login" }],
      ...more,
    }),
  ],
  volumes: [{ name: "login", secret: { secretName: `login-${hash}` } }],
});
const web = (podSpec, spec = {}) => replicated("Deployment", "web", spec, podSpec);
const app = (hash, more = {}, spec = {}) => [...objects(hash), web(using(hash, more), spec)];
const OLD = ["settings-aaaa", "login-aaaa"];

function storedCatalog(world) {
  const store = readStore(world.stateDir);
  const catalog = new Catalog(store, () => false);
  store.close();
  return catalog;
}
const retained = (world) => storedCatalog(world).retained.map(({ metadata }) => metadata.name);

async function stalled() {
  const world = await workloadWorld();
  await world.write("app.yaml", app("aaaa"));
  await world.write("app.yaml", app("bbbb", BROKEN));
  return world;
}

test("an old pod restarts on its removed ConfigMap and Secret, which go with the last such pod", async () => {
  await using world = await stalled();
  await world.restart();
  await world.exit("web-0", "aaaa", 1);
  await world.write("app.yaml", app("bbbb", BROKEN, { replicas: 3, paused: true }));
  await world.advance(10 * SECOND);
  expect(world.pods()).toEqual(["web-0:aaaa", "web-2:aaaa"]);
  expect(await world.reasons("web-0")).not.toContain("FailedMount");
  expect(retained(world)).toEqual(OLD);
  const { entries, contents } = storedCatalog(world);
  expect(JSON.stringify([[...entries.keys()], contents])).not.toContain("aaaa");

  await world.write("app.yaml", app("bbbb"));
  await world.advance(MINUTE);
  expect(world.pods()).toEqual(["web-0:bbbb"]);
  expect(retained(world)).toEqual([]);
});

test("a retained Secret is sealed, and is still hidden in what its pod says", async () => {
  await using world = await stalled();
  await world.restart();
  const files = readdirSync(world.stateDir, { withFileTypes: true }).filter((one) => one.isFile());
  const stored = files.map(({ name }) => readFileSync(join(world.stateDir, name), "latin1")).join();
  expect(stored).toContain("login-aaaa");
  for (const text of [PASSWORD, btoa(PASSWORD)]) expect(stored).not.toContain(text);
  world.runtime.behave("aaaa", { startError: `cannot use ${PASSWORD}-aaaa` });
  await world.exit("web-0", "aaaa", 1);
  await world.advance(MINUTE);
  const said = JSON.stringify([await world.status("web-0"), await world.agent.view.events()]);
  expect(said).toContain("cannot use");
  expect(said).not.toContain(PASSWORD);
});

test("an object that is declared again is no longer retained", async () => {
  await using world = await stalled();
  world.steps();
  await world.write("app.yaml", app("aaaa"));
  expect(retained(world)).toEqual([]);
  expect(world.steps()).toBe("");
});

test("a new pod cannot start on a retained object", async () => {
  await using world = await stalled();
  const { notes } = await world.sync(replicated("Deployment", "other", {}, using("aaaa")));
  expect(notes).toEqual([expect.stringContaining("will wait")]);
  expect(world.pods()).toEqual(["web-0:aaaa"]);
  expect(retained(world)).toEqual(OLD);
});

test("an object that the pod's manifest still names is not retained", async () => {
  await using world = await workloadWorld();
  await world.write("app.yaml", app("aaaa"));
  await world.write("app.yaml", web(using("aaaa")));
  expect(retained(world)).toEqual([]);
});

test("--delete really deletes, whether the object is retained or declared", async () => {
  await using world = await stalled();
  expect((await world.delete(objects("aaaa")[1])).changes).toMatchObject([{ name: "login-aaaa", action: "delete" }]);
  expect(retained(world)).toEqual(["settings-aaaa"]);
  await world.restart({ agentRunning: false });
  world.agent.deleteAll();
  expect(retained(world)).toEqual([]);

  await using synced = await workloadWorld();
  await synced.sync(app("aaaa"));
  await synced.sync(app("bbbb", BROKEN));
  await synced.delete(objects("aaaa"));
  expect(retained(synced)).toEqual([]);
});

test("a CronJob's run keeps its objects until it ends", async () => {
  await using world = await workloadWorld();
  const backup = (hash) => [...objects(hash), cronJob("backup", { schedule: "@yearly" }, {}, using(hash))];
  await world.write("app.yaml", backup("aaaa"));
  await world.restartTarget("CronJob", "backup");
  await world.write("app.yaml", backup("bbbb"));
  expect(retained(world)).toEqual(OLD);
  await world.exit((await world.names())[0], "aaaa", 0);
  await world.advance(SECOND);
  expect(retained(world)).toEqual([]);
});

test("an old pod restarts on the PersistentVolume of its removed claim", async () => {
  await using world = await workloadWorld();
  const path = join(world.dir, "disk");
  mkdirSync(path);
  const disk = hostVolume("disk", path);
  const surging = { strategy: { rollingUpdate: { maxUnavailable: 0 } } };
  await world.write("app.yaml", [disk, claim("data", { volumeName: "disk" }), web(mounting("data", idle("old")))]);
  await world.write("app.yaml", web({ containers: [idle("new", BROKEN)] }, surging));
  await world.restart();
  await world.exit("web-0", "old", 1);
  await world.advance(10 * SECOND);
  expect(retained(world)).toEqual(["data"]);
  expect(world.pods()).toEqual(["web-0:old"]);
  expect(world.find("web-0", "old").config.mounts).toContainEqual(expect.objectContaining({ hostPath: path }));
});
