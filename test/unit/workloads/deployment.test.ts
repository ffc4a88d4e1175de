import { describe, expect, test } from "bun:test";
import { idle } from "../../support/pods";
import { replicated } from "../../support/workloads";
import { Bench } from "./bench";

const PROBED = { readinessProbe: { exec: { command: ["ready"] } } };
const web = (version: string, spec = {}, container: object = PROBED) =>
  replicated("Deployment", "web", { replicas: 4, ...spec }, { containers: [idle(version, container)] });
const rolling = (maxSurge, maxUnavailable) => ({ strategy: { rollingUpdate: { maxSurge, maxUnavailable } } });
/** `pods("1122")` is web-0 and web-1 in version v1, and web-2 and web-3 in v2. */
const pods = (versions: string) => [...versions].map((version, index) => `web-${index}:v${version}`).join(" ");

function afterFirstStep(spec = {}) {
  const bench = Bench.settled(web("v1", spec)).edit(web("v2", spec));
  bench.step();
  return bench;
}

describe("the example at rollingUpdate", () => {
  const limits = rolling(1, 1);

  test("row by row", () => {
    const bench = Bench.settled(web("v1", limits)).edit(web("v2", limits));
    const rows: [number[], string, number][] = [
      [[], "11122", 4],
      [[], "11122", 3],
      [[4], "11222", 4],
      [[2, 3], "22222", 5],
      [[0, 1], "2222", 5],
    ];
    for (const [nowReady, wanted, available] of rows) {
      expect([bench.ready(...nowReady).step(), bench.result.status.available]).toEqual([pods(wanted), available]);
    }
    bench.step();
    expect(bench.result.status).toMatchObject({ condition: "Available", upToDate: 4 });
  });

  test("an old pod whose replacement is still pulling stays when another one fails", () => {
    const bench = afterFirstStep(limits).ready(4);
    expect(bench.pull()).toBe(pods("11222"));
    expect(bench.unready(0).decide()).toBe(pods("21122"));
  });
});

test.each([
  ["the defaults", {}, "11122"],
  ["no unavailable pod", rolling(1, 0), "11112"],
  ["no surge", rolling(0, 2), "1122"],
  ["a surge of 100%", rolling("100%", 0), "11112222"],
  ["30%, which rounds up for maxSurge and down for maxUnavailable", rolling("30%", "30%"), "111222"],
  ["Recreate", { strategy: { type: "Recreate" } }, "2222"],
  ["paused", { paused: true }, "1111"],
  ["paused and scaled up", { paused: true, replicas: 5 }, "11111"],
  ["a scale-down to 2, which stops web-3 and makes web-2 the surge pod", { replicas: 2, ...rolling(1, 0) }, "112"],
])("the first step of an edit with %s", (_, spec, wanted) => {
  expect(Bench.settled(web("v1")).edit(web("v2", spec)).step()).toBe(pods(wanted));
});

test.each([
  ["an old pod that is down goes before those that serve", (bench) => bench.unready(1), {}, "12112"],
  ["a reboot costs only one old pod, though none is Ready", (bench) => bench.unready(0, 1, 2, 3), {}, "11122"],
  ["unobserved records cost no old pod", (bench) => bench, { unobserved: true }, "11112"],
])("%s", (_, happen, input, wanted) => {
  expect(happen(Bench.settled(web("v1")).edit(web("v2"))).step(input)).toBe(pods(wanted));
});

test.each([
  ["a probe", PROBED, {}, 0],
  ["no probe", {}, {}, 2],
  ["minReadySeconds 10", PROBED, { minReadySeconds: 10 }, 10],
])("a Ready surge pod with %s lets the next old pod go in time", (_, container, spec, seconds) => {
  const bench = Bench.settled(web("v1")).edit(web("v2", { ...rolling(1, 0), ...spec }, container));
  bench.step();
  bench.ready(4);
  if (seconds > 0) {
    expect([bench.step(), bench.result.wakeAt]).toEqual([pods("11112"), bench.now + seconds * 1000]);
  }
  expect(bench.wait(seconds).step()).toBe(pods("11122"));
});

describe("a bad version", () => {
  test.each([
    [1, 60],
    [45, 90],
  ])("that crashes after %d s halts the rollout for %d s", (ranSeconds, haltSeconds) => {
    const bench = afterFirstStep().wait(ranSeconds).crash(4).ready(3, 4);
    expect(bench.wait(haltSeconds - 1).step()).toBe(pods("11122"));
    expect(bench.result.status).toMatchObject({ condition: "Stalled", reason: "ContainerCrashed" });
    expect(bench.wait(1).step()).toBe(pods("12222"));
  });

  test.each([
    [599, { condition: "Progressing" }],
    [600, { condition: "Stalled", reason: "ProgressDeadlineExceeded" }],
  ])("that is not Ready for %d s stops no more pods", (seconds, status) => {
    const bench = afterFirstStep().wait(seconds);
    expect(bench.step()).toBe(pods("11122"));
    expect(bench.result.status).toMatchObject(status);
  });

  test("is replaced at once by a fix, whatever maxUnavailable says", () => {
    expect(
      afterFirstStep()
        .crash(3)
        .edit(web("v3", rolling(1, 0)))
        .step(),
    ).toBe(pods("11133"));
  });

  test("is rolled back without touching a good pod, and its failure stays in the status", () => {
    const bench = afterFirstStep().crash(3);
    bench.step();
    expect(bench.edit(web("v1")).step()).toBe(pods("11111"));
    expect(bench.ready(3).step()).toBe(pods("1111"));
    expect(bench.result.status.lastFailure).toMatchObject({ pod: "web-3", reason: "ContainerCrashed" });
  });

  test("is not used for a scale-up", () => {
    const bench = afterFirstStep(rolling(0, 1)).crash(3);
    expect(bench.edit(web("v2", { replicas: 5, ...rolling(0, 1) })).step()).toBe(pods("11121"));
  });
});

test("a scale-down during a rollout keeps a surplus pod that is needed for minAvailable", () => {
  const bench = Bench.settled(web("v1")).edit(web("v2", { replicas: 2, ...rolling(1, 0) }));
  expect(bench.unready(0, 1).step()).toBe(pods("2211"));
  expect(bench.ready(0).step()).toBe(pods("221"));
});

test("Recreate defers the new pods while an old one runs", () => {
  const bench = Bench.settled(web("v1")).edit(web("v2", { strategy: { type: "Recreate" } }));
  const deferred = () => bench.step() && bench.result.pods.map((pod) => pod.deferred);
  expect([deferred(), deferred()]).toEqual([Array(4).fill(true), Array(4).fill(false)]);
});

test("an evicted pod comes back under a new UID, and no other pod changes", () => {
  const bench = Bench.settled(web("v1"));
  const before = bench.result.status.pods;
  expect(bench.finish("Evicted", 1).step()).toBe(pods("1111"));
  expect(bench.result.status.pods.map(({ uid }, index) => uid === before[index].uid)).toEqual([
    true,
    false,
    true,
    true,
  ]);
});

test("a paused Deployment that is scaled to 0 and back has the version that ran", () => {
  const bench = Bench.settled(web("v1"));
  const steps = [0, 0, 2].map((replicas) => bench.edit(web("v2", { paused: true, replicas })).step());
  expect(steps).toEqual(["", "", pods("11")]);
});

test("a scale-down during a rollout keeps the only Ready pod, though it is not available yet", () => {
  const bench = new Bench(web("v1", { minReadySeconds: 10 }));
  bench.step();
  bench.ready(3).edit(web("v2", { minReadySeconds: 10, replicas: 1 }));
  expect(bench.step()).toContain("web-3:v1");
});

test("a second edit replaces a pod that is down before a surge pod that is Ready, though not available yet", () => {
  const spec = { replicas: 1, minReadySeconds: 10, ...rolling(1, 0) };
  const bench = afterFirstStep(spec).ready(1).crash(0);
  expect(bench.edit(web("v3", spec)).step()).toBe(pods("32"));
});
