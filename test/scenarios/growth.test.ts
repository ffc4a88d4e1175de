import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { SANDBOX_NAME } from "../../core/model/container-config";
import { historyFolder, PODS_PER_GROUP } from "../../core/store/history-files";
import { readStore } from "../../core/store/sqlite-store";
import { idle, pod } from "../support/pods";
import { startWorld, type World } from "../support/world";

/** Collects the maps and sets that any code adds to, until it is disposed of. */
function watchCollections() {
  const [set, add] = [Map.prototype.set, Set.prototype.add];
  const seen = new Set<{ size: number }>();
  Map.prototype.set = function (key, value) {
    add.call(seen, this);
    return set.call(this, key, value);
  };
  Set.prototype.add = function (value) {
    add.call(seen, this);
    return add.call(this, value);
  };
  return {
    seen,
    [Symbol.dispose]() {
      Map.prototype.set = set;
      Set.prototype.add = add;
    },
  };
}

function edit(world: World, serial: number) {
  const containers = [idle("main", { args: [String(serial)] })];
  return world.sync(pod("edited", { containers }), { origin: "/edited.yaml" });
}

/** About 20 restarts of each loop, with a new sandbox, an edit, and prunes that come before the agent's clean-up. */
async function round(world: World, serial: number) {
  await edit(world, serial);
  await world.exit("crashing", SANDBOX_NAME, 137);
  for (let prunes = 0; prunes < 6; prunes++) {
    await world.advance(5 * SECOND);
    world.runtime.prune();
  }
  await world.advance(MINUTE / 2);
}

function footprint(world: World, collections: Iterable<{ size: number }>) {
  const store = readStore(world.stateDir);
  const [records, events, manifests] = [store.records(), store.events(), store.manifests()];
  store.close();
  return {
    events: events.length,
    storedKilobytes: JSON.stringify([records, events, manifests]).length / 1000,
    containers: world.runtime.all().length,
    files: readdirSync(join(world.stateDir, "pods"), { recursive: true }).length,
    history: readdirSync(historyFolder(world.stateDir)).length,
    timers: world.clock.pendingTimers,
    entries: [...collections].reduce((sum, { size }) => sum + size, 0),
  };
}

// A month at the longest back-off is 8,640 restarts. Whatever keeps anything for each shows within a few hundred.
test("crash loops grow neither the store, the containers, the files, nor the agent's maps and timers", async () => {
  await using world = await startWorld({ maxRestartBackoffMs: 2 * SECOND });
  // The history of replaced pods grows up to its limit, so it is filled first.
  for (let serial = -PODS_PER_GROUP; serial < 0; serial++) await edit(world, serial);
  let checks = 0;
  world.runtime.onCommand(() => ({ exitCode: 1, output: `failure number ${checks++}` }));
  world.runtime.behave("crash", { exitAfterMs: SECOND, exitCode: 1 });
  const livenessProbe = { exec: { command: ["check"] }, initialDelaySeconds: 1, failureThreshold: 1 };
  await world.sync([
    pod("crashing", { containers: [idle("crash", { lifecycle: { postStart: { sleep: { seconds: 5 } } } })] }),
    pod("unhealthy", { containers: [idle("sick", { livenessProbe })] }),
    pod("unpullable", { containers: [idle("main", { image: "missing:1" })] }),
  ]);
  let serial = 0;
  for (; serial < 3; serial++) await round(world, serial);
  const watch = watchCollections();
  {
    using _ = watch;
    await round(world, serial++);
  }
  const before = footprint(world, watch.seen);
  const { restartCount } = await world.container("crashing", "crash");

  for (; serial < 16; serial++) await round(world, serial);
  expect((await world.container("crashing", "crash")).restartCount).toBeGreaterThan(restartCount + 200);
  expect((await world.container("unhealthy", "sick")).restartCount).toBeGreaterThan(200);
  // The loops are at different points of their cycles, but no figure may have grown by one a round.
  for (const [name, after] of Object.entries(footprint(world, watch.seen)))
    expect(after, name).toBeLessThan(before[name] + 10);
}, 60_000);
