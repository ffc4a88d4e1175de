import { expect, test } from "bun:test";
import { seccompHints } from "../../cli/status/seccomp-hint";
import { idle, pod } from "../support/pods";
import { startWorld } from "../support/world";
import { apiPod, joinedWorld } from "./joined-world";

const profile = (type) => ({ securityContext: { seccompProfile: { type } } });
/** The engine applies its default filter to a container whose configuration names none. */
const isFiltered = (world, name) => world.find(name).config.security.seccomp === undefined;

test("a manifest's pod has the engine's filter, unless it is Unconfined", async () => {
  await using world = await startWorld();
  await world.sync([pod("plain"), pod("open", profile("Unconfined"))]);
  expect([isFiltered(world, "plain"), isFiltered(world, "open")]).toEqual([true, false]);
});

test("a cluster's pod follows seccompDefault, and a change to that restarts nothing", async () => {
  const pods = [apiPod("first")];
  await using world = await joinedWorld(pods);
  const { id } = world.find("first");
  await world.rejoin({ policy: { ...world.policy, seccompDefault: true } });
  await world.list([...pods, apiPod("second"), apiPod("open", profile("Unconfined"))]);
  expect(["first", "second", "open"].map((name) => isFiltered(world, name))).toEqual([false, true, false]);
  expect(world.find("first").id).toEqual(id);
});

test.each([
  ["unshare: unshare(0x10000000): Operation not permitted", {}, "sync", true],
  ["bwrap: No permissions to create new namespace", {}, "sync", true],
  ["io_uring_setup failed: EPERM", profile("RuntimeDefault"), "api", true],
  ["chown: /data: Operation not permitted", {}, "sync", false],
  ["unshare: Operation not permitted", profile("Unconfined"), "sync", false],
  ["unshare: Operation not permitted", { securityContext: { privileged: true } }, "sync", false],
  ["unshare: Operation not permitted", {}, "api", false],
])("%j with %j from %s is put down to the filter: %p", (line, fields, kind, expected) => {
  const view = { pod: pod("web", { containers: [idle("main", fields)] }), source: { kind } };
  expect(seccompHints(view, "main", [line]).length > 0).toBe(expected);
});
