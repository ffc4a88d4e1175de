import { expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MINUTE } from "../../core/lib/clock";
import { eventually } from "../support/eventually";
import { idle, pod } from "../support/pods";
import { startWorld } from "../support/world";

const claim = (name = "data") => ({ apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name } });
const db = (mount = {}, volume = { persistentVolumeClaim: { claimName: "data" } }) =>
  pod("db", {
    volumes: [{ name: "v", ...volume }],
    containers: [idle("main", { volumeMounts: [{ name: "v", mountPath: "/v", ...mount }] })],
  });
const WITH_DATA = { mode: "delete", volumes: true };

async function filled(mount = {}) {
  const world = await startWorld();
  await world.sync([claim(), db(mount)]);
  const claims = join(world.stateDir, "claims/default");
  const rows = join(claims, "data/rows");
  writeFileSync(rows, "precious");
  return Object.assign(world, { claims, rows });
}

test.each([{}, { subPath: "part" }])("a container with no record keeps the claim that it mounts: %j", async (mount) => {
  await using world = await filled(mount);
  world.loseDatabase();
  await world.start();
  await expect(world.sync(claim(), WITH_DATA)).rejects.toThrow("is kept, because pod db uses it");
  expect(existsSync(world.rows)).toBe(true);
  await world.delete(db(mount));
  expect((await world.sync(claim(), WITH_DATA)).notes).toEqual(["removed the data of claim default/data"]);
});

test("so does a pod that has it as a hostPath", async () => {
  await using world = await filled();
  await world.sync(db({}, { hostPath: { path: join(world.claims, "data") } }));
  await expect(world.sync(claim(), WITH_DATA)).rejects.toThrow("is kept, because pod db uses it");
  expect(existsSync(world.rows)).toBe(true);
});

test("a pod that a sync brings back first keeps its claim and its data", async () => {
  await using world = await filled();
  await world.delete([claim(), db()]);
  const release = world.runtime.hang("mountsInUse");
  const deletion = world.sync(claim(), WITH_DATA).catch((error) => error.message);
  await world.sync([claim(), db()]);
  release();
  expect(await deletion).toContain("is kept");
  await expect(world.sync(claim(), WITH_DATA)).rejects.toThrow("is kept");
  expect([existsSync(world.rows), world.running()]).toEqual([true, ["main"]]);
  expect((await world.sync(claim(), { dryRun: true })).changes[0].action).toBe("unchanged");
});

test("what a killed removal left is out of a new pod's sight, and is deleted later", async () => {
  await using world = await filled();
  await world.delete([claim(), db()]);
  renameSync(join(world.claims, "data"), join(world.claims, "~deleted-1"));
  await world.restart();
  await world.sync([claim(), db()]);
  expect(readdirSync(join(world.claims, "data"))).toEqual([]);
  await world.advance(MINUTE);
  await eventually(() => readdirSync(world.claims).join() === "data", { what: "the rest to go" });
});

test("a claim that is a link keeps its data, and the others lose theirs", async () => {
  await using world = await filled();
  await world.delete([claim(), db()]);
  const disk = join(world.dir, "disk");
  mkdirSync(disk);
  writeFileSync(join(disk, "rows"), "precious");
  symlinkSync(disk, join(world.claims, "linked"));
  const both = [claim("linked"), claim()];
  await expect(world.sync(both, WITH_DATA)).rejects.toThrow(
    /claim default\/linked is kept, because .* is a link to .*\nremoved the data of claim default\/data$/,
  );
  expect([readdirSync(world.claims), readdirSync(disk)]).toEqual([["linked"], ["rows"]]);
  rmSync(join(disk, "rows"));
  expect((await world.sync(both, WITH_DATA)).notes).toEqual([]);
});

test("deleting a StatefulSet names the data that its earlier replicas left", async () => {
  await using world = await startWorld();
  for (const name of ["data-db-2", "data-other-0"])
    mkdirSync(join(world.stateDir, "claims/default", name), { recursive: true });
  const declarations = [{ kind: "StatefulSet", namespace: "default", name: "db", line: 1 }];
  const { notes } = await world.agent.control.sync({ files: [{ origin: "x", declarations }], mode: "delete" });
  expect(notes).toEqual([expect.stringMatching(/podwright sync --delete --volumes -n default pvc\/data-db-2$/)]);
});
