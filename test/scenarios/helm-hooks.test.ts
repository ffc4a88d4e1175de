import { describe, expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { readManifest } from "../../core/manifests/read";
import { formatDiagnostic } from "../../core/model/manifest";
import { NOTHING_FOLLOWED } from "../../core/sources/sources";
import { configMap, idle, oneShot, pod, secret } from "../support/pods";
import { job } from "../support/workloads";
import { actionsOf, appWorld, claim, inNamespace, web, writer } from "./app-world";
import { workloadWorld } from "./workload-world";

function hook(name, events, weight = 0, container = "main") {
  const annotations = { "helm.sh/hook": events, "helm.sh/hook-weight": String(weight) };
  return { ...job(name, { backoffLimit: 0 }, { containers: [idle(container)] }), metadata: { name, annotations } };
}

test("hooks for tests, deletion and rollback are skipped unread, and the report lists them with skipped kinds", async () => {
  await using world = await workloadWorld();
  const tester = pod("app-test", { unknown: 1 }, { annotations: { "helm.sh/hook": "test" } });
  const account = { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "app" } };
  const hooks = [hook("wipe", "pre-delete"), hook("undo", "post-rollback"), hook("seed", "test, Post-Install")];
  await world.write("app.yaml", [pod("app"), tester, account, ...hooks]);
  expect(world.pods()).toEqual(["app:main", "seed-0:main"]);
  const skipped = (await world.agent.view.report()).skipped.map(formatDiagnostic);
  expect(skipped.map((text) => /"(.*?)"/.exec(text)[1])).toEqual(["ServiceAccount", "app-test", "wipe", "undo"]);
});

const LABELS = { "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "shop" };
const labelled = (object) => ({ ...object, metadata: { ...object.metadata, labels: LABELS } });
const asHook = (object, events) => ({
  ...object,
  metadata: { ...object.metadata, annotations: { "helm.sh/hook": events } },
});

/** Does what `podwright sync` does with a chart's output. Each hook ends with its code in `codes`, or else with 0. */
async function release(world, content, codes = {}, options = {}) {
  const ran: string[] = [];
  for (let afterSteps: object | undefined; ; ) {
    const { changes, steps } = await world.pipe("ci", content, { ...options, afterSteps });
    const awaited = changes.find((change) => change.hook);
    if (awaited) {
      const name = awaited.kind === "Job" ? `${awaited.name}-0` : awaited.name;
      ran.push(
        `${awaited.name} beside ${
          world
            .pods()
            .filter((one) => !one.startsWith(name))
            .join() || "nothing"
        }`,
      );
      // The agent's death between two steps changes nothing.
      await world.restart();
      await world.exit(name, "main", codes[awaited.name] ?? 0);
      if (codes[awaited.name]) return ran;
    }
    if (!steps) return ran;
    afterSteps = steps;
  }
}

const chart = (version, ...more) => [
  labelled(web(version)),
  hook("seed", "post-install"),
  hook("create", "pre-install"),
  hook("migrate", "pre-upgrade", 10),
  asHook(oneShot("backup", ""), "pre-upgrade"),
  hook("smoke", "post-install,post-upgrade", 1),
  ...more,
];
const UPGRADE = ["backup beside web-0:v1", "migrate beside web-0:v1", "smoke beside web-0:v2"];

test("a release is installed once, and each later change is an upgrade with its own hooks, one at a time", async () => {
  await using world = await appWorld();
  expect(await release(world, chart("v1"))).toEqual([
    "create beside nothing",
    "seed beside web-0:v1",
    "smoke beside web-0:v1",
  ]);
  expect(await release(world, chart("v2"), {}, { mode: "prune" })).toEqual(UPGRADE);
  expect(await release(world, chart("v2"))).toEqual([]);
  expect(await release(world, chart("v3"))).toHaveLength(3);
  expect(await world.workload("seed")).toMatchObject({ app: "shop", condition: "Complete" });
  expect(await release(world, chart("v3"), {}, { hooks: "install" })).toHaveLength(3);
});

test.each(["backup", "migrate"])(
  "if the pre- hook %s fails, nothing else changes, and the next sync is free",
  async (name) => {
    await using world = await appWorld();
    await release(world, chart("v1", pod("old")));
    const failed = await release(world, chart("v2"), { [name]: 1 }, { mode: "prune" });
    await world.advance(10 * MINUTE);
    expect([failed.at(-1), world.pods()]).toEqual([`${name} beside old:main,web-0:v1`, ["old:main", "web-0:v1"]]);
    await world.pipe("ci", pod("old"), { mode: "delete", app: "shop" });
    expect(await release(world, chart("v2"))).toEqual(UPGRADE.slice(name === "backup" ? 0 : 1));
  },
);

test("a release that comes back to its data runs no install Job, and its upgrade hooks find its objects", async () => {
  await using world = await appWorld();
  const { volumes, containers } = writer("db").spec.template.spec;
  const migrate = asHook(job("migrate", {}, { volumes, containers }), "pre-upgrade");
  const login = asHook(secret("login", { word: "x" }), "pre-install");
  const shop = [labelled(writer("db")), claim("data"), login, migrate, hook("seed", "post-install")];
  expect(await release(world, shop)).toEqual(["seed beside db-0:main"]);
  await world.deleteApp("shop");
  expect(await release(world, shop)).toEqual(["migrate beside db-0:main"]);
  expect(actionsOf(await world.deleteApp("shop"))).toContain("delete secret/login");
});

test("a pre- hook gets the release's new objects that it uses, and a failed install stays an install", async () => {
  await using world = await appWorld();
  const { volumes, containers } = writer("db").spec.template.spec;
  const using = (name, event, settings) => {
    const envFrom = [{ configMapRef: { name: settings } }];
    return asHook(job(name, { backoffLimit: 0 }, { volumes, containers: [{ ...containers[0], envFrom }] }), event);
  };
  const shop = (version, ...more) => [
    labelled(web(version)),
    claim("data"),
    configMap("settings", { version }),
    using("create", "pre-install", "settings"),
    ...more,
  ];
  expect(await release(world, shop("v0"), { create: 1 })).toEqual(["create beside nothing"]);
  expect(await release(world, shop("v1"))).toEqual(["create beside nothing"]);

  const more = [configMap("new", {}), configMap("unused", {}), using("migrate", "pre-upgrade", "new")];
  const first = await world.pipe("ci", shop("v2", ...more, using("check", "pre-upgrade", "settings")));
  expect(actionsOf(first)).toEqual(["create job/check"]);
  await world.exit("check-0", "main", 0);
  const next = await world.pipe("ci", shop("v2", ...more, using("check", "pre-upgrade", "settings")));
  expect(actionsOf(next)).toEqual(["create configmap/new", "create job/migrate"]);
});

test("a rollback of an upgrade that a pre- hook holds back ends it, and keeps the version that runs", async () => {
  await using world = await appWorld();
  for (const version of ["v0", "v1"]) await release(world, chart(version));
  await release(world, chart("v2"), { migrate: 1 });
  expect([(await world.rollback("shop")).rolledBackTo, world.pods()]).toEqual([2, ["web-0:v1"]]);
  expect((await world.rollback("shop", { dryRun: true })).rolledBackTo).toBe(1);
  expect(await release(world, chart("v2"))).toEqual(UPGRADE);
});

test("a release that has left nothing in one namespace is installed anew there", async () => {
  await using world = await appWorld();
  await world.pipe("ci", inNamespace("other", [labelled(pod("twin"))]));
  await release(world, chart("v1"));
  await world.deleteApp("shop", { namespace: "default" });
  expect(await release(world, chart("v1"))).toContainEqual(expect.stringContaining("seed"));
});

test("a failed hook of an earlier sync holds back no later one", async () => {
  await using world = await appWorld();
  expect(await release(world, hook("migrate-1", "pre-upgrade"), { "migrate-1": 1 })).toHaveLength(1);
  expect(await release(world, hook("migrate-2", "pre-upgrade"))).toHaveLength(1);
});

test("hooks for different events, and the release, may each have an object of one name", async () => {
  await using world = await appWorld();
  const env = [{ name: "FROM", valueFrom: { configMapKeyRef: { name: "conf", key: "from" } } }];
  const setUp = (events, hostname) =>
    asHook(job("set-up", {}, { hostname, containers: [idle("main", { env })] }), events);
  const twins = (version) => [
    labelled(web(version, {}, { env })),
    configMap("conf", { from: "release" }),
    asHook(configMap("conf", { from: "hook" }), "pre-install,pre-upgrade"),
    setUp("pre-install", "install"),
    setUp("pre-upgrade", "upgrade"),
  ];
  for (const [version, event] of [
    ["v1", "install"],
    ["v2", "upgrade"],
  ]) {
    await release(world, twins(version));
    expect((await world.view("set-up-0")).pod.spec.hostname).toBe(event);
    expect(world.find("set-up-0").config.env).toContainEqual(["FROM", "hook"]);
    expect(world.find("web-0", version).config.env).toContainEqual(["FROM", "release"]);
  }
  expect(await release(world, twins("v2"))).toEqual([]);
});

test("a release that cannot be applied is refused before its first hook runs, and a dry run shows all its steps", async () => {
  await using world = await appWorld();
  const frozen = (value) => ({ ...configMap("frozen", { value }), immutable: true });
  await release(world, chart("v1", frozen("1")));
  world.steps();
  await expect(release(world, chart("v2", frozen("2")))).rejects.toThrow("it is immutable");
  expect(actionsOf(await world.pipe("ci", chart("v2"), { dryRun: true }))).toEqual([
    "create pod/backup",
    "create job/migrate",
    "update deployment/web",
    "update job/smoke",
  ]);
  expect(world.steps()).toBe("");
});

test("a sync that a later one has overtaken takes no further step", async () => {
  await using world = await appWorld();
  const { steps } = await world.pipe("ci", chart("v1"));
  await world.pipe("ci", chart("v2"));
  await expect(world.pipe("ci", chart("v1"), { afterSteps: steps })).rejects.toThrow("by a later change");
});

test.each([
  ["rollback", "pre"],
  ["rollback", "post"],
  ["deletion", "pre"],
  ["deletion", "post"],
  ["edit", "post"],
])("a %s that comes while a sync waits for a %s- hook is not undone by that sync", async (change, phase) => {
  await using world = await appWorld();
  const version = (name) => [labelled(web(name)), claim("data"), writer("db"), hook("check", `${phase}-upgrade`)];
  await release(world, version("v1"));
  await release(world, version("v2"));
  let { steps } = await world.pipe("ci", version("v3"));
  if (phase === "post") ({ steps } = await world.pipe("ci", version("v3"), { afterSteps: steps }));
  await world.exit("check-0", "main", 0);
  if (change === "rollback") await world.rollback("shop", { revision: 1 });
  else if (change === "deletion") await world.deleteApp("shop");
  else await world.pipe("ci", web("v1"), { app: "shop" });
  const pods = world.pods();
  expect(pods).toEqual(change === "deletion" ? [] : ["db-0:main", "web-0:v1"]);
  await expect(world.pipe("ci", version("v3"), { afterSteps: steps })).rejects.toThrow("by a later change");
  expect(world.pods()).toEqual(pods);
  expect(await release(world, version("v3"))).toHaveLength(1);
  expect(world.pods()).toEqual(["db-0:main", "web-0:v3"]);
});

test("a sync that takes up a release at its post- hook prunes too", async () => {
  await using world = await appWorld();
  await release(world, chart("v1", pod("old")));
  await release(world, chart("v2"), { smoke: 1 });
  expect(await release(world, chart("v2"), {}, { mode: "prune" })).toEqual(["smoke beside web-0:v2"]);
});

test("a followed release takes the same steps, and says when a hook holds it back", async () => {
  await using world = await appWorld();
  const end = async (name, code = 0) => {
    await world.restart();
    expect(world.pods().filter((one) => !one.startsWith("web"))).toEqual([`${name}:main`]);
    await world.exit(name, "main", code);
    await world.advance(10 * SECOND);
  };
  await world.write("shop.yaml", chart("v1", pod("web-old")));
  for (const name of ["create-0", "seed-0", "smoke-0"]) await end(name);
  await world.restart();
  await world.write("shop.yaml", chart("v2"));
  await end("backup");
  await end("migrate-0", 1);
  await world.restart();
  expect(world.pods()).toEqual(["web-0:v1", "web-old:main"]);
  expect(await world.problems()).toEqual([expect.stringContaining("the pre-upgrade hook job/migrate has failed")]);
  await world.restartTarget("Job", "migrate");
  for (const name of ["migrate-0", "smoke-0"]) await end(name);
  await world.restart();
  expect([world.pods(), await world.problems()]).toEqual([["web-0:v2"], []]);
});

test("a sync of what the agent follows waits through each step of an upgrade, and one of another version is refused", async () => {
  await using world = await appWorld();
  await world.write("shop.yaml", chart("v1"));
  for (const name of ["create-0", "seed-0", "smoke-0"]) {
    await world.exit(name, "main", 0);
    await world.advance(10 * SECOND);
  }
  await world.write("shop.yaml", chart("v2"));
  await expect(world.pipe("ci", chart("v3"))).rejects.toThrow("which the agent follows. Edit it there");
  expect(await release(world, chart("v2"))).toEqual(UPGRADE);
  expect(world.pods()).toEqual(["web-0:v2"]);
});

describe("a release's Secret", () => {
  const rendered = (password, more = {}) => [
    labelled(secret("db", { password, url: `postgres://shop:${password}@db/shop`, ...more })),
    claim("data"),
    writer("db"),
    pod("reader", { containers: [idle("main", { envFrom: [{ secretRef: { name: "db" } }] })] }),
  ];
  const valuesIn = async (world) => {
    await world.restartTarget("Pod", "reader");
    return Object.fromEntries(world.find("reader").config.env);
  };
  const [FIRST, SECOND_ONE] = ["x7Gq2LpVb9", "Kd83nWz0Qa"];

  test("keeps a value that may be generated, names its keys, and takes the rest", async () => {
    await using world = await appWorld();
    await world.pipe("ci", rendered(FIRST, { level: "info" }));
    const { warnings } = await world.pipe("ci", rendered(SECOND_ONE, { level: "warn" }));
    expect(warnings).toEqual([
      expect.stringMatching(/default\/db keeps its stored value of password, url,.*--new-secrets/),
    ]);
    expect(await valuesIn(world)).toMatchObject({
      password: FIRST,
      url: `postgres://shop:${FIRST}@db/shop`,
      level: "warn",
    });
    await world.pipe("ci", rendered(SECOND_ONE), { newSecrets: true });
    expect((await valuesIn(world)).password).toBe(SECOND_ONE);
  });

  test("outlasts the release for as long as its data does", async () => {
    await using world = await appWorld();
    await world.pipe("ci", rendered(FIRST));
    await world.deleteApp("shop");
    await world.pipe("ci", rendered(SECOND_ONE));
    expect((await valuesIn(world)).password).toBe(FIRST);
    await world.deleteApp("shop");
    await world.deleteApp("shop", { volumes: true });
    await world.pipe("ci", rendered(SECOND_ONE));
    expect((await valuesIn(world)).password).toBe(SECOND_ONE);
  });

  test("outlasts its Secret while the release has data, whatever else is left", async () => {
    await using world = await appWorld();
    await world.pipe("ci", rendered(FIRST));
    await world.pipe("ci", secret("db", {}), { mode: "delete", app: "shop" });
    await world.pipe("ci", rendered(SECOND_ONE));
    expect((await valuesIn(world)).password).toBe(FIRST);
  });

  test.each(["a rollback", "--prune", "--delete -n"])("outlasts %s that removes only the database", async (way) => {
    await using world = await appWorld();
    const rest = way === "--delete -n" ? inNamespace("other", [labelled(web("v1"))]) : [labelled(web("v1"))];
    await world.pipe("ci", rest);
    await world.pipe("ci", rendered(FIRST));
    if (way === "a rollback") await world.rollback("shop");
    else if (way === "--prune") await world.pipe("ci", rest, { mode: "prune" });
    else await world.deleteApp("shop", { namespace: "default" });
    await world.pipe("ci", rendered(SECOND_ONE));
    expect((await valuesIn(world)).password).toBe(FIRST);
  });

  test("is not garbled by a short kept value that happens to be part of another", async () => {
    await using world = await appWorld();
    await world.pipe("ci", rendered(FIRST, { pool: "q1", fixed: "my q2 phrase" }));
    await world.pipe("ci", rendered(SECOND_ONE, { pool: "q2", fixed: "my q2 phrase", added: "faq2" }));
    expect(await valuesIn(world)).toMatchObject({ password: FIRST, fixed: "my q2 phrase", added: "faq2" });
  });

  test("outlasts its followed file, for as long as the data does", async () => {
    await using world = await appWorld();
    await world.write("shop.yaml", rendered(FIRST));
    await world.remove("shop.yaml");
    await world.restart();
    await world.write("shop.yaml", rendered(SECOND_ONE));
    expect((await valuesIn(world)).password).toBe(FIRST);
    await world.remove("shop.yaml");
    await world.advance(MINUTE);
    await world.deleteApp("shop", { volumes: true });
    await world.write("shop.yaml", rendered(SECOND_ONE));
    expect((await valuesIn(world)).password).toBe(SECOND_ONE);
  });

  test("is kept in a followed file too, until a sync of that file takes the new one", async () => {
    await using world = await appWorld();
    await world.write("shop.yaml", rendered(FIRST));
    await world.write("shop.yaml", rendered(SECOND_ONE));
    expect([await world.problems(), (await valuesIn(world)).password]).toEqual([
      [expect.stringContaining("--new-secrets")],
      FIRST,
    ]);
    await world.sync(rendered(SECOND_ONE), { origin: world.path("shop.yaml"), newSecrets: true });
    await world.restart();
    expect([await world.problems(), (await valuesIn(world)).password]).toEqual([[], SECOND_ONE]);
  });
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
