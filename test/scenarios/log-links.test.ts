import { expect, test } from "bun:test";
import { mkdirSync, readdirSync, readlinkSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MINUTE } from "../../core/lib/clock";
import { pod } from "../support/pods";
import { World } from "../support/world";

async function linkingWorld() {
  const world = new World();
  const root = join(world.dir, "log");
  const options = { podLogs: { podsDir: join(root, "pods"), owner: "us" } };
  await world.start(options);
  const links = () =>
    Object.fromEntries(
      readdirSync(root, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isSymbolicLink())
        .map((entry) => join(entry.parentPath, entry.name))
        .map((path) => [path.replace(`${root}/`, ""), readlinkSync(path).replace(`${root}/`, "")]),
    );
  return Object.assign(world, { root, options, links });
}

test("the last two runs of a container are linked, until its pod is gone", async () => {
  await using world = await linkingWorld();
  await world.sync(pod("web"));
  const folder = `pods/default_web_${(await world.view("web")).pod.metadata.uid}`;
  const ids = [];
  for (let run = 0; run < 2; run++) {
    await world.exit("web", "main", 1);
    await world.advance(MINUTE);
    ids.push(world.find("web").id.id);
  }
  expect(world.links()).toEqual({
    [`${folder}/main/1.log`]: `/engine/${ids[0]}-json.log`,
    [`${folder}/main/2.log`]: `/engine/${ids[1]}-json.log`,
    [`containers/web_default_main-${ids[0]}.log`]: `${folder}/main/1.log`,
    [`containers/web_default_main-${ids[1]}.log`]: `${folder}/main/2.log`,
  });
  await world.delete(pod("web"));
  expect(readdirSync(world.root, { recursive: true }).sort()).toEqual(["containers", "pods"]);
});

test("a new agent removes its links that have no pod, and nothing of anyone else's", async () => {
  await using world = await linkingWorld();
  await world.sync(pod("web"));
  const theirs = {};
  for (const name of ["kubelet", "other"]) {
    mkdirSync(join(world.root, `pods/${name}/c`), { recursive: true });
    Object.assign(theirs, { [`pods/${name}/c/0.log`]: "/gone", [`containers/${name}.log`]: "/gone" });
  }
  writeFileSync(join(world.root, "pods/other/.podwright"), "another node");
  for (const path of Object.keys(theirs)) symlinkSync("/gone", join(world.root, path));
  await world.restart();
  await world.delete(pod("web"));
  expect(Object.keys(world.links())).toHaveLength(6);
  await world.restart(world.options);
  expect(world.links()).toEqual(theirs);
});

test("the longest names are cut to fit", async () => {
  await using world = await linkingWorld();
  await world.sync(pod("a".repeat(253)));
  await world.exit("a".repeat(253), "main", 1);
  expect(Object.keys(world.links())).toHaveLength(4);
});

test("a folder that cannot be made is told of once, and holds up no pod", async () => {
  await using world = await linkingWorld();
  writeFileSync(world.root, "");
  await world.sync([pod("a"), pod("b")]);
  await world.advance(5 * MINUTE);
  expect(world.running()).toHaveLength(2);
  expect(world.log.filter((line) => line.includes("--pod-logs-dir"))).toHaveLength(1);
});
