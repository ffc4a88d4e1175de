import { describe, expect, test } from "bun:test";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { MINUTE } from "../../core/lib/clock";
import { configMap, idle, pod, secret } from "../support/pods";
import { startWorld } from "../support/world";

const summary = ({ changes }) =>
  changes.map(({ action, name, reason }) => [action, name, reason].filter(Boolean).join(" "));

const deployment = (replicas) => ({
  apiVersion: "apps/v1",
  kind: "Deployment",
  metadata: { name: "web" },
  spec: {
    replicas,
    selector: { matchLabels: { app: "web" } },
    template: { metadata: { labels: { app: "web" } }, spec: { containers: [idle()] } },
  },
});

describe("a sync", () => {
  test("is idempotent, and a dry run says what would change and why", async () => {
    await using world = await startWorld();
    await world.sync([pod("web"), secret("keys", { word: "one" })]);
    expect(summary(await world.sync(pod("web")))).toEqual(["unchanged web"]);
    const edited = [
      pod("web", { containers: [idle("main", { image: "web:2" })] }),
      secret("keys", { word: "two" }),
      pod("new"),
    ];
    expect(summary(await world.sync(edited, { dryRun: true }))).toEqual([
      "replace web spec.containers[0].image changed from localhost/busybox:1 to web:2",
      "update keys data.word changed",
      "create new it does not exist yet",
    ]);
    expect(await world.names()).toEqual(["web"]);
    expect(world.count("createContainer")).toBe(1);
  });

  test("prunes only what earlier syncs brought", async () => {
    await using world = await startWorld();
    await world.write("followed.yaml", pod("followed"));
    await world.sync([pod("a"), pod("b"), configMap("settings", {})]);
    await world.sync(pod("a"));
    expect(await world.names()).toEqual(["a", "b", "followed"]);
    expect(summary(await world.sync(pod("a"), { mode: "prune" }))).toEqual([
      "unchanged a",
      "delete b not named in this sync",
      "delete settings not named in this sync",
    ]);
    expect(await world.names()).toEqual(["a", "followed"]);
  });

  test("changes replicas and leaves the other pods alone", async () => {
    await using world = await startWorld();
    await world.sync(deployment(3));
    await world.sync(deployment(1));
    expect(await world.names()).toEqual(["web-0"]);
    expect(world.find("web-0").signals).toEqual([]);
    await expect(world.delete(pod("web-0"))).rejects.toThrow("is part of deployment/web");
    await world.sync(deployment(0));
    expect(await world.names()).toEqual([]);
  });

  test("may not change or delete what a followed file defines", async () => {
    await using world = await startWorld();
    await world.write("web.yaml", pod("web"));
    await expect(world.sync([pod("other"), pod("web", { hostname: "x" })])).rejects.toThrow(
      /web\.yaml:1, which the agent follows/,
    );
    await expect(world.delete(pod("web"))).rejects.toThrow("Remove it there");
    expect(summary(await world.sync(pod("web")))).toEqual(["unchanged web"]);
    await world.remove("web.yaml");
    expect(await world.names()).toEqual([]);
  });

  test("hands its pod over to a followed file with the same content, and clashes with another", async () => {
    await using world = await startWorld();
    await world.sync([pod("same"), pod("differs")]);
    await world.write("all.yaml", [pod("same"), pod("differs", { hostname: "x" })]);
    expect(world.count("signal")).toBe(0);
    expect(await world.problems()).toEqual([expect.stringContaining("podwright sync --delete")]);
    await world.remove("all.yaml");
    expect(await world.names()).toEqual(["differs"]);
  });

  test("with no agent looks after only the pods that it names", async () => {
    await using world = await startWorld();
    await world.write("web.yaml", pod("web"));
    await world.restart({ agentRunning: false, followed: undefined });
    await world.exit("web", "main", 1);
    await world.sync(pod("other", { containers: [idle("other")] }));
    await world.advance(2 * MINUTE);
    expect(world.running()).toEqual(["other"]);
    await world.restart();
    expect(world.running()).toEqual(["other", "main"]);
    expect(world.count("signal")).toBe(0);
  });
});

describe("a synced Secret", () => {
  const objects = [
    secret("keys", { word: "swordfish" }),
    pod("web", { containers: [idle("main", { envFrom: [{ secretRef: { name: "keys" } }] })] }),
  ];

  test("serves restarts under a later agent, and is in neither the database, the log nor the status", async () => {
    await using world = await startWorld();
    await world.sync(objects);
    await world.restart();
    await world.exit("web", "main", 1);
    expect(world.find("web").config.env).toContainEqual(["word", "swordfish"]);
    const database = readdirSync(world.stateDir).filter((name) => name.startsWith("state.db"));
    const everything = [
      ...database.map((name) => readFileSync(join(world.stateDir, name), "latin1")),
      JSON.stringify([world.log, await world.agent.view.snapshot(), await world.agent.view.events()]),
    ].join();
    expect(everything).toContain('"name":"keys"');
    for (const form of ["swordfish", btoa("swordfish")]) expect(everything).not.toContain(form);
  });

  test("whose key was lost is reported missing until it is synced again", async () => {
    await using world = await startWorld();
    await world.sync(objects);
    rmSync(join(world.stateDir, "secrets.key"));
    await world.restart();
    await world.exit("web", "main", 1);
    expect((await world.container("web")).state.waiting).toEqual({
      reason: "CreateContainerConfigError",
      message: expect.stringContaining('secret "keys" not found'),
    });
    await world.sync(objects[0]);
    expect(world.running()).toEqual(["main"]);
  });
});
