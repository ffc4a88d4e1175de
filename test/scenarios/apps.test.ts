import { describe, expect, test } from "bun:test";
import { readStore } from "../../core/store/sqlite-store";
import { configMap, idle, pod, secret } from "../support/pods";
import { openStore } from "../support/store";
import { replicated } from "../support/workloads";
import { actionsOf, appWorld, claim, inNamespace, service, web, writer } from "./app-world";

const PRUNE = { mode: "prune" };
const usingSecret = (name) => web("v1", {}, { envFrom: [{ secretRef: { name } }] });

describe("an object of another app", () => {
  const database = [claim("data"), writer("db")];

  test("refuses the sync whole, with its app, its file and the way out", async () => {
    await using world = await appWorld();
    await world.deploy("shop", database);
    const error = await world.deploy("wiki", [pod("wiki"), ...database]).catch(({ message }) => message);
    expect(error).toContain("Deployment default/db belongs to the app shop, and came from /srv/shop/k8s/app.yaml:");
    expect(error).toContain("PersistentVolumeClaim default/data belongs to the app shop");
    expect(error).toContain("--take-over");
    await expect(world.deploy("wiki", database, { mode: "delete" })).rejects.toThrow("add --app shop");
    expect(await world.names()).toEqual(["db-0"]);
  });

  test("moves with --take-over, and no pod restarts", async () => {
    await using world = await appWorld();
    await world.deploy("shop", [...database, pod("till")]);
    world.steps();
    await world.deploy("wiki", database, { takeOver: true });
    await expect(world.deploy("shop", database)).rejects.toThrow("belongs to the app wiki");
    await world.deploy("shop", pod("till"), PRUNE);
    expect((await world.rollback("shop")).notes).toContainEqual(expect.stringContaining("belongs to the app wiki now"));
    expect(world.steps()).toBe("");
  });

  test("includes the claims of its StatefulSet, and the data that it has left", async () => {
    await using world = await appWorld();
    const set = writer("db", "data", "StatefulSet");
    set.spec.volumeClaimTemplates = [{ metadata: { name: "data" } }];
    await world.deploy("shop", set);
    await expect(world.deploy("wiki", claim("data-db-0"))).rejects.toThrow("StatefulSet default/db belongs to the app");
    await world.deleteApp("shop");
    await expect(world.deploy("wiki", set)).rejects.toThrow("default/data-db-0 has data that the app shop has left");
    await world.deleteApp("shop", { volumes: true });
    await world.deploy("wiki", set);
    expect(readStore(world.stateDir).apps()).toMatchObject([{ name: "wiki" }]);
  });

  test("is safe from a project of the same name", async () => {
    await using world = await appWorld();
    const from = (folder, identity) => ({ project: { name: "db", folder, identity }, origin: `${folder}/a.yaml` });
    await world.sync(pod("a"), from("/ci/1/db", "acme/shop"));
    await world.sync(pod("a"), from("/ci/2/db", "acme/shop"));
    const other = { ...from("/ci/3/db", "acme/blog"), ...PRUNE };
    await expect(world.sync(pod("b"), other)).rejects.toThrow("/ci/3/db is another project");
  });
});

describe("stdin", () => {
  test.each([
    ["the app's folder", "shop", true],
    ["a folder above it", "", true],
    ["a folder that is no project", "elsewhere", false],
  ])("edits an app from %s", async (_name, folder, hasManifests) => {
    await using world = await appWorld();
    await world.deploy("shop", web("v1"));
    expect((await world.pipe(folder, web("v2"), {}, hasManifests)).revisions).toEqual({ shop: 2 });
    await world.deploy("shop", web("v3"));
    expect(world.pods()).toEqual(["web-0:v3"]);
  });

  test("is another app's in another project, or with objects of its own", async () => {
    await using world = await appWorld();
    await world.deploy("shop", web("v1"));
    await expect(world.pipe("wiki", web("v2"))).rejects.toThrow("belongs to the app shop");
    await expect(world.pipe("", [web("v2"), pod("wiki")])).rejects.toThrow("belongs to the app shop");
  });

  test("prunes no app that it only edits, and none that it has nothing in common with", async () => {
    await using world = await appWorld();
    await world.deploy("shop", [web("v1"), pod("db")]);
    expect(actionsOf(await world.pipe("", web("v2"), PRUNE))).toEqual(["update deployment/web"]);
    await expect(world.pipe("shop", pod("blog"), PRUNE)).rejects.toThrow("stdin has nothing of the app shop");
  });
});

describe("--prune", () => {
  test("removes every kind that the app no longer has, and nothing of another app or namespace", async () => {
    await using world = await appWorld();
    const extras = [service("admin"), configMap("old", {}), secret("key", { a: "b" }), claim("files"), pod("gone")];
    await world.deploy("shop", pod("till"));
    await world.deploy("blog", inNamespace("staging", [pod("draft")]));
    await world.deploy("blog", [web("v1"), ...extras]);
    expect(actionsOf(await world.deploy("blog", web("v1"), PRUNE))).toEqual(
      extras.map(({ kind, metadata }) => `delete ${kind.toLowerCase()}/${metadata.name}`),
    );
    expect((await world.names()).sort()).toEqual(["draft", "till", "web-0"]);
  });

  test("is what a plain sync of the folder points to", async () => {
    await using world = await appWorld();
    await world.deploy("shop", [web("v1"), service("admin")]);
    expect((await world.deploy("shop", web("v1"))).notes).toEqual([
      "no longer in the folder, but left as it is: service/admin. To remove that, add --prune.",
    ]);
    expect((await world.deploy("shop", web("v1"), { folders: [] })).notes).toEqual([]);
  });

  test("keeps a Secret that was piped in beside the folder, and one that a pod still needs", async () => {
    await using world = await appWorld();
    await world.pipe("shop", secret("tls", { a: "b" }));
    await world.deploy("shop", [usingSecret("login"), secret("login", { a: "b" })]);
    const result = await world.deploy("shop", usingSecret("login"), PRUNE);
    expect([actionsOf(result), result.notes]).toEqual([
      [],
      [expect.stringContaining("stays while Deployment default/web needs it"), expect.stringContaining("from stdin")],
    ]);
  });

  test("removes the hashed Secrets of earlier deploys", async () => {
    await using world = await appWorld();
    const release = (hash) => [secret(`api-${hash}`, { TOKEN: hash }), usingSecret(`api-${hash}`)];
    await world.pipe("shop", release("aaa"), PRUNE);
    expect(actionsOf(await world.pipe("shop", release("bbb"), PRUNE))).toContain("delete secret/api-aaa");
  });

  test("of a sub-folder leaves the rest of the app", async () => {
    await using world = await appWorld();
    await world.deploy("shop", web("v1"));
    const file = { origin: "/srv/shop/k8s/db/db.yaml" };
    await world.deploy("shop", [pod("db"), pod("old")], file);
    const folders = [{ path: "/srv/shop/k8s/db", recursive: false }];
    const part = { ...file, folders, project: { name: "db", folder: "/srv/shop/k8s/db" }, ...PRUNE };
    expect(actionsOf(await world.sync(pod("db"), part))).toEqual(["delete pod/old"]);
  });
});

test("objects that were stored with no app join the app that next names them, and a rollback keeps them", async () => {
  await using world = await appWorld();
  await world.deploy("shop", [web("v1"), pod("db")]);
  await world.deploy("blog", pod("blog"));
  world.crash();
  const store = openStore(world.stateDir);
  const bare = store
    .manifests()
    .map((one) => ({ ...one, declarations: one.declarations.map(({ app: _, ...rest }) => rest) }));
  store.updateManifests(
    bare,
    [],
    ["shop", "blog"].map((name) => ({ name, revisions: [[1, undefined]] })),
  );
  store.close();
  await world.start();
  world.steps();

  expect((await world.deploy("shop", web("v2"), { folders: [] })).revisions).toEqual({ shop: 2 });
  await world.deploy("shop", [web("v2"), pod("db")], PRUNE);
  await world.rollback("shop");
  expect(world.pods()).toEqual(["blog:main", "db:main", "web-0:v1"]);
  expect(world.steps()).not.toMatch(/db|blog/);
});

test("--delete --app removes one app, or with -n its part in one namespace", async () => {
  await using world = await appWorld();
  await world.deploy("shop", [web("v1"), service("web"), ...inNamespace("staging", [pod("draft")])]);
  await world.deploy("blog", pod("blog"));
  expect(actionsOf(await world.deleteApp("shop", { namespace: "staging" }))).toEqual(["delete pod/draft"]);
  expect(actionsOf(await world.deleteApp("shop"))).toEqual(["delete deployment/web", "delete service/web"]);
  expect([await world.names(), (await world.deleteApp("shop")).changes]).toEqual([["blog"], []]);
  await expect(world.rollback("shop")).rejects.toThrow('app "shop" not found');
});

describe("an edit that Kubernetes refuses as immutable", () => {
  const withClaims = (name) => replicated("StatefulSet", "db", { volumeClaimTemplates: [{ metadata: { name } }] });
  const relabelled = {
    ...replicated("Deployment", "shop", {}, { containers: [idle("v2")] }),
    metadata: { name: "web" },
  };
  const frozen = (object) => ({ ...object, immutable: true });
  const cases = [
    ["a selector", web("v1"), relabelled, "spec.selector cannot be edited"],
    ["volumeClaimTemplates", withClaims("data"), withClaims("pgdata"), "spec.volumeClaimTemplates cannot be edited"],
    ["a ConfigMap", frozen(configMap("a", { k: "1" })), frozen(configMap("a", { k: "2" })), "it is immutable"],
    ["a Secret's immutable itself", frozen(secret("a", { k: "1" })), secret("a", { k: "1" }), "it is immutable"],
  ];

  test.each(cases)("is refused in a sync: %s", async (_name, before, after, why) => {
    await using world = await appWorld();
    await world.deploy("shop", before);
    await expect(world.deploy("shop", [pod("new"), after])).rejects.toThrow(new RegExp(`${why}.*sync --delete`));
    expect(await world.names()).not.toContain("new");
    await world.deploy("shop", before, { mode: "delete" });
    expect(actionsOf(await world.deploy("shop", after))[0]).toStartWith("create");
  });

  test.each(cases)("leaves a followed file as it was: %s", async (_name, before, after, why) => {
    await using world = await appWorld();
    await world.write("app.yaml", before);
    world.steps();
    await world.write("app.yaml", [pod("new"), after]);
    await world.restart();
    expect([await world.problems(), world.steps()]).toEqual([[expect.stringContaining(why)], ""]);
    await world.write("app.yaml", [pod("new"), before]);
    expect([await world.problems(), world.steps()]).toEqual([[], "+new:main"]);
  });
});

test("a rename without --prune is refused if both workloads would write to one folder", async () => {
  await using world = await appWorld();
  await world.deploy("shop", [claim("data"), writer("db")]);
  const renamed = [claim("data"), writer("postgres")];
  await expect(world.deploy("shop", renamed)).rejects.toThrow("same folder as deployment/db");
  await expect(world.pipe("shop", renamed)).rejects.toThrow("same folder as deployment/db");
  world.steps();
  await world.deploy("shop", renamed, PRUNE);
  expect(world.steps()).toBe("-db-0:main +postgres-0:main");
});

test.each([
  ["a prune", (world) => world.deploy("shop", [claim("data"), writer("db")], { mode: "prune" })],
  ["a rollback", (world) => world.rollback("shop", { revision: 1 })],
  ["a deletion of the app", (world) => world.deleteApp("shop")],
])("%s that is sent again still waits for the pods that it removed, and not for another app's", async (_, remove) => {
  await using world = await appWorld();
  const slowToStop = (name) =>
    replicated("Deployment", name, {}, { containers: [idle("slow")], terminationGracePeriodSeconds: 100 });
  world.runtime.behave("slow", { ignoresStop: true });
  await world.deploy("shop", [claim("data"), writer("db")]);
  await world.deploy("shop", [slowToStop("admin"), service("admin")]);
  await world.deploy("blog", slowToStop("editor"));
  await world.deleteApp("blog");
  await remove(world);
  await world.restart();
  const { changes } = await remove(world);
  expect(changes.filter(({ action }) => action === "delete")).toMatchObject([{ name: "admin-0", pending: "delete" }]);
});
