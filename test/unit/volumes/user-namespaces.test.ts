import { afterAll, expect, test } from "bun:test";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { StatePaths } from "../../../core/volumes/state-paths";
import { idMappingsOf } from "../../../core/volumes/user-namespaces";

const folder = mkdtempSync(join(tmpdir(), "userns-"));
afterAll(() => rmSync(folder, { recursive: true }));

function node(subuid: string) {
  const paths = new StatePaths(mkdtempSync(join(folder, "node-")));
  return { paths, firstID: (uid: string) => idMappingsOf(paths, uid, subuid).uidMappings[0].hostId };
}

test("each pod keeps a range of its own, which is free again once its files are gone", () => {
  const { paths, firstID } = node("");
  expect(["a", "b", "a"].map(firstID)).toEqual([65536, 131072, 65536]);
  rmSync(paths.pod("a"), { recursive: true });
  expect(["c", "b", "d"].map(firstID)).toEqual([65536, 131072, 196608]);
});

test("no pod gets IDs that belong to a user's rootless containers", () => {
  expect(node("alice:100000:65536\n").firstID("a")).toBe(196608);
});

test("the range of the user kubelet is used, if there is one", () => {
  expect(node("alice:100000:65536\nkubelet:1048576:7208960\n").firstID("a")).toBe(1048576);
});
