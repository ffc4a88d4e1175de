import { expect, test } from "bun:test";
import { DEFAULT_FRONT_DOOR_SETTINGS } from "../../core/model/route";
import { readStore } from "../../core/store/sqlite-store";
import { configMap } from "../support/pods";
import { httpRoute, ingress, resource } from "../support/route-objects";
import { startWorld } from "../support/world";

const route = (name, path = "/") => ingress(name, [["x.test", path, name]]);
const frontDoor = (whyOff = undefined) => ({
  frontDoor: { settings: { ...DEFAULT_FRONT_DOOR_SETTINGS }, whyOff: () => whyOff, hasServiceAddresses: () => true },
});
const routesOf = async (world) =>
  (await world.agent.view.snapshot()).routes.map(({ owner, url }) => `${owner.name} ${url}`);
const TAKEN = "Ingress default/blog: x.test/ belongs to the app shop, whose Ingress default/shop has it";

async function worldWithShop(options = frontDoor()) {
  const world = await startWorld();
  await world.restart(options);
  await world.sync([route("shop")], { app: "shop", origin: "/shop.yaml" });
  return world;
}

test("a sync that would take another app's host and path is refused, and so is its dry run", async () => {
  await using world = await worldWithShop();
  for (const dryRun of [true, false]) {
    await expect(world.sync([route("blog"), configMap("blog", {})], { app: "blog", dryRun })).rejects.toThrow(TAKEN);
  }
  expect(await routesOf(world)).toEqual(["shop http://x.test/"]);
  await world.sync([route("blog", "/blog")], { app: "blog" });
  expect(await routesOf(world)).toHaveLength(2);
});

test("a copy of an app in another namespace may not take its host and path, but may have its own", async () => {
  await using world = await worldWithShop();
  const sync = (path, dryRun) =>
    world.sync([ingress("a/shop", [["x.test", path, "shop"]])], { app: "shop", origin: "/shop.yaml", dryRun });
  for (const dryRun of [true, false])
    await expect(sync("/", dryRun)).rejects.toThrow(/x.test\/ belongs to Ingress default\/shop, .* use -n default/);
  await sync("/staging", false);
  expect(await routesOf(world)).toEqual(["shop http://x.test/staging", "shop http://x.test/"]);
});

test("a followed file that would is not applied, after a restart either, until the path is free", async () => {
  await using world = await worldWithShop();
  await world.write("blog.yaml", [route("blog")]);
  await world.restart(frontDoor());
  await world.settleFiles();
  expect(await world.problems()).toEqual([expect.stringContaining(TAKEN)]);
  expect(await routesOf(world)).toEqual(["shop http://x.test/"]);

  await world.sync([route("shop", "/shop")], { app: "shop", origin: "/shop.yaml" });
  await world.settleFiles();
  expect(await world.problems()).toEqual([]);
  expect((await routesOf(world)).sort()).toEqual(["blog http://x.test/", "shop http://x.test/shop"]);
});

test("while the front door is off, routes stand in no sync's way", async () => {
  await using world = await worldWithShop(frontDoor("it is off"));
  await world.sync([route("blog")], { app: "blog" });
  expect(await routesOf(world)).toHaveLength(2);
});

test("a prune removes only its own app's routes, and a rollback brings them back", async () => {
  await using world = await worldWithShop();
  await world.sync([route("blog", "/blog")], { app: "blog", origin: "/blog.yaml" });
  await world.sync([route("store", "/store")], { app: "shop", origin: "/shop.yaml", mode: "prune" });
  expect((await routesOf(world)).sort()).toEqual(["blog http://x.test/blog", "store http://x.test/store"]);

  await world.agent.control.sync({ files: [], mode: "rollback", app: "shop", dryRun: false });
  expect((await routesOf(world)).sort()).toEqual(["blog http://x.test/blog", "shop http://x.test/"]);
});

test("removing a private Gateway does not publish its routes", async () => {
  await using world = await worldWithShop();
  const listeners = [{ name: "http", port: 80, protocol: "HTTP" }];
  const gateway = resource("Gateway", "front", { gatewayClassName: "tailscale", listeners });
  const admin = httpRoute("admin", ["admin.test"], [{ to: "admin" }]);
  const adminView = async () => (await world.agent.view.snapshot()).routes.find(({ owner }) => owner.name === "admin");
  await world.sync([gateway], { app: "network" });
  await world.sync([admin], { app: "admin" });

  await world.sync([gateway], { app: "network", mode: "delete" });
  expect(await adminView()).toMatchObject({ state: "NotServed", problems: [expect.stringContaining("was removed")] });
  using store = readStore(world.stateDir);
  expect(store.setting("knownGateways")).toEqual(["default/front"]);

  await world.sync([admin], { app: "admin", mode: "delete" });
  await world.sync([admin], { app: "admin" });
  expect((await adminView()).state).not.toBe("NotServed");
});
