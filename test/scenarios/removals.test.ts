import { describe, expect, test } from "bun:test";
import { closeSync, mkdirSync, openSync, renameSync, rmSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { readManifest } from "../../core/manifests/read";
import { NOTHING_FOLLOWED } from "../../core/sources/sources";
import { manifestText, pod } from "../support/pods";
import { startWorld } from "../support/world";

const withTypo = (name) => `${manifestText(pod(name))}  restartPolcy: Always\n`;
const put = (world, file, content) => writeFileSync(world.path(file), manifestText(content));

async function webWorld(content = pod("web")) {
  const world = await startWorld();
  await world.write("web.yaml", content);
  return world;
}

async function expectUntouched(world, names = ["web"]) {
  expect(await world.names()).toEqual(names);
  expect(world.count("signal")).toBe(0);
}

/** Leaves an empty folder in its place, as an unmount does. Returns what brings it back. */
function takeAway(world) {
  const aside = join(world.dir, "aside");
  renameSync(world.folder, aside);
  mkdirSync(world.folder);
  return () => renameSync(aside, world.folder);
}

async function expectFollowedAgain(world, bringBack) {
  bringBack();
  await world.settleFiles();
  await expectUntouched(world);
  expect(await world.problems()).toEqual([]);
  await world.remove("web.yaml");
  expect(await world.names()).toEqual([]);
}

describe("an empty folder in the place of a followed one", () => {
  test.each(["running", "stopped"])("deletes nothing, if it came while the agent was %s", async (agent) => {
    await using world = await webWorld();
    if (agent === "stopped") world.crash();
    const bringBack = takeAway(world);
    if (agent === "stopped") await world.start();
    await world.advance(MINUTE);
    expect(await world.problems()).toEqual([expect.stringContaining("is away")]);
    expect((await world.agent.view.report()).sources).toMatchObject([{ state: "failing", pods: 1 }]);
    await expectFollowedAgain(world, bringBack);
  });

  test("does not pass for the removal of a followed file", async () => {
    await using world = await webWorld();
    const reader = (bytes, origin) => readManifest(bytes, { origin, namespace: "default", validate: "strict" });
    await world.restart({ followed: { ...NOTHING_FOLLOWED, paths: [world.path("web.yaml")], reader } });
    const bringBack = takeAway(world);
    await world.advance(MINUTE);
    expect(await world.problems()).toEqual([expect.stringContaining("is away")]);
    await expectFollowedAgain(world, bringBack);
  });

  test("counts once it has the marker", async () => {
    await using world = await webWorld();
    takeAway(world);
    await world.settleFiles();
    expect(await world.problems()).toEqual([expect.stringContaining(`create the file ${world.path(".podwright")}`)]);
    await world.write(".podwright", "");
    await world.settleFiles();
    expect(await world.names()).toEqual([]);
  });
});

describe("a removal in the same change as a file that cannot be read", () => {
  async function renamedWithTypo() {
    const world = await webWorld();
    put(world, "app.yaml", withTypo("web"));
    await world.remove("web.yaml");
    return world;
  }

  test("is held through restarts, edits and absences, until the file is fixed", async () => {
    await using world = await renamedWithTypo();
    const problems = [
      expect.stringMatching(/app\.yaml:\d+: /),
      expect.stringMatching(/web\.yaml: Pod web .*kept.*app\.yaml/),
    ];
    expect(await world.problems()).toEqual(problems);
    await world.advance(MINUTE);
    await world.restart();
    await world.advance(MINUTE);
    await world.write("app.yaml", `# Still wrong\n${withTypo("web")}`);
    await world.advance(MINUTE);
    const bringBack = takeAway(world);
    await world.settleFiles();
    bringBack();
    await world.advance(MINUTE);
    expect(await world.problems()).toEqual(problems);
    await world.write("app.yaml", pod("web"));
    await expectUntouched(world);
    expect(await world.problems()).toEqual([]);
  });

  test.each([
    ["removed", (world) => world.remove("app.yaml"), []],
    ["fixed without the pod", (world) => world.write("app.yaml", pod("other")), ["other"]],
  ])("goes ahead when the file is %s", async (_, change, names) => {
    await using world = await renamedWithTypo();
    await expectUntouched(world);
    await change(world);
    expect(await world.names()).toEqual(names);
    expect(await world.problems()).toEqual([]);
  });

  test("is held when the file came a scan earlier", async () => {
    await using world = await webWorld();
    await world.write("app.yaml", withTypo("web"));
    await world.remove("web.yaml");
    await expectUntouched(world);
  });

  test("is held when the pod left a file that stays, whose other edits count", async () => {
    await using world = await webWorld([pod("web"), pod("a")]);
    put(world, "app.yaml", withTypo("web"));
    await world.write("web.yaml", [pod("a"), pod("b")]);
    await world.advance(MINUTE);
    await world.write("web.yaml", [pod("a"), pod("b"), pod("c")]);
    await expectUntouched(world, ["a", "b", "c", "web"]);
    await world.write("app.yaml", pod("web"));
    await expectUntouched(world, ["a", "b", "c", "web"]);
    expect(await world.problems()).toEqual([]);
  });

  test("is held while the new file is still being written", async () => {
    await using world = await webWorld();
    const descriptor = openSync(world.path("app.yaml"), "w");
    await world.remove("web.yaml");
    await world.advance(10 * SECOND);
    writeSync(descriptor, manifestText(pod("web")));
    closeSync(descriptor);
    await world.settleFiles();
    await expectUntouched(world);
  });

  test("is not held for a file that broke long before", async () => {
    await using world = await webWorld();
    await world.write("app.yaml", withTypo("app"));
    await world.advance(MINUTE);
    await world.remove("web.yaml");
    expect(await world.names()).toEqual([]);
  });
});

describe("an editor's save replaces no pod", () => {
  /** The file is away for less than the quiet time, while scans are made. */
  async function save(world, meanwhile = () => {}) {
    renameSync(world.path("web.yaml"), world.path("web.yaml~"));
    for (let step = 0; step < 6; step++) {
      meanwhile();
      world.scanNow();
      await world.advance(100);
    }
    put(world, "web.yaml", pod("web"));
    // The folder's own event comes in real time, and may be later than the next save on the fake clock.
    world.scanNow();
    await world.advance(300);
  }

  test("while another manifest is held open, and a real removal still counts", async () => {
    await using world = await webWorld();
    await world.write("other.yaml", pod("other"));
    const descriptor = openSync(world.path("other.yaml"), "a");
    writeSync(descriptor, "# More to come\n");
    await world.advance(10 * SECOND);
    await save(world);
    await expectUntouched(world, ["other", "web"]);
    rmSync(world.path("web.yaml"));
    await world.settleFiles();
    expect(await world.names()).toEqual(["other"]);
    closeSync(descriptor);
  });

  test("while another manifest never comes to rest", async () => {
    await using world = await webWorld();
    await world.write("other.yaml", pod("other"));
    let comment = "";
    const touch = () => {
      comment += "#";
      put(world, "other.yaml", `${comment}\n${manifestText(pod("other"))}`);
    };
    for (let round = 0; round < 20; round++) await save(world, touch);
    await expectUntouched(world, ["other", "web"]);
  });
});

test("a clock that is set back during the quiet time does not hold up a removal", async () => {
  await using world = await webWorld();
  rmSync(world.path("web.yaml"));
  world.scanNow();
  world.clock.step(-60 * MINUTE);
  await world.settleFiles();
  expect(await world.names()).toEqual([]);
});

test("with the database lost, an empty folder ends no pod, and one with other manifests does", async () => {
  await using world = await webWorld();
  world.loseDatabase();
  rmSync(world.path("web.yaml"));
  await world.start();
  await world.advance(2 * MINUTE);
  expect([world.running(), await world.problems()]).toEqual([["main"], [expect.stringContaining("no known manifest")]]);
  await world.write("nothing.yaml", "{apiVersion: v1, kind: List, items: []}");
  await world.advance(2 * MINUTE);
  expect(world.runtime.all()).toEqual([]);
});
