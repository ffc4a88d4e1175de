import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { TEST_IMAGE } from "../../scripts/lab/busybox";
import { configMap, idle, pod, secret } from "../support/pods";
import { openStore } from "../support/store";
import { job, replicated } from "../support/workloads";
import { startWorld } from "../support/world";
import { workloadWorld } from "./workload-world";

const staleIn = async (world) =>
  Object.fromEntries((await world.agent.view.stale()).map(({ name, reasons }) => [name, reasons.join()]));
const using = (name, container, volumes = []) => pod(name, { containers: [idle("main", container)], volumes });
const mounting = (name, subPath, items?) =>
  using(name, { volumeMounts: [{ name: "v", mountPath: "/v", subPath }] }, [
    { name: "v", configMap: { name: "app", items } },
  ]);
const login = { envFrom: [{ secretRef: { name: "login" } }] };

test("a pod is stale for the keys that it took once, and no longer when they are put back", async () => {
  await using world = await startWorld();
  const variable = (key) => ({ env: [{ name: "X", valueFrom: { configMapKeyRef: { name: "app", key } } }] });
  const all = { envFrom: [{ configMapRef: { name: "app" } }] };
  await world.sync([
    configMap("app", { a: "1", b: "1" }),
    using("all", all),
    using("overridden", { ...all, env: [{ name: "a", value: "mine" }] }),
    using("extended", { ...all, env: [{ name: "a", value: "$(a):mine" }] }),
    using("key-a", variable("a")),
    using("key-b", variable("b")),
    using("optional", { envFrom: [{ configMapRef: { name: "later", optional: true } }] }),
    mounting("file-a", "a"),
    mounting("file-b", "b"),
    mounting("folder", "etc", [{ key: "a", path: "etc/app.conf" }]),
    mounting("whole", undefined),
    job("once", {}, { containers: [idle("main", all)] }),
  ]);
  expect(await staleIn(world)).toEqual({});
  await world.sync([configMap("app", { a: "2", b: "1" })]);
  await world.restart();
  const changed = "ConfigMap app has changed";
  expect(await staleIn(world)).toEqual({
    all: changed,
    extended: changed,
    "key-a": changed,
    "file-a": changed,
    folder: changed,
    whole: changed,
  });
  await world.sync([configMap("app", { b: "1", a: "1" }), configMap("later", { c: "1" })]);
  expect(await staleIn(world)).toEqual({ optional: "ConfigMap later has changed" });
  await world.sync([configMap("app", {})], { mode: "delete" });
  expect(Object.keys(await staleIn(world))).toEqual(["optional"]);
});

test("a container that starts again is not stale", async () => {
  await using world = await startWorld();
  await world.sync([secret("login", { password: "one" }), using("web", login)]);
  await world.sync([secret("login", { password: "two" })]);
  world.runtime.images.add(TEST_IMAGE, { id: "sha256:rebuilt" });
  expect(await staleIn(world)).toEqual({ web: `${TEST_IMAGE} now names another image,Secret login has changed` });
  await world.exit("web", "main", 1);
  expect(await staleIn(world)).toEqual({});
});

test("what is stored of a Secret depends on the node's key, and a lost key makes no pod stale", async () => {
  const manifests = [secret("login", { password: "one" }), using("web", login)];
  const stored = (world) => {
    const store = openStore(world.stateDir);
    using _ = { [Symbol.dispose]: () => store.close() };
    return store.records()[0].containers.main.configDigests["Secret login"];
  };
  await using one = await startWorld();
  await using other = await startWorld();
  for (const world of [one, other]) await world.sync(manifests);
  expect(stored(one).split(".")[1]).not.toBe(stored(other).split(".")[1]);

  rmSync(join(one.stateDir, "secrets.key"));
  await one.restart();
  await one.sync(manifests);
  expect(await staleIn(one)).toEqual({});
});

test("a mount that an earlier version did not record makes a pod stale only by later edits", async () => {
  await using world = await startWorld();
  await world.sync([configMap("app", { a: "1" }), secret("login", { password: "one" })]);
  await world.sync([
    using("web", { ...login, volumeMounts: [{ name: "v", mountPath: "/v" }] }, [
      { name: "v", configMap: { name: "app" } },
    ]),
  ]);
  await world.sync([secret("login", { password: "two" })]);
  world.crash();
  const store = openStore(world.stateDir);
  const [record] = store.records();
  expect(record.containers.main.configDigests).toContainKey("mounted ConfigMap app");
  delete record.containers.main.configDigests["mounted ConfigMap app"];
  store.putRecord(record);
  store.close();
  await world.restart();
  expect(await staleIn(world)).toEqual({ web: "Secret login has changed" });
  await world.sync([configMap("app", { a: "2" })]);
  expect(await staleIn(world)).toEqual({ web: "Secret login has changed,ConfigMap app has changed" });
});

const failingIn = async (world) =>
  Object.fromEntries((await world.agent.view.stale()).map(({ name, failing }) => [name, failing?.failsIn ?? "no"]));
const CRASH = { exitAfterMs: SECOND, exitCode: 1 };

test("a pod that waits to be restarted is stale once its image is mended", async () => {
  await using world = await startWorld();
  world.runtime.behave("main", CRASH);
  await world.sync([using("web", {})]);
  await world.advance(MINUTE);
  expect(await staleIn(world)).toEqual({});
  world.runtime.images.add(TEST_IMAGE, { id: "sha256:mended" });
  expect(await staleIn(world)).toEqual({ web: `${TEST_IMAGE} now names another image` });
});

test.each([
  ["image", (world) => world.runtime.images.add(TEST_IMAGE, { id: "sha256:mended" })],
  ["Secret", (world) => world.sync([secret("login", { password: "two" })])],
])("an image is known to fail until the failing pod's %s is mended", async (_, mend) => {
  await using world = await workloadWorld();
  const web = replicated("Deployment", "web", { replicas: 2 }, { containers: [idle("main", login)] });
  await world.sync([secret("login", { password: "one" }), web]);
  world.runtime.images.add(TEST_IMAGE, { id: "sha256:bad" });
  world.runtime.behave("main", CRASH);
  await world.restartTarget("Deployment", "web");
  await world.advance(MINUTE);
  expect(await failingIn(world)).toEqual({ "web-0": "web-2", "web-1": "web-2" });
  world.runtime.behave("main", {});
  await mend(world);
  expect(await failingIn(world)).toEqual({ "web-0": "no", "web-1": "no", "web-2": "no" });

  const stale = await world.agent.view.stale();
  await world.agent.control.restart({
    targets: stale.map(({ name, namespace }) => ({ kind: "Pod", name, namespace })),
  });
  await world.advance(30 * SECOND);
  expect([await staleIn(world), world.pods()]).toEqual([{}, ["web-0:main", "web-1:main"]]);
});

test("a crash that a pod has recovered from is not held against its image", async () => {
  await using world = await startWorld();
  await world.sync([replicated("Deployment", "web", { replicas: 2 }, { containers: [idle("main")] })]);
  world.runtime.images.add(TEST_IMAGE, { id: "sha256:new" });
  for (const _ of [1, 2]) await world.exit("web-0", "main", 1);
  await world.advance(15 * SECOND);
  expect(await failingIn(world)).toEqual({ "web-1": "web-0" });
  await world.advance(MINUTE);
  expect(await failingIn(world)).toEqual({ "web-1": "no" });
});
