import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { TEST_IMAGE } from "../../scripts/lab/busybox";
import { configMap, idle, pod, secret } from "../support/pods";
import { openStore } from "../support/store";
import { job } from "../support/workloads";
import { startWorld } from "../support/world";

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
