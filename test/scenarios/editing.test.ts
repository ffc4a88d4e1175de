import { describe, expect, test } from "bun:test";
import { closeSync, mkdirSync, openSync, renameSync, rmSync, symlinkSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { NOTHING_FOLLOWED } from "../../core/sources/sources";
import { configMap, idle, manifestText, pod } from "../support/pods";
import { startWorld } from "../support/world";

const withImage = (image) => pod("web", { containers: [idle("main", { image })] });

/** A world with one pod from web.yaml, and a check that it was never disturbed. */
async function webWorld() {
  const world = await startWorld();
  await world.write("web.yaml", pod("web"));
  const first = world.find("web");
  const expectUntouched = async () => {
    expect(first).toMatchObject({ state: "running", signals: [] });
    expect(await world.container("web")).toMatchObject({ containerID: `fake://${first.id.id}` });
  };
  return Object.assign(world, { expectUntouched });
}

describe("a folder", () => {
  test("counts .yaml, .yml and .json in any case, and no dot file, backup or sub-folder", async () => {
    await using world = await startWorld();
    const files = [
      "a.yaml",
      "b.YML",
      "c.Json",
      ".d.yaml",
      "e.yaml~",
      "f.yaml.bak",
      "#g.yaml#",
      "h.txt",
      "i.yaml/j.yaml",
    ];
    mkdirSync(world.path("i.yaml"));
    for (const file of files) await world.write(file, JSON.stringify(pod(file.match(/[a-z]/)[0])));
    expect(await world.names()).toEqual(["a", "b", "c"]);
    expect(await world.problems()).toEqual([]);
  });

  test("that vanishes deletes nothing, and is followed again when it returns", async () => {
    await using world = await webWorld();
    rmSync(world.folder, { recursive: true });
    await world.advance(MINUTE);
    await world.restart();
    await world.expectUntouched();
    expect(await world.problems()).toEqual([expect.stringContaining("no such file or folder")]);
    mkdirSync(world.folder);
    await world.write("other.yaml", pod("other"));
    expect(await world.names()).toEqual(["other"]);
    expect(await world.problems()).toEqual([]);
  });

  test("follows a symlink's target", async () => {
    await using world = await startWorld();
    const target = join(world.dir, "elsewhere");
    writeFileSync(target, manifestText(pod("one")));
    symlinkSync(target, world.path("link.yaml"));
    await world.settleFiles();
    writeFileSync(target, manifestText(pod("other")));
    await world.settleFiles();
    expect(await world.names()).toEqual(["other"]);
  });

  test("that a restarted agent no longer follows keeps its pods", async () => {
    await using world = await webWorld();
    await world.restart({ followed: NOTHING_FOLLOWED });
    await world.advance(MINUTE);
    await world.expectUntouched();
    expect((await world.agent.view.report()).sources).toMatchObject([{ state: "idle", pods: 1 }]);
  });
});

describe("a file", () => {
  test.each([
    ["broken", "apiVersion: v1\nkind: [Pod\n", /web\.yaml:\d+: /],
    ["empty", "", /web\.yaml/],
    [
      "cut short",
      "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\nspec:\n  containers:\n  - name: main\n",
      /web\.yaml:7: spec\.containers\[0\]\.image/,
    ],
  ])("that is %s keeps its last good pod, across a restart and a rename", async (_, text, problem) => {
    await using world = await webWorld();
    await world.write("web.yaml", text);
    await world.restart();
    expect(await world.problems()).toEqual([expect.stringMatching(problem)]);
    renameSync(world.path("web.yaml"), world.path("renamed.yaml"));
    await world.advance(MINUTE);
    await world.expectUntouched();
    await world.exit("web", "main", 1);
    expect(world.running()).toEqual(["main"]);
    await world.write("renamed.yaml", pod("web"));
    expect(await world.problems()).toEqual([]);
    expect((await world.container("web")).restartCount).toBe(1);
  });

  test("is not read while its writer has it open, valid as it may look", async () => {
    await using world = await startWorld();
    await world.write("both.yaml", [pod("a"), pod("b")]);
    const descriptor = openSync(world.path("both.yaml"), "w");
    writeSync(descriptor, manifestText(pod("a")));
    await world.advance(10 * SECOND);
    writeSync(descriptor, `---\n${manifestText([pod("b"), pod("c")])}`);
    closeSync(descriptor);
    await world.settleFiles();
    expect(await world.names()).toEqual(["a", "b", "c"]);
    expect(world.count("signal")).toBe(0);
  });

  test("restarts nothing for comments, key order, a rename or an editor's save", async () => {
    await using world = await webWorld();
    const { spec, metadata, kind, apiVersion } = pod("web");
    await world.write("web.yaml", `# A comment\n${manifestText({ spec, metadata, kind, apiVersion })}`);
    renameSync(world.path("web.yaml"), world.path("site.yml"));
    await world.settleFiles();
    expect((await world.view("web")).source.origin).toBe(world.path("site.yml"));
    // Whenever the scan comes, it may find the file away.
    for (let save = 0; save < 5; save++) {
      renameSync(world.path("site.yml"), world.path("site.yml~"));
      await world.advance(700);
      await world.write("site.yml", pod("web"));
    }
    await world.expectUntouched();
    expect(await world.problems()).toEqual([]);
  });

  test("that is removed while no agent runs takes its pod away at the next start", async () => {
    await using world = await webWorld();
    world.crash();
    await world.remove("web.yaml");
    await world.start();
    expect(world.runtime.all()).toEqual([]);
  });

  test("that is removed and put back gives a new pod after the old one has stopped", async () => {
    await using world = await startWorld();
    world.runtime.behave("main", { ignoresStop: true });
    await world.write("web.yaml", pod("web"));
    const first = world.find("web");
    await world.remove("web.yaml");
    await world.write("web.yaml", pod("web"));
    expect((await world.view("web")).pod.metadata.deletionGracePeriodSeconds).toBe(30);
    await world.advance(30 * SECOND);
    expect(first.state).toBe("exited");
    expect(await world.container("web")).toMatchObject({ restartCount: 0, ready: true });
  });

  test("that defines another file's pod is reported, and the running pod stays", async () => {
    await using world = await webWorld();
    await world.write("a.yaml", pod("web", { hostname: "rival" }));
    expect(await world.problems()).toEqual([
      expect.stringMatching(/a\.yaml:1: Pod default\/web is also defined in .*web\.yaml:1/),
    ]);
    await world.restart();
    renameSync(world.path("web.yaml"), world.path("z.yaml"));
    await world.settleFiles();
    await world.expectUntouched();
    await world.remove("z.yaml");
    expect((await world.view("web")).pod.spec.hostname).toBe("rival");
  });
});

describe("an edit", () => {
  test("replaces only its pod, once the old one has stopped", async () => {
    await using world = await startWorld();
    world.runtime.behave("main", { ignoresStop: true });
    await world.write("all.yaml", [pod("web"), pod("other", { containers: [idle("bystander")] })]);
    await world.write("all.yaml", [
      pod("web", { containers: [idle("next")] }),
      pod("other", { containers: [idle("bystander")] }),
    ]);
    expect(world.running().sort()).toEqual(["bystander", "main"]);
    expect(await world.names()).toEqual(["other", "web"]);
    await world.advance(30 * SECOND);
    expect(world.running().sort()).toEqual(["bystander", "next"]);
    expect(world.find("other", "bystander").signals).toEqual([]);
  });

  test("waits until its images are present, also across a restart", async () => {
    await using world = await webWorld();
    await world.write("web.yaml", withImage("web:2"));
    await world.restart();
    await world.advance(MINUTE);
    await world.expectUntouched();
    expect((await world.view("web")).successor.pod.status.containerStatuses[0].state.waiting.reason).toMatch(/Pull/);
    world.runtime.images.pullable.add("web:2");
    await world.advance(MINUTE);
    expect(await world.container("web")).toMatchObject({ image: "web:2", ready: true });
  });

  test("that is waiting can be undone, and meanwhile the old pod is still restarted", async () => {
    await using world = await webWorld();
    await world.write("web.yaml", withImage("missing:1"));
    await world.exit("web", "main", 1);
    await world.write("web.yaml", pod("web"));
    expect((await world.view("web")).successor).toBeUndefined();
    expect(await world.container("web")).toMatchObject({ restartCount: 1, ready: true });
  });

  test("that refers to a missing ConfigMap leaves the old pod until that appears", async () => {
    await using world = await webWorld();
    await world.write(
      "web.yaml",
      pod("web", { containers: [idle("next", { envFrom: [{ configMapRef: { name: "settings" } }] })] }),
    );
    await world.expectUntouched();
    await world.write("settings.yaml", configMap("settings", { A: "b" }));
    expect(world.find("web", "next").config.env).toContainEqual(["A", "b"]);
    expect(world.running()).toEqual(["next"]);
  });

  test("that needs something unsupported is reported, and leaves the old pod", async () => {
    await using world = await webWorld();
    await world.write("web.yaml", [pod("web", { runtimeClassName: "other" }), pod("fine")]);
    await world.expectUntouched();
    expect(await world.problems()).toEqual([expect.stringContaining("spec.runtimeClassName")]);
    expect((await world.status("fine")).phase).toBe("Running");
  });
});

describe("hostIPC", () => {
  test("is refused unless the pod's source is allowed", async () => {
    await using world = await startWorld();
    await world.write("web.yaml", pod("web", { hostIPC: true }));
    expect(await world.status("web")).toMatchObject({
      phase: "Pending",
      reason: "Forbidden",
      message: expect.stringContaining("--host-ipc-sources file"),
    });
    const allowing = (hostIPC) => ({
      policy: { ...world.policy, hostSources: { ...world.policy.hostSources, hostIPC } },
    });
    await world.restart(allowing(["http", "api"]));
    expect(world.runtime.all()).toEqual([]);
    await world.restart(allowing(["file"]));
    expect(world.find("web").config.namespaces.ipc).toBe("host");
  });
});
