import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { SECOND } from "../../core/lib/clock";
import { silentLogger } from "../../core/lib/logger";
import { Notifier } from "../../core/lib/notifier";
import { readStore } from "../../core/store/sqlite-store";
import { systemDeployment } from "../../core/system/objects";
import { PodFileWriter } from "../../core/system/pod-file-writer";
import { createPodSetup } from "../../core/volumes/pod-setup";
import { TEST_IMAGE } from "../../scripts/lab/busybox";
import { FakeClock } from "../support/fake-clock";
import { pod } from "../support/pods";
import { World } from "../support/world";

const configMap = (name: string, data = {}) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data });

/** It is needed while there is a ConfigMap, and the first one's `version` is in its pod. */
const helper = {
  name: "helper",
  serves: ({ kind }) => kind === "ConfigMap",
  objects: (declared) =>
    declared
      .all("ConfigMap")
      .slice(0, 1)
      .map(({ data }) =>
        systemDeployment({
          name: "helper",
          labels: { app: "helper" },
          container: { name: "main", image: TEST_IMAGE, args: [data?.version ?? "1"] },
        }),
      ),
};

async function worldWith(options = {}) {
  const world = new World();
  await world.start({ systemParts: [helper], ...options });
  return world;
}

const actions = ({ system = [] }) => system.map(({ kind, name, action }) => `${action} ${kind}/${name}`);

test("a system pod comes with the first object that needs it, and goes with the last", async () => {
  await using world = await worldWith();
  expect(actions(await world.sync(pod("web")))).toEqual([]);
  expect(actions(await world.sync(configMap("a"), { dryRun: true }))).toEqual(["create Deployment/helper"]);
  expect(await world.names()).toEqual(["web"]);

  const first = await world.sync(configMap("a"));
  expect([first.changes.map(({ name }) => name), actions(first)]).toEqual([["a"], ["create Deployment/helper"]]);
  expect(actions(await world.sync(configMap("b")))).toEqual(["unchanged Deployment/helper"]);
  expect(actions(await world.sync(pod("web")))).toEqual([]);
  expect(world.find("helper-0").config).toMatchObject({
    restartOnFailure: true,
    security: { dropCapabilities: ["ALL"] },
  });
  expect(world.find("web").config).not.toHaveProperty("restartOnFailure");
  expect((await world.agent.view.inventory()).objects.map(({ name }) => name)).toEqual(["a", "b", "web"]);

  const { id } = world.find("helper-0");
  await world.restart({ systemParts: [helper] });
  expect(world.find("helper-0").id).toEqual(id);

  expect(actions(await world.delete(configMap("a")))).toEqual([]);
  expect(actions(await world.delete(configMap("b")))).toEqual(["delete Pod/helper-0"]);
  await world.advance(5 * SECOND);
  expect(await world.names()).toEqual(["web"]);
});

test("a sync with no agent starts, replaces and removes system pods, though it does not name them", async () => {
  await using world = await worldWith({ agentRunning: false });
  await world.sync(configMap("a"));
  expect(await world.names()).toEqual(["helper-0"]);

  await world.restart({ systemParts: [helper], agentRunning: false });
  expect(actions(await world.sync(configMap("a", { version: "2" })))).toEqual(["update Deployment/helper"]);
  await world.advance(10 * SECOND);
  expect(world.find("helper-0").config.args).toEqual(["2"]);

  const renewed = { ...helper, objects: () => helper.objects({ all: () => [configMap("a", { version: "3" })] }) };
  await world.restart({ systemParts: [renewed], agentRunning: false });
  expect(actions(await world.sync(configMap("a", { version: "2" }), { mode: "delete" }))).toEqual([
    "unchanged Deployment/helper",
  ]);
  await world.advance(10 * SECOND);
  expect(world.find("helper-0").config.args).toEqual(["3"]);

  // The part has been turned off.
  await world.restart({ agentRunning: false });
  expect(actions(await world.sync(pod("web")))).toEqual(["delete Pod/helper-0"]);
  await world.advance(5 * SECOND);
  expect(await world.names()).toEqual(["web"]);
});

test("a user cannot delete a system object, but may put their own in its place", async () => {
  await using world = await worldWith();
  await world.sync(configMap("a"));
  const template = { metadata: { labels: { app: "mine" } }, spec: pod("mine").spec };
  const spec = { selector: { matchLabels: { app: "mine" } }, template };
  const own = {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { namespace: "kube-system", name: "helper" },
    spec,
  };
  await expect(world.delete(own)).rejects.toThrow("is part of podwright's own helper");

  expect((await world.sync(own)).changes[0]).toMatchObject({ kind: "Deployment", action: "create" });
  await world.advance(10 * SECOND);
  expect((await world.view("helper-0")).source.kind).toBe("sync");
  expect((await world.delete(own)).changes[0]).toMatchObject({ kind: "Deployment", action: "delete" });
  await world.advance(10 * SECOND);
  expect((await world.view("helper-0")).source.kind).toBe("system");
});

test("a pod that does not take its file gets the last good one back, and the new one again later", async () => {
  await using world = await worldWith();
  await world.sync(configMap("a"));
  using store = readStore(world.stateDir);
  const [record] = store.records();
  const clock = new FakeClock();
  const state = { text: "one", takes: true };
  const setup = createPodSetup({ stateDir: world.stateDir, runtime: world.runtime });
  const records = { all: () => [record], get: () => record, changes: new Notifier() };
  const writer = new PodFileWriter(
    { records, setup, clock, logger: silentLogger },
    {
      part: "helper",
      path: "live/file",
      contentFor: () => ({ text: state.text }),
      confirm: () => (state.takes ? Promise.resolve(true) : new Promise(() => {})),
    },
  );
  const file = () =>
    readFileSync(join(world.stateDir, "pods", record.pod.metadata.uid, "volumes/podwright/live/file"), "utf8");
  await writer.refresh();
  expect(file()).toBe("one");

  Object.assign(state, { text: "two", takes: false });
  void writer.refresh();
  await clock.advance(9 * SECOND);
  expect([file(), writer.problem]).toEqual(["two", undefined]);
  await clock.advance(SECOND);
  await writer.settled();
  expect([file(), writer.problem]).toEqual(["one", expect.stringContaining("does not have the latest changes")]);

  state.takes = true;
  await clock.advance(SECOND);
  await writer.settled();
  expect([file(), writer.problem]).toEqual(["two", undefined]);
  writer.stop();
});
