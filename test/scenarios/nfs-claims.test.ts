import { expect, test } from "bun:test";
import { listClaims } from "../../core/agent/claim-report";
import { shareFrom } from "../../core/model/share";
import { claim, mounting } from "../support/claims";
import { pod } from "../support/pods";
import { replicated } from "../support/workloads";
import { startWorld } from "../support/world";

function volume(name: string, path: string, spec: object = {}) {
  const nfs = { server: "nas.example", path };
  return { apiVersion: "v1", kind: "PersistentVolume", metadata: { name }, spec: { nfs, ...spec } };
}

test("several claims reach one share through a volume each, and a volume has one claim", async () => {
  await using world = await startWorld();
  const shelf = [volume("a", "/tv", { storageClassName: "nfs" }), volume("b", "/tv"), volume("c", "/tv/new")];
  const claims = [
    claim("a", { storageClassName: "nfs" }),
    ...["b", "c"].map((name) => claim(name, { volumeName: name })),
  ];
  await world.sync([...shelf, ...claims]);
  await world.sync([claim("late", { volumeName: "b" }), pod("app", mounting("late"))]);
  await world.restart();
  expect(listClaims(world.stateDir).map(({ path }) => path)).toEqual([
    ...["/tv", "/tv", "/tv/new"].map((path) => `nas.example:${path}`),
    undefined,
  ]);
  expect((await world.container("app")).state?.waiting?.message).toContain("belongs to the claim default/b");
});

test("a claim follows an edit of its volume, and stays on the share when the volume is deleted", async () => {
  await using world = await startWorld();
  await world.sync([volume("a", "/old"), claim("data")]);
  await world.sync(volume("a", "/new"));
  await world.delete(volume("a", "/new"));
  expect(listClaims(world.stateDir)).toMatchObject([{ path: "nas.example:/new" }]);
});

test.each([
  ["ReadWriteMany", false],
  ["ReadWriteOnce", true],
])("a workload that is renamed on a %s share counts as a second writer: %p", async (mode, isRefused) => {
  await using world = await startWorld();
  const storage = [volume("a", "/db/"), claim("data", { accessModes: [mode] })];
  const app = (name: string) => [...storage, replicated("Deployment", name, {}, mounting("data"))];
  await world.sync(app("old"));
  const outcome = await world.sync(app("new")).then(() => "", String);
  expect(outcome.includes("would write to the same folder")).toBe(isRefused);
});

test.each([
  [{ nfs: { server: "-o", path: "/a" } }, "spec.nfs.server"],
  [{ nfs: { server: "nas:2049", path: "/a" } }, "with no port"],
  [{ nfs: { server: "10.0.0.1:2049", path: "/a" } }, "with no port"],
  [{ nfs: { server: "nas", path: "a" } }, "spec.nfs.path"],
  [{ nfs: { server: "nas", path: "/a\nb" } }, "spec.nfs.path"],
  [{ nfs: { server: "nas" } }, "spec.nfs.path"],
  [{ mountOptions: ["hard nolock"] }, "spec.mountOptions[0]"],
])("the volume %j is an error", async (spec, words) => {
  await using world = await startWorld();
  await expect(world.sync(volume("a", "/a", spec))).rejects.toThrow(words);
});

test("an IPv6 server is put in brackets once", () => {
  expect(["fd00::1", "[fd00::1]"].map((server) => shareFrom({ server, path: "/a" }).path)).toEqual(
    Array(2).fill("[fd00::1]:/a"),
  );
});
