import { expect, test } from "bun:test";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MINUTE } from "../../core/lib/clock";
import { claim, hostVolume, mounting } from "../support/claims";
import { pod } from "../support/pods";
import { replicated } from "../support/workloads";
import { startWorld } from "../support/world";

const app = pod("app", mounting("data"));
const size = (storage) => ({ capacity: { storage } });
const pathOf = (world, name = "app") =>
  world.find(name).config.mounts.find(({ containerPath }) => containerPath === "/data").hostPath;
const ownFolder = (world) => join(world.stateDir, "claims/default/data");
const volumeIn = (world, name, spec = {}, labels = undefined) => hostVolume(name, join(world.dir, name), spec, labels);

function shelf(world) {
  return [
    volumeIn(world, "tiny", { storageClassName: "disk", ...size("1Mi") }),
    volumeIn(world, "large", { storageClassName: "disk", ...size("9Gi") }, { tier: "cold" }),
    volumeIn(world, "medium", { storageClassName: "disk", ...size("2Gi") }),
    volumeIn(world, "read-only", { storageClassName: "disk", accessModes: ["ReadOnlyMany"], ...size("1Gi") }),
    volumeIn(world, "reserved", { storageClassName: "disk", claimRef: { name: "other" }, ...size("1Gi") }),
  ];
}

async function restartContainer(world) {
  await world.exit("app", "main", 1);
  await world.advance(MINUTE);
  expect(world.running()).toEqual(["main"]);
}

test.each([
  [{ volumeName: "large" }, "large"],
  [{ storageClassName: "disk", accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } }, "medium"],
  [{ storageClassName: "disk", selector: { matchLabels: { tier: "cold" } } }, "large"],
  [{ storageClassName: "gp3" }, "state/claims/default/data"],
  [{ volumeName: "pvc-0b1c2d3e-1111-2222-3333-444455556666" }, "state/claims/default/data"],
])("the claim %j gets %s", async (spec, folder) => {
  await using world = await startWorld();
  await world.sync([...shelf(world), claim("data", spec), app]);
  expect(pathOf(world)).toBe(join(world.dir, folder));
});

test.each([
  [{ volumeName: "absent" }, '"absent" is in no manifest'],
  [{ volumeName: "reserved" }, "belongs to the claim default/other"],
  [{ storageClassName: "disk", resources: { requests: { storage: "1Ti" } } }, 'of the class "disk"'],
  [{ selector: { matchLabels: { tier: "hot" } } }, "of its class and selector"],
  [{ storageClassName: "share" }, "is of the type csi"],
  [{ storageClassName: "far" }, "nodeAffinity"],
  [{ storageClassName: "nfs-client" }, 'its class "nfs-client" is network storage'],
  [{ storageClassName: "efs-sc", volumeName: "pvc-0b1c2d3e-1111-2222-3333-444455556666" }, "is network storage"],
])("the claim %j keeps its pod from starting on an empty folder", async (spec, reason) => {
  await using world = await startWorld();
  const csi = volumeIn(world, "csi", {
    storageClassName: "share",
    hostPath: undefined,
    csi: { driver: "a", volumeHandle: "a" },
  });
  const nodeSelectorTerms = [{ matchExpressions: [{ key: "rack", operator: "Exists" }] }];
  const far = volumeIn(world, "far", { storageClassName: "far", nodeAffinity: { required: { nodeSelectorTerms } } });
  const { notes } = await world.sync([...shelf(world), csi, far, claim("data", spec), app]);
  const ofSize = "resources" in spec ? [expect.stringContaining("is not enforced")] : [];
  expect(notes).toEqual([...ofSize, expect.stringContaining(reason)]);
  expect((await world.container("app")).state.waiting.message).toContain(reason);
  expect(existsSync(ownFolder(world))).toBe(false);
});

test("a claim of a network class waits for a volume of that class", async () => {
  await using world = await startWorld();
  await world.sync([claim("data", { storageClassName: "nfs" }), app]);
  expect(world.running()).toEqual([]);
  await world.sync(volumeIn(world, "share", { storageClassName: "nfs" }));
  expect(pathOf(world)).toBe(join(world.dir, "share"));
});

test("a claim of a network class that has a folder keeps it, with a warning", async () => {
  await using world = await startWorld();
  mkdirSync(ownFolder(world), { recursive: true });
  writeFileSync(join(ownFolder(world), "rows"), "1");
  await world.sync([claim("data", { storageClassName: "nfs" }), app]);
  await restartContainer(world);
  expect(pathOf(world)).toBe(ownFolder(world));
  expect(JSON.stringify(await world.agent.view.snapshot())).toContain("is network storage");
});

test("a new claim of any other class is told that it is a local folder", async () => {
  await using world = await startWorld();
  const objects = [claim("data", { storageClassName: "longhorn" }), app];
  expect((await world.sync(objects)).notes).toEqual([expect.stringContaining("a folder on this machine's disk")]);
  expect((await world.sync(objects)).notes).toEqual([]);
});

test("a pod starts when the volume that its claim names arrives", async () => {
  await using world = await startWorld();
  await world.write("app.yaml", [claim("data", { volumeName: "media" }), app]);
  await world.write("volume.yaml", volumeIn(world, "media"));
  expect(pathOf(world)).toBe(join(world.dir, "media"));
});

test("a StatefulSet's replicas get a volume each", async () => {
  await using world = await startWorld();
  const volumeClaimTemplates = [{ metadata: { name: "data" }, spec: { storageClassName: "disk" } }];
  const set = replicated(
    "StatefulSet",
    "db",
    { replicas: 2, volumeClaimTemplates },
    { containers: mounting("").containers },
  );
  await world.sync([...["a", "b"].map((name) => volumeIn(world, name, { storageClassName: "disk" })), set]);
  expect([pathOf(world, "db-0"), pathOf(world, "db-1")]).toEqual([join(world.dir, "a"), join(world.dir, "b")]);
});

test("a binding outlasts a better volume, the agent, and the manifests of its volume and claim", async () => {
  await using world = await startWorld();
  const first = volumeIn(world, "first", size("9Gi"));
  await world.sync([first, claim("data"), app]);
  await world.sync(volumeIn(world, "better", size("1Gi")));
  await world.restart();
  for (const object of [first, claim("data")]) {
    await world.delete(object);
    await restartContainer(world);
    expect(pathOf(world)).toBe(join(world.dir, "first"));
  }
});

test("a deleted claim's volume keeps its files, and goes only to a claim that names it", async () => {
  await using world = await startWorld();
  const disk = { storageClassName: "disk" };
  await world.sync([volumeIn(world, "media", disk), claim("data", disk), app]);
  writeFileSync(join(world.dir, "media/film"), "");
  await world.delete(app);
  const { changes } = await world.sync(claim("data"), { mode: "delete", volumes: true });
  expect(changes).toMatchObject([{ action: "delete", volumePath: join(world.dir, "media") }]);
  expect(existsSync(join(world.dir, "media/film"))).toBe(true);
  await world.sync([claim("next", disk), pod("app", mounting("next"))]);
  expect(world.running()).toEqual([]);
  await world.sync(claim("next", { volumeName: "media" }));
  expect(pathOf(world)).toBe(join(world.dir, "media"));
});

test("a claim that holds data stays where it is, with a warning", async () => {
  await using world = await startWorld();
  mkdirSync(ownFolder(world), { recursive: true });
  writeFileSync(join(ownFolder(world), "rows"), "");
  const { warnings } = await world.sync([volumeIn(world, "media"), claim("data", { volumeName: "media" }), app]);
  expect(warnings).toEqual([expect.stringContaining(`stays in ${ownFolder(world)}`)]);
  expect(await world.problems()).toEqual(warnings);
  expect(pathOf(world)).toBe(ownFolder(world));
});

test("an empty claim moves to its volume only once no pod runs on it", async () => {
  await using world = await startWorld();
  await world.sync([claim("data"), app]);
  await world.sync(volumeIn(world, "media"));
  await restartContainer(world);
  expect(pathOf(world)).toBe(ownFolder(world));
  await world.sync(pod("app", mounting("data"), { labels: { edited: "yes" } }));
  expect(pathOf(world)).toBe(join(world.dir, "media"));
  expect(await world.problems()).toEqual([]);
});

test("a claim that has run on its own folder never waits for a volume that it cannot have", async () => {
  await using world = await startWorld();
  mkdirSync(ownFolder(world), { recursive: true });
  await world.write("app.yaml", [claim("data", { volumeName: "absent" }), app]);
  expect(pathOf(world)).toBe(ownFolder(world));
  expect(await world.problems()).toEqual([expect.stringContaining('is not bound: the PersistentVolume "absent"')]);
});

test("that a size is not enforced is told once, of the claims that are new", async () => {
  await using world = await startWorld();
  const sized = (...names) => names.map((name) => claim(name, { resources: { requests: { storage: "1Gi" } } }));
  const told = (claims) => [expect.stringContaining(`the size of the claim ${claims} is not enforced`)];
  expect((await world.sync(sized("a", "b"))).notes).toEqual(told("default/a and 1 more"));
  expect((await world.sync(sized("a", "b"))).notes).toEqual([]);
  expect((await world.sync(sized("a", "b", "c"))).notes).toEqual(told("default/c"));

  await world.write("claims.yaml", sized("d"));
  await world.write("claims.yaml", [...sized("d"), app]);
  await world.restart();
  expect(world.log.filter((line) => line.includes("not enforced"))).toEqual(told("default/d"));
});
