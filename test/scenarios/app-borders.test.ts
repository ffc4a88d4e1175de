import { describe, expect, test } from "bun:test";
import { MINUTE } from "../../core/lib/clock";
import { readManifest } from "../../core/manifests/read";
import { configMap, manifestText, pod } from "../support/pods";
import { job } from "../support/workloads";
import { actionsOf, appWorld, claim, inNamespace, web, writer } from "./app-world";

const PRUNE = { mode: "prune" };
const database = [claim("data"), writer("db")];

describe("a rollback is refused if it would start a writer on another app's data", () => {
  test("after that app has taken the database over and renamed it", async () => {
    await using world = await appWorld();
    await world.deploy("shop", [...database, pod("till")]);
    await world.deploy("wiki", database, { takeOver: true });
    await world.deploy("wiki", [claim("data"), writer("postgres")], PRUNE);
    await expect(world.rollback("shop")).rejects.toThrow(/Deployment default\/db.*default\/data.*the app wiki/);
    expect(world.pods()).toEqual(["postgres-0:main", "till:main"]);
  });

  test.each(["a claim", "a claim template"])(
    "after that app has left its data in %s of the same name",
    async (form) => {
      await using world = await appWorld();
      const set = writer("db", "data", "StatefulSet");
      set.spec.volumeClaimTemplates = [{ metadata: { name: "data" } }];
      const objects = form === "a claim" ? database : [set];
      await world.deploy("shop", [...objects, pod("till")]);
      await world.deploy("shop", objects, { mode: "delete", volumes: false });
      await world.deploy("wiki", objects, { takeOver: true });
      await world.deleteApp("wiki");
      await expect(world.rollback("shop")).rejects.toThrow("the app wiki");
    },
  );

  test("but not for a workload that uses that claim already", async () => {
    await using world = await appWorld();
    await world.deploy("shop", [...database, web("v1")]);
    await world.deploy("wiki", claim("data"), { takeOver: true });
    await world.deploy("shop", [writer("db"), web("v2")]);
    expect(actionsOf(await world.rollback("shop", { revision: 1 }))).toEqual(["update deployment/web"]);
  });
});

test("deleting an app's manifests takes no data that another app has left", async () => {
  await using world = await appWorld();
  await world.deploy("shop", database);
  await world.deleteApp("shop");
  await expect(world.deploy("wiki", database, { mode: "delete", volumes: true })).rejects.toThrow("add --app shop");
  const { notes } = await world.deploy("shop", database, { mode: "delete", volumes: true });
  expect(notes).toEqual(["removed the data of claim default/data"]);
});

test("deleting a chart leaves another app's object that is named like one of its skipped hooks", async () => {
  await using world = await appWorld();
  await world.deploy("shop", job("clean-up"));
  const hook = { ...job("clean-up"), metadata: { name: "clean-up", annotations: { "helm.sh/hook": "pre-delete" } } };
  await world.deploy("wiki", [pod("wiki"), hook]);
  const origin = "/srv/wiki/k8s/app.yaml";
  const manifest = readManifest(Buffer.from(manifestText([pod("wiki"), hook])), { origin, namespace: "default" });
  const files = [{ origin, declarations: manifest.declarations, skippedHooks: manifest.skippedHooks }];
  expect(actionsOf(await world.agent.control.sync({ files, mode: "delete" }))).toEqual(["delete pod/wiki"]);
});

describe("a path that is used for several apps", () => {
  test("gives each namespace the app that it had", async () => {
    await using world = await appWorld();
    await world.deploy("shop", inNamespace("staging", [web("v1")]), { app: "trial" });
    expect((await world.deploy("shop", web("v1"))).revisions).toEqual({ shop: 1 });
    expect((await world.deploy("shop", inNamespace("staging", [web("v1"), pod("new")]))).revisions).toEqual({
      trial: 2,
    });
  });

  test("keeps two repositories apart that are checked out there in turn", async () => {
    await using world = await appWorld();
    const checkout = (name, identity) => ({ project: { name, folder: "/srv/ci", identity }, ...PRUNE });
    await world.deploy("ci", database, checkout("shop", "acme/shop"));
    await expect(world.deploy("ci", database, checkout("blog", "acme/blog"))).rejects.toThrow("to the app shop");
    expect(actionsOf(await world.deploy("ci", pod("blog"), checkout("blog", "acme/blog")))).toEqual([
      "create pod/blog",
    ]);
    await expect(world.deploy("ci", pod("a"), checkout("shop", "acme/wiki"))).rejects.toThrow("another project");
    expect(actionsOf(await world.deploy("ci", database, checkout("shop", "newco/shop")))).toEqual([]);
  });

  test("keeps two releases apart that are rendered to it in turn", async () => {
    await using world = await appWorld();
    const labelsOf = (name) => ({ "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": name });
    const rendered = (name) => [pod(name, {}, { labels: labelsOf(name) }), ...database];
    await world.deploy("ci", rendered("shop"));
    await expect(world.deploy("ci", rendered("blog"), PRUNE)).rejects.toThrow("belongs to the app shop");
  });
});

test("--prune of a sub-folder with a common name leaves the rest of the app, unless --app names it", async () => {
  await using world = await appWorld();
  await world.deploy("shop", database);
  const part = { origin: "/srv/shop/k8s/config/a.yaml", folders: [{ path: "/srv/shop/k8s/config", recursive: false }] };
  await world.deploy("shop", [configMap("a", {}), configMap("old", {})], part);
  const pruned = async (more) => actionsOf(await world.deploy("shop", configMap("a", {}), { ...part, ...more }));
  expect(await pruned(PRUNE)).toEqual(["delete configmap/old"]);
  expect(await pruned({ ...PRUNE, app: "shop" })).toContain("delete deployment/db");
});

test("a second app cannot declare the claim of an app that the agent follows", async () => {
  await using world = await appWorld();
  await world.write("shop.yaml", database);
  await expect(world.deploy("wiki", [claim("data"), writer("postgres")])).rejects.toThrow("belongs to the app");
  expect(actionsOf(await world.deploy("copy", database))).toEqual([]);
});

test("followed files cannot declare the claim of a synced app, unless they take its workload over too", async () => {
  await using world = await appWorld();
  await world.deploy("shop", database);
  world.steps();
  await world.write("claim.yaml", claim("data"));
  await world.write("db.yaml", writer("postgres"));
  expect(await world.problems()).toEqual(Array(2).fill(expect.stringContaining("belongs to the app shop")));
  await world.write("db.yaml", writer("db"));
  expect([await world.problems(), world.steps()]).toEqual([[], ""]);
  expect((await world.workload("db")).app).not.toBe("shop");
});

test("of two followed apps that declare one claim, the second is refused, but may use the first one's", async () => {
  await using world = await appWorld();
  const release = (name) => {
    const labels = { "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": name };
    return [{ ...claim("data"), metadata: { name: "data", labels } }, writer(name)];
  };
  await world.write("wiki.yaml", release("wiki"));
  await world.write("blog.yaml", release("blog"));
  await world.restart();
  expect(await world.problems()).toEqual([expect.stringContaining("belongs to the app wiki")]);
  expect(world.pods()).toEqual(["wiki-0:main"]);
  await world.write("blog.yaml", release("blog").slice(1));
  expect([await world.problems(), world.pods()]).toEqual([[], ["blog-0:main", "wiki-0:main"]]);
});

test.each([
  ["the data is removed", (world) => world.deleteApp("shop", { volumes: true })],
  ["the claim is taken over", (world) => world.deploy("blog", claim("data"), { takeOver: true })],
])("a followed file gets no claim whose data a deleted app has left, until %s", async (_, wayOut) => {
  await using world = await appWorld();
  await world.deploy("shop", [claim("data"), writer("db")]);
  await world.deleteApp("shop");
  await world.write("blog.yaml", [claim("data"), writer("posts")]);
  expect([await world.problems(), world.pods()]).toEqual([[expect.stringContaining("the app shop has left")], []]);
  await wayOut(world);
  await world.advance(MINUTE);
  expect([await world.problems(), world.pods()]).toEqual([[], ["posts-0:main"]]);
});
