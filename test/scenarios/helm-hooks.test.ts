import { expect, test } from "bun:test";
import { MINUTE } from "../../core/lib/clock";
import { readManifest } from "../../core/manifests/read";
import { formatDiagnostic } from "../../core/model/manifest";
import { NOTHING_FOLLOWED } from "../../core/sources/sources";
import { idle, pod } from "../support/pods";
import { job } from "../support/workloads";
import { workloadWorld } from "./workload-world";

function hook(name, events, weight = 0, container = "main") {
  const annotations = { "helm.sh/hook": events, "helm.sh/hook-weight": String(weight) };
  return { ...job(name, { backoffLimit: 0 }, { containers: [idle(container)] }), metadata: { name, annotations } };
}

test("hooks for tests, deletion and rollback are skipped unread, and the report lists them with skipped kinds", async () => {
  await using world = await workloadWorld();
  const tester = pod("app-test", { unknown: 1 }, { annotations: { "helm.sh/hook": "test" } });
  const ingress = { apiVersion: "networking.k8s.io/v1", kind: "Ingress", metadata: { name: "app" } };
  const hooks = [hook("wipe", "pre-delete"), hook("undo", "post-rollback"), hook("seed", "test, Post-Install")];
  await world.write("app.yaml", [pod("app"), tester, ingress, ...hooks]);
  expect(world.pods()).toEqual(["app:main", "seed-0:main"]);
  const skipped = (await world.agent.view.report()).skipped.map(formatDiagnostic);
  expect(skipped.map((text) => /"(.*?)"/.exec(text)[1])).toEqual(["Ingress", "app-test", "wipe", "undo"]);
});

test("hook Jobs run one at a time: pre before post, then by weight", async () => {
  await using world = await workloadWorld();
  await world.sync([hook("a", "post-install", -9), hook("b", "pre-install", 10), hook("c", "pre-install", 2)]);
  expect(await world.workload("a")).toMatchObject({ condition: "Running", reason: "WaitingForHook" });
  for (const name of ["c-0", "b-0", "a-0"]) {
    await world.restart();
    expect(world.pods()).toEqual([`${name}:main`]);
    await world.exit(name, "main", 0);
  }
});

test("a failed hook holds back the next until it is fixed, and edited hooks keep their order", async () => {
  await using world = await workloadWorld();
  const release = (version) => [hook("a", "pre-upgrade", 2, version), hook("b", "pre-upgrade", 1, version)];
  await world.sync(release("v1"));
  await world.exit("b-0", "v1", 1);
  expect(await world.workload("a")).toMatchObject({ condition: "Failed", reason: "EarlierHookFailed" });
  for (const version of ["v2", "v3"]) {
    await world.sync(release(version));
    for (const name of ["b-0", "a-0"]) {
      expect(world.pods()).toEqual([`${name}:${version}`]);
      await world.exit(name, version, 0);
    }
  }
});

test("an upgrade leaves the hooks that an earlier podwright started, until their file drops them", async () => {
  await using world = await workloadWorld();
  const reader = (bytes, origin) =>
    readManifest(Buffer.from(String(bytes).replaceAll("helm.sh/hook", "unknown")), {
      origin,
      namespace: "default",
      validate: "strict",
    });
  await world.restart({ followed: { ...NOTHING_FOLLOWED, paths: [world.folder], reader } });
  const running = [hook("a", "pre-install", 1), hook("b", "pre-install", 2)];
  await world.write("app.yaml", [hook("wipe", "pre-delete"), ...running]);
  world.steps();
  for (const _ of [1, 2]) await world.restart();
  await world.advance(MINUTE);
  expect([world.pods(), world.steps()]).toEqual([["a-0:main", "b-0:main", "wipe-0:main"], ""]);
  await world.write("app.yaml", running);
  expect(world.steps()).toBe("-wipe-0:main");
});
