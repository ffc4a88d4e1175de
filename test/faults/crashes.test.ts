import { expect, test } from "bun:test";
import { eventually } from "../support/eventually";
import { idle, pod, shell } from "../support/pods";
import { AuditedNode, first, idOf, job, ready, succeeded } from "./audited-node";

const ROUNDS = Number(process.env.PODWRIGHT_CRASH_ROUNDS ?? 6);
const LONGEST_LIFE_MS = 1800;
/** Steps of the golden ratio spread any number of rounds evenly. */
const lifeOf = (round: number) => ((round * 0.618) % 1) * LONGEST_LIFE_MS;

const edited = (round: number) =>
  pod("edited", {
    initContainers: [shell("init", "true")],
    containers: [idle("main", { env: [{ name: "ROUND", value: String(round) }] })],
  });

test(
  `${ROUNDS} rounds of kill -9 while pods come, change, crash and go`,
  async () => {
    await using node = new AuditedNode();
    const keeper = await node.startHousehold([pod("crasher", { containers: [shell("main", "exit 1")] })]);
    const jobs = Array.from({ length: ROUNDS }, (_, round) => `job-${round}`);
    for (const [round, name] of jobs.entries()) {
      node.write(`${name}.yaml`, job(name));
      node.write("edited.yaml", edited(round));
      node.write("visitor.yaml", pod(`visitor-${round}`));
      // Not a wait for anything: it picks the moment of the crash.
      await Bun.sleep(lifeOf(round));
      await node.agent.stop("SIGKILL");
      await node.start();
    }

    for (const name of jobs) await node.until(name, succeeded);
    expect(jobs.map((name) => node.lines(name))).toEqual(jobs.map(() => ["ran"]));
    const latest = (shown) => ready(shown) && shown.spec.containers[0].env[0].value === String(ROUNDS - 1);
    expect(first(await node.until("edited", latest)).restartCount).toBe(0);
    await node.until(`visitor-${ROUNDS - 1}`, ready);
    await node.until("crasher", (shown) => first(shown).restartCount > 1);
    await eventually(async () => (await node.pods()).length === ROUNDS + 5);
    expect(idOf(await node.expectRuns(1))).toBe(idOf(keeper));
    await node.finish();
  },
  90_000 + ROUNDS * 6000,
);
