import { expect, test } from "bun:test";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { listClaims } from "../../core/agent/claim-report";
import { MINUTE } from "../../core/lib/clock";
import { claimDeletion } from "../../core/model/sync";
import { claim, hostVolume, mounting } from "../support/claims";
import { pod } from "../support/pods";
import { openStore } from "../support/store";
import { startWorld } from "../support/world";

/** A claim, and a pod of the same name that mounts it. */
const user = (name, spec = {}) => [claim(name, spec), pod(name, mounting(name))];

async function volumeWorld() {
  const world = await startWorld();
  const at = (path) => `${world.dir}/${path}`;
  const mountOf = (name) => world.find(name).config.mounts.find((one) => one.containerPath === "/data").hostPath;
  return Object.assign(world, {
    at,
    volume: (name, path, spec = {}) => hostVolume(name, at(path), spec),
    /** Writes the pod's name to its claim. */
    fill: (name) => writeFileSync(join(mountOf(name), "who"), name),
    /** Returns where the pod's container finds its claim when it next starts. */
    async nextPathOf(name) {
      await world.exit(name, "main", 1);
      await world.advance(6 * MINUTE);
      expect(world.find(name).state).toBe("running");
      return mountOf(name).slice(world.dir.length + 1);
    },
    whyWaiting: async (name) => (await world.container(name)).state.waiting?.message,
  });
}

test("a volume that is renamed stays with its claim, and no other claim is matched to it", async () => {
  await using world = await volumeWorld();
  await world.write("db.yaml", [world.volume("disk", "d"), ...user("db")]);
  await world.write("db.yaml", [world.volume("disk-ssd", "d"), ...user("db")]);
  await world.write("cache.yaml", user("cache"));
  expect([await world.nextPathOf("db"), await world.nextPathOf("cache")]).toEqual(["d", "state/claims/default/cache"]);
  expect(listClaims(world.stateDir).map(({ volume }) => volume)).toEqual([undefined, "disk-ssd"]);
  expect(await world.problems()).toEqual([]);
});

test.each(["top/d", "top/d/", "top//d/.", "top/d/part", "top", "link", "link/part"])(
  "a second claim does not get %s while another has top/d",
  async (path) => {
    await using world = await volumeWorld();
    symlinkSync(world.at("top/d"), world.at("link"));
    const named = user("named", { volumeName: "second" });
    await world.sync([world.volume("first", "top/d"), ...user("db", { volumeName: "first" })]);
    await world.sync([world.volume("second", path), ...named, ...user("matching")]);
    expect(await world.whyWaiting("named")).toContain("belongs to the claim default/db");
    expect(await world.nextPathOf("matching")).toBe("state/claims/default/matching");
  },
);

test.each([
  ["match", false],
  ["name", true],
])("claims that %s their volumes keep their data when those swap paths", async (_, byName) => {
  await using world = await volumeWorld();
  const users = ["a", "b"].flatMap((name) => user(name, byName ? { volumeName: name } : {}));
  await world.sync([world.volume("a", "one"), world.volume("b", "two"), ...users]);
  const { warnings } = await world.sync([world.volume("a", "two"), world.volume("b", "one"), ...users]);
  expect(warnings).toEqual(byName ? ["b", "a"].map((other) => expect.stringContaining(`claim default/${other}.`)) : []);
  await world.restart();
  expect([await world.nextPathOf("a"), await world.nextPathOf("b")]).toEqual(["one", "two"]);
});

test("claims follow volumes that swap names, when they name them anew", async () => {
  await using world = await volumeWorld();
  const app = (first, second) => [
    world.volume(first, "one"),
    world.volume(second, "two"),
    ...user("a", { volumeName: first }),
    ...user("b", { volumeName: second }),
  ];
  await world.sync(app("x", "y"));
  expect((await world.sync(app("y", "x"))).warnings).toEqual([]);
  expect([await world.nextPathOf("a"), await world.nextPathOf("b")]).toEqual(["one", "two"]);
});

test("a path edit does not lead a claim to the data that another leaves in the same edit", async () => {
  await using world = await volumeWorld();
  const users = ["a", "b"].flatMap((name) => user(name, { volumeName: name }));
  await world.sync([world.volume("a", "one"), world.volume("b", "two"), ...users]);
  await world.sync([world.volume("a", "two"), world.volume("b", "three"), ...users]);
  expect([await world.nextPathOf("a"), await world.nextPathOf("b")]).toEqual(["one", "three"]);
});

test("a volume's name that has passed to another claim's path no longer moves the first claim", async () => {
  await using world = await volumeWorld();
  await world.sync([world.volume("a", "one"), world.volume("b", "two"), ...user("a"), ...user("b")]);
  await world.sync([world.volume("a", "two"), world.volume("b", "spare")]);
  await world.sync(world.volume("a", "three"));
  expect([await world.nextPathOf("a"), await world.nextPathOf("b")]).toEqual(["one", "three"]);
});

test("an edited path is made when a container next starts, and not before", async () => {
  await using world = await volumeWorld();
  const disk = (path) => world.volume("disk", "", { hostPath: { path: world.at(path), type: "DirectoryOrCreate" } });
  await world.sync([disk("one"), ...user("db")]);
  await world.sync(disk("two"));
  expect(existsSync(world.at("two"))).toBe(false);
  expect([await world.nextPathOf("db"), existsSync(world.at("two"))]).toEqual(["two", true]);
});

test("a claim that was removed with its volume finds its data, which no other claim is matched to", async () => {
  await using world = await volumeWorld();
  await world.write("db.yaml", [world.volume("disk", "d"), ...user("db")]);
  world.fill("db");
  await world.remove("db.yaml");
  await world.restart();
  await world.write("cache.yaml", [world.volume("other", "d"), world.volume("disk", "free"), ...user("cache")]);
  await world.write("db.yaml", user("db"));
  expect([await world.nextPathOf("db"), await world.nextPathOf("cache")]).toEqual(["d", "free"]);
});

test("a claim that comes back without its volume has its data and a warning, unless the files are gone", async () => {
  await using world = await volumeWorld();
  await world.write("db.yaml", [world.volume("disk", "d"), ...user("db")]);
  world.fill("db");
  await world.remove("db.yaml");
  await world.write("db.yaml", user("db"));
  expect(await world.nextPathOf("db")).toBe("d");
  expect(await world.problems()).toEqual([expect.stringContaining('"disk" no longer names it')]);
  await world.remove("db.yaml");
  rmSync(world.at("d/who"));
  await world.write("db.yaml", user("db"));
  expect(await world.nextPathOf("db")).toBe("state/claims/default/db");
});

test("a claim's rename can be taken back, and the two names never have the path together", async () => {
  await using world = await volumeWorld();
  const disk = world.volume("disk", "d");
  const renamed = user("new", { volumeName: "disk" });
  await world.write("db.yaml", [disk, ...user("old")]);
  await world.write("db.yaml", [disk, ...renamed]);
  await world.write("db.yaml", [disk, ...renamed, ...user("old")]);
  expect(await world.whyWaiting("old")).toContain("now belongs to the claim default/new");
  await world.write("db.yaml", [disk, ...user("old")]);
  expect(await world.nextPathOf("old")).toBe("d");
  await world.write("db.yaml", [disk, ...renamed, ...user("old")]);
  expect(await world.whyWaiting("new")).toContain("now belongs to the claim default/old");
});

test("bindings that 0.2.0 stored keep their paths, also where two have one", async () => {
  await using world = await volumeWorld();
  world.crash();
  const store = openStore(world.stateDir);
  const location = { source: "hostPath", path: world.at("d"), type: "" };
  store.putSetting("volumeBindings", {
    "default/a": { volume: "x", location },
    "default/b": { volume: "y", location },
  });
  store.close();
  await world.start();
  await world.sync([world.volume("x", "d"), world.volume("y", "d"), ...user("a"), ...user("b")]);
  expect([await world.nextPathOf("a"), await world.nextPathOf("b"), await world.problems()]).toEqual(["d", "d", []]);
});

const OWN = "state/claims/default/old";

async function withLeftover() {
  const world = await volumeWorld();
  await world.sync(user("old"));
  world.fill("old");
  mkdirSync(world.at(`${OWN}/part`));
  symlinkSync(world.at(OWN), world.at("link"));
  await world.delete(user("old"));
  return world;
}

test.each([OWN, `${OWN}/part`, "state/claims/", "link"])(
  "a claim's own folder is not Leftover and is never deleted, once a volume has named %s",
  async (path) => {
    await using world = await withLeftover();
    const stateOfOld = () => listClaims(world.stateDir).find(({ name }) => name === "old");
    await world.sync(world.volume("kept", path));
    expect(stateOfOld()).toMatchObject({ state: "Unused", keptFor: "kept" });
    const { changes } = await world.delete([world.volume("kept", path), claim("old")]);
    expect(changes).toContainEqual(expect.objectContaining({ name: "old", volumePath: world.at(OWN) }));
    await world.restart();
    const { notes } = await world.agent.control.sync(claimDeletion([stateOfOld()]));
    expect(notes).toEqual([expect.stringContaining('the PersistentVolume "kept" has named that folder')]);
    expect(readFileSync(world.at(`${OWN}/who`), "utf8")).toBe("old");
  },
);

test("a claim's own folder goes to another claim only by name, and only while that claim is away", async () => {
  await using world = await withLeftover();
  await world.sync([world.volume("kept", OWN), ...user("matching"), ...user("new", { volumeName: "kept" })]);
  expect([await world.nextPathOf("matching"), await world.nextPathOf("new")]).toEqual([
    "state/claims/default/matching",
    OWN,
  ]);
  await world.sync([...user("new", { volumeName: "kept" }), ...user("old")]);
  expect(await world.whyWaiting("old")).toContain("belongs to the claim default/new");
  await world.delete(user("new"));
  expect(await world.nextPathOf("old")).toBe(OWN);
  for (const name of ["new", "third"]) {
    await world.sync([...user("old"), ...user(name, { volumeName: "kept" })]);
    expect(await world.whyWaiting(name)).toContain("belongs to the claim default/old");
  }
});
