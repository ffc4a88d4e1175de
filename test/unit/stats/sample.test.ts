import { expect, test } from "bun:test";
import { SECOND, sleep } from "../../../core/lib/clock";
import { engineTimeout, Failure } from "../../../core/lib/errors";
import type { ContainerID } from "../../../core/model/container-id";
import { readEveryUsage, readUsages, type StatsDeps } from "../../../core/stats/sample";
import { statsSummary } from "../../../core/stats/summary";
import { FakeClock } from "../../support/fake-clock";
import { mainStatus, snapshotOf, viewOf } from "../../support/pod-views";

const memory = { usageBytes: 1, workingSetBytes: 1, rssBytes: 1, pageFaults: 0, majorPageFaults: 0 };
const idOf = (id: string) => ({ runtime: "fake", id });

function engine(before: (id: string) => unknown) {
  const clock = new FakeClock();
  const usage = async ({ id }: ContainerID) => {
    await before(id);
    return { at: clock.now(), cpuNanoseconds: 1e12, memory, processes: 1 };
  };
  return { clock, runtime: { usage } };
}

test.each([
  ["fails", () => Promise.reject(new Failure("failed", "no figures"))],
  ["times out", () => Promise.reject(engineTimeout("too slow"))],
  ["hangs", () => new Promise(() => {})],
])("a container whose reading %s is left out", async (_, fault) => {
  const { clock, runtime } = engine((id) => id === "bad" && fault());
  let read: string[] | undefined;
  void readUsages(runtime, ["good", "bad"].map(idOf), clock).then(
    (readings) => (read = Object.keys(readings)),
    () => {},
  );
  await clock.advance(3 * SECOND);
  expect([read, clock.pendingTimers]).toEqual([["fake://good"], 0]);
});

test("for a command, a reading that fails does not pass for an exit", async () => {
  const { clock, runtime } = engine((id) => id !== "good" && Promise.reject(new Failure(id, "no figures")));
  expect(Object.keys(await readEveryUsage(runtime, ["good", "not-found"].map(idOf), clock))).toEqual(["fake://good"]);
  await expect(readEveryUsage(runtime, ["good", "failed"].map(idOf), clock)).rejects.toThrow("fake://failed");
});

test("an engine that is slow for all is waited for", async () => {
  const { clock, runtime } = engine((id) => sleep(clock, Number(id) * SECOND));
  const reading = readUsages(runtime, ["10", "12", "14"].map(idOf), clock);
  await clock.advance(14 * SECOND);
  expect(Object.keys(await reading)).toHaveLength(3);
});

test("an engine that is away is an error", async () => {
  const { clock, runtime } = engine((id) => id === "b" && Promise.reject(new Failure("no-engine", "away")));
  await expect(readUsages(runtime, ["a", "b"].map(idOf), clock)).rejects.toMatchObject({ kind: "no-engine" });
  await clock.advance();
  expect(clock.pendingTimers).toBe(0);
});

test("a container that only the second reading has does not count as a burst of CPU", async () => {
  let tries = 0;
  const { clock, runtime } = engine((id) => id === "app" && ++tries === 1 && Promise.reject(new Error("no figures")));
  const web = { ...viewOf("web", { status: mainStatus({ running: "app" }) }), sandbox: idOf("sandbox") };
  const report = { node: { name: "edge" }, systemContainers: [], reserved: {} };
  const view = { snapshot: async () => snapshotOf(web), report: async () => report };
  const summary = statsSummary({ clock, runtime, view } as unknown as StatsDeps, true);
  await clock.advance(SECOND);
  const cpu = { usageNanoCores: undefined, usageCoreNanoSeconds: 2e12 };
  expect(await summary).toMatchObject({ node: { systemContainers: [{ cpu }] }, pods: [{ cpu }] });
});
