import { afterEach, beforeEach, expect, test } from "bun:test";
import { existsSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { removeUnusedStateFolder } from "../../../core/agent/remove-node";
import { tryLock } from "../../../core/store/lock";
import { openStore } from "../../support/store";

let stateDir: string;
beforeEach(() => {
  stateDir = mkdtempSync(join(tmpdir(), "pw-remove-"));
  openStore(stateDir).close();
});
afterEach(() => rmSync(stateDir, { recursive: true, force: true }));

function survives() {
  removeUnusedStateFolder(stateDir);
  return existsSync(stateDir);
}

test("a state folder that nobody has used is removed", () => {
  expect(survives()).toBe(false);
});

test("one with a claim's folder stays", () => {
  mkdirSync(join(stateDir, "claims/default/data"), { recursive: true });
  expect(survives()).toBe(true);
});

test("one that a sync has stored a manifest in stays", () => {
  const store = openStore(stateDir);
  store.updateManifests([{ source: { kind: "sync", origin: "/web.yaml" }, declarations: [], owns: [] }], []);
  store.close();
  expect(survives()).toBe(true);
});

test.each(["agent", "work"] as const)("one stays while its %s lock is held", (name) => {
  const release = tryLock(stateDir, name);
  expect(survives()).toBe(true);
  release();
  expect(survives()).toBe(false);
});
